"""Putting a request to the cassettes and mocks, whichever library carries it.

This happens below the point at which capture observes, so a replayed response is seen just as a
real one is. Nothing here is guarded: a fault must stop the request, and not let it go live.

A refusal reaches the client as a response with the status 400, which no client tries again. The
block raises the refusal itself when it ends.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from http.client import responses
from typing import Any, NamedTuple, Self

from heeler import HeelerError
from heeler.plugin import ModelReply, ModelRequest, StandIn, current_stand_in, set_within
from heeler_http import _replies, _routes
from heeler_http._destinations import REMOTE_AGENT, Outgoing, describe, error_form_at
from heeler_http._exchanges import mark_call_in_flight
from heeler_http._replies import DamagedReplyError, Document, Stream
from heeler_payloads import failures, reply_in, stream_provider_of
from heeler_payloads.tools import tools_asked_in, tools_awaited_in

_RETRY_AT_ONCE = [("retry-after-ms", "1"), ("x-amz-retry-after", "1")]
_TRANSFER_HEADERS = ("content-encoding", "content-length", "transfer-encoding")


class Response(NamedTuple):
    """A whole response, whose content is not compressed."""

    status: int
    headers: list[tuple[str, str]]
    content: bytes
    source: str | None = None
    """None if the response is the real one."""

    @property
    def reason(self) -> str:
        return responses.get(self.status, "")

    @property
    def content_type(self) -> str:
        found = (value for name, value in self.headers if name.lower() == "content-type")
        return next(found, "").lower()

    def with_own_length(self) -> Self:
        headers = [pair for pair in self.headers if pair[0].lower() not in _TRANSFER_HEADERS]
        return self._replace(headers=[*headers, ("content-length", str(len(self.content)))])


_being_sent: ContextVar[Sequence["Question"]] = ContextVar("heeler.http.being_sent", default=())
"""A list of the one request that is really being sent. It is emptied afterwards, because a
connection pool's tasks keep a copy of the context."""


def question_about(outgoing: Outgoing) -> "Question | None":
    """Return what to ask the stand-in, or None if the request is simply to be sent."""
    for outer in _being_sent.get():
        if outer.request.is_certain or outer.outgoing.content == outgoing.content:
            return None  # one library is sending through another
    request = describe(outgoing)
    return Question(outgoing, request) if request else None


def check_unsent(reply: Any) -> None:
    """Raise if a reply that a client gave with no request asks for a tool that must not run.

    Such a reply is not recorded, since the client's own cache or mock gives it in a replay too.
    """
    if (names := tools_asked_in(reply)) and (stand_in := current_stand_in()):
        request = ModelRequest(
            address="(no request)",
            body=None,
            is_certain=False,
            is_step=False,
            tools_asked_in=lambda _: names,
        )
        stand_in.call_model(request, lambda: ModelReply(200, reply, is_from_a_model=False))


