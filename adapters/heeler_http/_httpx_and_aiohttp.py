"""Putting the requests of httpx, httpx2 and aiohttp to the stand-in.

A real response is read whole and made anew as well, so a recording runs just as its replays will.
"""

import asyncio
import inspect
import sys
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

from heeler.plugin import Method, as_text, has_stand_in
from heeler_http._destinations import Outgoing, content_of
from heeler_http._standing_in import Question, Response, question_about

APP_TRANSPORTS = ("ASGITransport", "WSGITransport", "_TestClientTransport")


# httpx and httpx2 are met below their redirects, event hooks and authentication, which so all run.


def wrap_httpx(original: Method) -> Method:
    def send_single_request(client: Any, request: Any) -> Any:
        question = _httpx_question(client, request) if has_stand_in() else None
        if question and question.outgoing.content is None:
            request.read()
            question = _httpx_question(client, request)
        if question is None:
            return original(client, request)

        def send() -> Response:
            real = original(client, request)
            try:
                return Response(real.status_code, real.headers.multi_items(), real.read())
            finally:
                real.close()

        return _httpx_response(question.ask(send), request)

    return send_single_request


def wrap_async_httpx(original: Method) -> Method:
    async def send_single_request(client: Any, request: Any) -> Any:
        question = _httpx_question(client, request) if has_stand_in() else None
        if question and question.outgoing.content is None:
            await request.aread()
            question = _httpx_question(client, request)
        if question is None:
            return await original(client, request)

        async def send() -> Response:
            real = await original(client, request)
            try:
                return Response(real.status_code, real.headers.multi_items(), await real.aread())
            finally:
                await real.aclose()

        return _httpx_response(await question.ask_async(send), request)

    return send_single_request


def _httpx_question(client: Any, request: Any) -> Question | None:
    transport = type(client._transport_for_url(request.url))
    if any(kind.__name__ in APP_TRANSPORTS for kind in transport.__mro__):
        return None  # it goes to the app under test, whose own model calls are asked about
    content = getattr(request, "_content", None)
    return question_about(Outgoing(request.method, str(request.url), content))


def _httpx_response(response: Response, request: Any) -> Any:
    packages = (kind.__module__.partition(".")[0] for kind in type(request).__mro__)
    httpx = sys.modules[next(name for name in packages if name in ("httpx", "httpx2"))]
    stream = httpx.ByteStream(response.content)
    made = httpx.Response(response.status, headers=response.headers, stream=stream, request=request)
    made.elapsed = timedelta()
    return made


# aiohttp


def aiohttp_outgoing(
    session: Any, method: str, str_or_url: Any = "", *_: Any, **options: Any
) -> Outgoing:
    data = options.get("data") if options.get("json") is None else as_text(options["json"])
    url = str(str_or_url or options.get("url"))
    if "://" not in url:
        url = str(session._build_url(url))
    content = content_of(getattr(data, "_value", data))  # a payload holds its bytes
    return Outgoing(method.upper(), url, content)


def wrap_aiohttp(original: Method) -> Method:
    async def request(session: Any, *args: Any, **options: Any) -> Any:
        question = has_stand_in() and question_about(aiohttp_outgoing(session, *args, **options))
        if not question:
            return await original(session, *args, **options)
        real = None

        async def send() -> Response:
            nonlocal real
            unchecked = options | {"raise_for_status": False, "auto_decompress": True}
            real = await original(session, *args, **unchecked)
            return Response(real.status, list(real.headers.items()), await real.read())

        response = await question.ask_async(send)
        is_real = response.source is None
        made = real if is_real else _empty_aiohttp_response(session, question.outgoing)
        _fill_aiohttp_response(made, response)
        await _check_aiohttp_status(made, session, options.get("raise_for_status"))
        return made

    return request


def _empty_aiohttp_response(session: Any, outgoing: Outgoing) -> Any:
    """Make a response that has no connection. Its class takes other arguments in each version."""
    aiohttp = sys.modules["aiohttp"]
    url = sys.modules["yarl"].URL(outgoing.url, encoded=True)
    options = {
        "writer": None,
        "continue100": None,
        "timer": None,
        "request_info": aiohttp.RequestInfo(url, outgoing.method, _aiohttp_headers([]), url),
        "traces": [],
        "loop": asyncio.get_running_loop(),
        "session": session,
        "stream_writer": SimpleNamespace(output_size=len(outgoing.content or b"")),
    }
    taken = inspect.signature(aiohttp.ClientResponse).parameters
    made = session._response_class(
        outgoing.method, url, **{name: options[name] for name in options.keys() & taken}
    )
    made.version = aiohttp.HttpVersion11
    return made


def _fill_aiohttp_response(made: Any, response: Response) -> None:
    """Give a response its head, and a body that has not been read."""
    made.status = response.status
    made.reason = made.reason or response.reason
    made._headers = _aiohttp_headers(response.headers)
    made._raw_headers = tuple(
        (name.encode(), value.encode(errors="surrogateescape")) for name, value in response.headers
    )
    made._cache.clear()
    made._body = None
    made._released = False
    no_socket = SimpleNamespace(
        _reading_paused=False, connected=True, resume_reading=lambda *_, **__: None
    )
    limit = len(response.content) + 1  # so that the reader never pauses its socket
    made.content = sys.modules["aiohttp"].StreamReader(no_socket, limit)
    made.content.feed_data(response.content)
    made.content.feed_eof()


def _aiohttp_headers(pairs: list[tuple[str, str]]) -> Any:
    multidict = sys.modules["multidict"]
    return multidict.CIMultiDictProxy(multidict.CIMultiDict(pairs))


async def _check_aiohttp_status(response: Any, session: Any, raise_for_status: Any) -> None:
    check = session._raise_for_status if raise_for_status is None else raise_for_status
    if callable(check):
        await check(response)
    elif check:
        response.raise_for_status()
