"""One request to a model, from its start to the end of its reply.

A client's retries are one model call: a request that repeats a failed one, from within the same
call to the client, goes on with the same span. A reply that cannot be read becomes a gap, since it
may have called tools.
"""

import re
from contextvars import Context, copy_context
from datetime import UTC, datetime
from types import FrameType
from typing import Any
from uuid import uuid4

from heeler import HeelerError
from heeler.plugin import STAND_IN, Event, Recorder, Span
from heeler_http import _routes
from heeler_http._routes import Route
from heeler_payloads import (
    Reply,
    describe_request,
    error_text,
    join_stream,
    read_reply,
    reply_in,
    stream_provider_of,
)
from heeler_payloads.model_calls import PromptReader, lists_all_tools, may_host_tools
from heeler_payloads.providers import Streaming
from heeler_payloads.values import Json, first, mapping

HOW_TO_RECORD = (
    "call it through a framework that has a hook, or by a protocol that Heeler reads, such as "
    "Chat Completions"
)
_QUERY_STRING = re.compile(r"\?\S*=\S*")
"""This is cut out of error messages, since a URL's query may hold an API key."""


class ModelCall:
    """Records one request to a model, and its reply, whole or in pieces. No method raises.

    If the address does not prove that the request is a model call, the span starts only when the
    reply does prove it.
    """

    def __init__(
        self,
        recorder: Recorder,
        route: Route,
        address: tuple[str, str],
        request: Json,
        entry: FrameType | None,
    ) -> None:
        self.recorder = recorder
        self._route = route
        self._address = address
        self._request = request
        self._entry = entry
        self._span = Span(id=uuid4().hex, kind="llm", name=route.name, started_at=datetime.now(UTC))
        self._pending_context: Context | None = copy_context()
        """The context in which the request was sent, until the span has been started in it."""
        self._status: int | None = None
        self._streamer: Streaming | None = None
        self._pieces: list[Any] = []
        self._pieces_read = 0
        self._events_before_reply: list[Event] = []
        self._tools_before_reply: list[str] | None = None
        self._is_over = False
        self._state: _CaptureState = recorder.state.setdefault("http", _CaptureState())
        with recorder.guard():
            if route.is_certain or address in self._state.gateways:
                self._start_span()

    @property
    def _has_started(self) -> bool:
        """Whether the request is known to be a model call, and so has a span in the capture."""
        return self._pending_context is None

    def mark(self, source: str) -> None:
        """Note that the reply is a cassette's or a mock's."""
        self._span.attributes[STAND_IN] = source

    def take_head(self, status: int, content_type: str, *, retries: int = 0) -> bool:
        """Take the response's status and content type, and say whether its body is wanted."""
        self._status = status
        if retries:
            self._count_retries(retries)
        if status >= 300:
            self._fail(f"HTTP {status}")
            if status in (401, 403):  # its body may quote the key
                self._is_over = True
        elif not self._has_started and content_type.startswith(("audio", "image", "video")):
            self._is_over = True
        return not self._is_over

    def take_reply(self, value: Any) -> None:
        """Take a body that is not a stream. The value is None if the body is not JSON."""
        with self.recorder.guard():
            if self._is_over:
                return
            if (self._status or 0) >= 300:
                self._explain_failure(value)
            elif (reply := self._recognise(value)) is None:
                self._take_unknown(value, is_stream=False)
            else:
                if reply.is_cut_off and isinstance(value, dict):
                    self.recorder.report(
                        "steps",
                        "a background response went on after its request had returned; pass "
                        "stream=True, or leave out background=True",
                    )
                self._read(reply)
        self._is_over = True
        self.recorder.end(self._span)

    def take_piece(self, piece: Any) -> None:
        """Take a piece of a stream. The call ends once its reply is whole, as a reader may stop."""
        with self.recorder.guard():
            if self._is_over or (self._status or 0) >= 300:
                return
            self._entry = None  # no client retries from here on, and the frame keeps much alive
            self._pieces.append(piece)
            if self._streamer is None and (streamer := stream_provider_of(piece)):
                self._streamer = streamer
                self._start_span()
            if self._streamer and self._ends_reply(self._streamer, mapping(piece)):
                self._read_pieces(is_whole=True)
            elif mapping(piece).get("error"):
                self.close()

    def take_end_of_stream(self) -> None:
        """Take ``[DONE]``. Some servers send no finish reason, so this too ends the reply."""
        with self.recorder.guard():
            if self._streamer and not self._is_over:
                self._read_pieces(is_whole=True)

    def close(self, error: BaseException | None = None) -> None:
        """End the call with what was read. ``GeneratorExit`` says that the reader stopped."""
        if self._is_over:
            return
        is_whole = self._span.ended_at is not None
        with self.recorder.guard():
            if self._streamer:
                self._read_pieces(is_whole=is_whole)
            elif self._pieces:
                self._take_unknown(self._pieces, is_stream=True)
            if not is_whole:
                self._mark_cut_short(error)
        self._is_over = True
        self._entry = None
        self._pieces = []
        self.recorder.end(self._span)

    def withdraw(self) -> None:
        """Turn the span into a plain API request, as it has turned out to be no model call."""
        span = self._span
        span.kind = "api"
        span.input_messages = span.tools_offered = None
        span.gaps = {}
        self._is_over = True
        self.recorder.end(span)

    def hand_to_retry(self, route: Route, request: Json) -> Span | None:
        """If a request repeats this failed call, reopen the span and return it for the retry."""
        if (self._route, self._request) != (route, request):
            return None
        self._is_over = True
        self._span.status = "ok"
        self._span.error = self._span.ended_at = None
        return self._span

    def _start_span(self) -> None:
        """Start the span where the request was sent, or go on with that of an earlier attempt."""
        context = self._pending_context
        self._pending_context = None
        if context is None:
            return
        self._state.gateways.add(self._address)
        failed = self._state.failed.pop(self._entry, None)
        if failed and (earlier := failed.hand_to_retry(self._route, self._request)):
            earlier.attributes |= self._span.attributes
            self._span = earlier
            self._count_retries(1)
            return
        span = context.run(self.recorder.start, self._span, enter=False)
        span.provider = self._route.provider
        describe_request(span, self._request)
        span.model = span.model or self._route.model
        if span.tools_offered is None and lists_all_tools(self._request):
            span.tools_offered = []
        self._add_steps(self._state.prompts.read(span, self._request))

    def _recognise(self, value: Any) -> Reply | None:
        """Return the model's reply in a body, if it has one.

        A reply from an unknown address must have usage or a finish reason, since other services use
        the same keys: a survey has ``choices``, and a job site has ``candidates``.
        """
        reply = reply_in(value)
        if reply and (self._has_started or reply.finish_reason or any(reply.usage)):
            return reply
        return None

    def _read(self, reply: Reply) -> None:
        self._start_span()
        span = self._span
        model_in_url = self._route.model
        self._add_steps(read_reply(span, reply))
        # Bedrock prices a model by the name in the URL. The reply has the model maker's name.
        if span.provider == "aws" and model_in_url and not model_in_url.startswith("arn:"):
            span.model = model_in_url
        self.recorder.end(span)

    def _ends_reply(self, streamer: Streaming, piece: Json) -> bool:
        """Say whether a piece completes the reply, or adds to one that was already read."""
        if self._pieces_read:
            return first(piece, "usage", "metadata", "error") is not None
        return bool(piece.get("error")) or streamer.is_last_piece(piece)

    def _read_pieces(self, *, is_whole: bool) -> None:
        """Read the stream so far. Usage comes after the finish reason, so this may happen again."""
        if self._pieces_read == len(self._pieces):
            return
        span = self._span
        if self._pieces_read:  # undo the earlier reading
            span.events = list(self._events_before_reply)
            span.tools_offered = self._tools_before_reply
        self._events_before_reply = list(span.events)
        self._tools_before_reply = span.tools_offered
        self._pieces_read = len(self._pieces)
        pieces = [piece for piece in self._pieces if isinstance(piece, dict)]
        try:
            reply = reply_in(join_stream(pieces, is_whole=True))
        except HeelerError:
            reply = None
        if reply is None or len(pieces) < len(self._pieces):
            self._report_unknown()
        if reply is not None:
            reply.error = reply.error or pieces[-1].get("error")
            # If the reader stopped early, the agent saw no more than this, so it is not cut off.
            reply.is_cut_off = reply.is_cut_off and is_whole
            self._read(reply)

    def _take_unknown(self, value: Any, *, is_stream: bool) -> None:
        """Take a reply in no known form. It may be an error, other work, or a model's reply."""
        last = mapping(value[-1] if is_stream else value)
        if last.get("error") and not (is_stream and len(value) > 1):
            # Gateways send these with the status 200.
            self._fail(_QUERY_STRING.sub("", error_text(last)))
        elif _routes.is_other_result(last):
            self.withdraw()
        elif self._has_started or (
            not self._route.is_other_work
            and _routes.looks_generated(self._request, value, is_stream=is_stream)
        ):
            # The span starts without the request's text, since the service may be no model at all.
            if self._pending_context is not None:
                self._pending_context.run(self.recorder.start, self._span, enter=False)
            self._report_unknown()
            self.recorder.end(self._span)

    def _report_unknown(self) -> None:
        self._span.gaps["steps"] = (
            f"a model at {self._address[0]} replied in a form that Heeler does not read, so it may "
            f"have called tools; {HOW_TO_RECORD}"
        )

    def _mark_cut_short(self, error: BaseException | None) -> None:
        """Mark a call whose reply was not read to its end, as failed or as incomplete."""
        span = self._span
        if error is not None and not isinstance(error, GeneratorExit):
            # The error's text is left out, since it may quote the URL or a header.
            self._fail(f"{type(error).__name__} before the end of the reply")
        elif span.status == "ok" and (self._streamer or not self._pieces):
            span.status = "incomplete"
        was_sent = self._status is not None or "Connect" not in type(error).__name__
        if was_sent and may_host_tools(self._request):
            span.gaps.setdefault(
                "steps",
                "a reply was not read to its end, so hosted tools may have run unseen; read the "
                "whole stream, and allow time for it",
            )

    def _fail(self, why: str) -> None:
        """End the call as failed, and keep it in case the client tries again."""
        entry = self._entry
        self._entry = None
        if not self._has_started:
            self._is_over = True
            return
        self.recorder.end(self._span, why)
        if entry is not None:
            self._state.failed[entry] = self

    def _explain_failure(self, body: Any) -> None:
        """Add the message in an error response's body to the span's error."""
        error = body[0] if isinstance(body, list) and body else body
        if first(error, "error", "message", "Message") is not None:
            self._span.error = f"HTTP {self._status}: {_QUERY_STRING.sub('', error_text(error))}"

    def _count_retries(self, count: int) -> None:
        attributes = self._span.attributes
        attributes["http_retries"] = attributes.get("http_retries", 0) + count

    def _add_steps(self, steps: list[Span]) -> None:
        for step in steps:
            # An empty context keeps the span that the reader is now inside from being the parent.
            self.recorder.end(Context().run(self.recorder.start, step, enter=False))


class _CaptureState:
    """What the model calls of one capture share."""

    def __init__(self) -> None:
        self.gateways: set[tuple[str, str]] = set()
        """The addresses at which a model has been called."""
        self.failed: dict[FrameType | None, ModelCall] = {}
        """The calls that a client may yet try again, by the frame in which it was entered."""
        self.prompts = PromptReader()