class Question:
    """One request on its way to the stand-in, and the response that its client is to get."""

    def __init__(self, outgoing: Outgoing, request: ModelRequest) -> None:
        self.outgoing = outgoing
        self._is_for_an_agent = REMOTE_AGENT in request.hosted_tools
        can_be_cut = request.is_step and not self._is_for_an_agent
        self.request = replace(
            request, tools_asked_in=self._tools_asked_in, cut_off=self._cut if can_be_cut else None
        )
        self._real: Response | None = None
        self._response: Response | None = None
        self._known: tuple[Any, Document | Stream, bytes] | None = None
        """The last stored reply that was read, with its body and that body's bytes."""

    def ask(self, send: Callable[[], Response]) -> Response:
        """Return the response. ``send`` really sends the request, and reads all of the reply."""

        def send_and_store() -> ModelReply:
            with self._sending():
                return self._stored(send())

        with self._catching_refusals():
            self._take(self._stand_in().call_model(self.request, send_and_store))
        assert self._response is not None
        return self._response.with_own_length()

    async def ask_async(self, send: Callable[[], Awaitable[Response]]) -> Response:
        async def send_and_store() -> ModelReply:
            with self._sending():
                return self._stored(await send())

        with self._catching_refusals():
            self._take(await self._stand_in().acall_model(self.request, send_and_store))
        assert self._response is not None
        return self._response.with_own_length()

    def _stand_in(self) -> StandIn:
        stand_in = current_stand_in()
        if stand_in is None:
            raise HeelerError("the cassette or mock that was to answer this request has ended")
        if self.outgoing.content is None and self.request.is_certain:
            self._stop(stand_in, "its body is a stream or a form, so send it as JSON or as bytes")
        return stand_in

    def _stop(self, stand_in: StandIn, advice: str) -> None:
        stand_in.cannot_stand_in(f"the request to {self.request.address}", advice, is_tool=False)

    @contextmanager
    def _sending(self) -> Iterator[None]:
        holder = [self]
        with set_within(_being_sent, holder):
            try:
                yield
            finally:
                holder.clear()

    @contextmanager
    def _catching_refusals(self) -> Iterator[None]:
        try:
            try:
                yield
            except DamagedReplyError as error:
                advice = f"the recorded reply is damaged ({error}), so record it again"
                self._stop(self._stand_in(), advice)
                raise
        except HeelerError as refusal:
            self._response = self._error(400, str(refusal), "refused")

    def _stored(self, real: Response) -> ModelReply:
        self._real = real
        if 300 <= real.status < 400:  # the client will follow it, with a request of its own
            return ModelReply(real.status, {"text": ""}, is_from_a_model=False)
        body = _replies.parsed(real.content, real.content_type)
        if not (self.request.is_certain or self._is_from_a_model(body)):
            return ModelReply(real.status, {"text": ""}, is_from_a_model=False)
        stored = body.stored()
        self._known = stored, body, real.content
        return ModelReply(real.status, stored)

    def _is_from_a_model(self, body: Document | Stream) -> bool:
        """Judge the reply from an unknown address, as capture does."""
        if isinstance(body, Stream):
            is_known = any(map(stream_provider_of, body.pieces))
            return is_known or _routes.looks_generated(
                self.request.body, body.pieces, is_stream=True
            )
        reply = reply_in(body.value) if isinstance(body.value, dict) else None
        if reply and (reply.finish_reason or any(reply.usage)):
            return True
        return _routes.looks_generated(self.request.body, body.value, is_stream=False)

    def _body_of(self, reply: ModelReply) -> tuple[Document | Stream, bytes]:
        if self._known is None or self._known[0] is not reply.content:
            self._known = reply.content, *_replies.restored(reply.content)
        return self._known[1:]

    def _tools_asked_in(self, reply: ModelReply) -> list[str]:
        if reply.content is None:
            return []
        whole = self._body_of(reply)[0].whole()
        return tools_awaited_in(whole) if self._is_for_an_agent else tools_asked_in(whole)

    def _cut(self, reply: ModelReply) -> ModelReply:
        cut = self._body_of(reply)[0].cut_off()
        if cut is None:
            raise HeelerError(
                f"mock_model cannot cut off the reply from {self.request.address}, since it is in "
                "no form that Heeler knows"
            )
        return replace(reply, content=cut.stored())

    def _take(self, reply: ModelReply) -> None:
        if reply.source is None:
            self._response = self._real
            return
        mark_call_in_flight(reply.source)
        if reply.content is None:
            message = f"{responses.get(reply.status, 'Error')} (mocked by Heeler)"
            self._response = self._error(reply.status, message, reply.source)
        else:
            body, content = self._body_of(reply)
            self._response = self._made(reply.status, body.content_type, content, reply.source)

    def _error(self, status: int, message: str, source: str) -> Response:
        body = Document(failures.error_body(error_form_at(self.request.address), status, message))
        return self._made(status, body.content_type, body.as_bytes(), source)

    def _made(self, status: int, content_type: str, content: bytes, source: str) -> Response:
        headers = [("content-type", content_type)]
        if status >= 400:
            headers += _RETRY_AT_ONCE
            if error_form_at(self.request.address) == "aws":
                headers.append(("x-amzn-errortype", failures.aws_exception(status)))
        if "/upload/" in self.outgoing.url:  # Google's clients steer an upload by these headers
            headers.append(("x-goog-upload-url", self.outgoing.url))
            headers.append(("x-goog-upload-status", "final" if content else "active"))
        return Response(status, headers, content, source)
