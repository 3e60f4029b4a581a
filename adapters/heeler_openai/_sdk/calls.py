"""One request to a model, from its start to the end of its reply."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from uuid import uuid4

from heeler.plugin import Recorder, Span, snapshot
from heeler_openai import _completions, _responses, _streams
from heeler_openai._items import Json
from heeler_openai._messages import label

NAME = "openai"


class _Api(NamedTuple):
    name: str
    read_request: Callable[[Span, Json], None]
    read_reply: Callable[[Span, Json], list[Span]]
    join: Callable[[list[Json]], Json]
    is_last: Callable[[Json], bool]


_CHAT = _Api(
    "chat",
    _completions.read_request,
    _completions.read_completion,
    _streams.join_chunks,
    _streams.is_last_chunk,
)
_RESPONSES = _Api(
    "responses",
    _responses.read_request,
    _responses.read_response,
    _streams.join_events,
    _streams.is_last_event,
)
_APIS = {"completions": _CHAT, "responses": _RESPONSES}
_HOSTED_AGENTS = re.compile(r"(?:^|/)(?:threads/(?:.+/)?runs|agents/sessions)(?:/|$)")
_OTHER_MODELS = re.compile(r"(?:^|/)(?:responses/compact|decisions)$")
_PROVIDERS = {"api.openai.com": "openai", ".azure.com": "azure"}
# The rest of a request can be large, and can hold the keys of MCP servers.
_READ_KEYS = (
    "model", "messages", "prompt", "input", "instructions", "previous_response_id", "conversation",
)  # fmt: skip


class ModelCall:
    """Takes a reply, whole or in pieces. No method raises, and the first ending stands."""

    def __init__(self, recorder: Recorder, api: _Api, span: Span, *, hosts_tools: bool) -> None:
        self.recorder, self._api, self._span = recorder, api, span
        self._hosts_tools = hosts_tools
        self._answered = False
        self._pieces: list[Json] = []

    def answered(self, *, retries: int) -> None:
        self._answered = True
        if retries:
            self._span.attributes["http_retries"] = retries

    def take_reply(self, reply: Json) -> None:
        with self.recorder.guard():
            self._read(reply)
            if reply.get("status") in ("queued", "in_progress"):
                self.recorder.report(
                    "steps",
                    "a background response went on after its request had returned; pass "
                    "stream=True, or leave out background=True",
                )
        self.recorder.end(self._span)

    def take_piece(self, piece: Json) -> None:
        """The call ends as soon as its reply is whole, since a reader may stop there."""
        with self.recorder.guard():
            if self._span.ended_at is None:
                self._pieces.append(piece)
                if self._api.is_last(piece):
                    self.take_reply(self._api.join(self._pieces))
            elif self._api is _CHAT and self._pieces:  # usage comes after the finish reason
                self._pieces.append(piece)
                self._read(self._api.join(self._pieces))

    def take_end_of_stream(self) -> None:
        """Some servers give no finish reason, and only say that the stream is done."""
        with self.recorder.guard():
            if self._span.ended_at is None and self._api is _CHAT and self._pieces:
                self.take_reply(self._api.join(self._pieces))

    def close(self, error: BaseException | None = None) -> None:
        """End a call whose reply will never be whole, with the part that was read."""
        pieces, self._pieces = self._pieces, []
        if self._span.ended_at is not None:
            return
        with self.recorder.guard():
            self._span.status = "incomplete"
            if self._hosts_tools and self._answered:
                self._span.gaps["steps"] = (
                    "a reply was not read to its end, so hosted tools may have run unseen; read "
                    "the whole stream"
                )
            if pieces:
                self._read(self._api.join(pieces))
        self.recorder.end(self._span, None if isinstance(error, GeneratorExit) else error)

    def _read(self, reply: Json) -> None:
        for step in self._api.read_reply(self._span, reply):
            self.recorder.end(self.recorder.start(step, enter=False))


def begin(recorder: Recorder, client: Any, options: Any) -> ModelCall | None:
    """Start a model call, if that is what a request is."""
    if options.method.lower() != "post":
        return None
    path = options.url.partition("?")[0].strip("/")
    if (api := _APIS.get(path.rpartition("/")[2])) is None:
        _report_unread(recorder, path)
        return None
    host = client.base_url.host
    span = Span(id=uuid4().hex, kind="llm", name=api.name)
    span.provider = next((name for end, name in _PROVIDERS.items() if host.endswith(end)), None)
    recorder.start(span, enter=False)
    hosts_tools = api is _RESPONSES
    with recorder.guard():
        body = {**options.json_data, **(options.extra_json or {})}
        request = snapshot({key: body[key] for key in _READ_KEYS if key in body})
        span.model = label(request, "model")
        api.read_request(span, request)
        hosts_tools = hosts_tools and _may_host_tools(body)
    return ModelCall(recorder, api, span, hosts_tools=hosts_tools)


def _may_host_tools(body: Mapping[str, Any]) -> bool:
    """A stored prompt can bring tools of its own."""
    tools = body.get("tools") or []
    if body.get("prompt") or not isinstance(tools, list):
        return True
    return any(tool.get("type") not in ("function", "custom") for tool in tools)


def _report_unread(recorder: Recorder, path: str) -> None:
    advice = "only Chat Completions and Responses are recorded"
    if _HOSTED_AGENTS.search(path):
        recorder.report("steps", f"an agent ran on the provider's side (/{path}); {advice}")
    elif _OTHER_MODELS.search(path):
        for gap in ("model_calls", "usage"):
            recorder.report(gap, f"a model was called at /{path}; {advice}")
