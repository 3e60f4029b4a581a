"""Where each HTTP library sends a request, and how its requests and responses are read.

Each is patched above its transports, so a user's own transport or adapter is seen as well. The
request goes on from here to the library's wrapper that asks the stand-in, if there is one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from heeler.plugin import Method
from heeler_http import _http_client, _httpx_and_aiohttp
from heeler_http._bodies import Body, ObservedStreamReader, wrap_close, wrap_iterate, wrap_read
from heeler_http._calls import ModelCall
from heeler_http._destinations import content_of
from heeler_http._exchanges import Exchange, Library, Request
from heeler_http._httpx_and_aiohttp import APP_TRANSPORTS

Wrap = Callable[[Method], Method]

_AWAITING_RESPONSE = "_heeler_exchange"


def _wrap_send(library: Library, below: Wrap | None = None) -> Wrap:
    def wrap(original: Method) -> Method:
        original = below(original) if below else original

        def send(*args: Any, **kwargs: Any) -> Any:
            with Exchange(library, args, kwargs) as exchange:
                return exchange.observe(original(*args, **kwargs))

        return send

    return wrap


def _wrap_async_send(library: Library, below: Wrap | None = None) -> Wrap:
    def wrap(original: Method) -> Method:
        original = below(original) if below else original

        async def send(*args: Any, **kwargs: Any) -> Any:
            with Exchange(library, args, kwargs) as exchange:
                return exchange.observe(await original(*args, **kwargs))

        return send

    return wrap


def _is_post(method: Any) -> bool:
    return str(method).upper() == "POST"


def _body_of(response: Any, status: int, call: ModelCall, retries: int = 0) -> Body | None:
    """Give a call the response's head. Return its body's observer, or None if that is unwanted."""
    content_type = str(response.headers.get("Content-Type", "")).lower()
    is_wanted = call.take_head(status, content_type, retries=retries)
    return Body(call, content_type) if is_wanted else None


def _observe_file(file: Any, body: Body) -> None:
    """Observe the response of urllib3 or http.client, or whichever file a mock has in its place."""

    def is_at_end() -> bool:
        # urllib3 may still hold what it has decompressed.
        is_closed = file.isclosed() if hasattr(file, "isclosed") else file.closed
        return bool(is_closed) and not len(getattr(file, "_decoded_buffer", ()))

    read = partial(wrap_read, is_at_end=is_at_end)
    body.shadow(file, read, "read", "read1", "readinto", "readline")
    body.shadow(file, wrap_iterate, "stream", "read_chunked")
    body.shadow(file, wrap_close, "close")


def _httpx_request(client: Any, request: Any, **_: Any) -> Request | None:
    if not _is_post(request.method):
        return None
    # httpx has no public way to ask whether a body has been read, or for a client's transport.
    is_in_process = type(getattr(client, "_transport", None)).__name__ in APP_TRANSPORTS
    return Request(str(request.url), getattr(request, "_content", None), is_in_process)


def _observe_httpx(response: Any, call: ModelCall) -> None:
    if (body := _body_of(response, response.status_code, call)) is None:
        return
    if hasattr(response, "_content"):
        body.take_whole(response.content)
    else:
        body.shadow(response, wrap_iterate, "iter_bytes", "iter_raw", "aiter_bytes", "aiter_raw")
        body.shadow(response, wrap_close, "close", "aclose")


def _aiohttp_request(session: Any, method: str, *args: Any, **options: Any) -> Request | None:
    if not _is_post(method):
        return None
    outgoing = _httpx_and_aiohttp.aiohttp_outgoing(session, method, *args, **options)
    return Request(outgoing.url, outgoing.content)


def _observe_aiohttp(response: Any, call: ModelCall) -> None:
    if (body := _body_of(response, response.status, call)) is None:
        return
    if getattr(response, "_body", None) is not None:  # a middleware has read it
        body.take_whole(response._body)
    else:
        response.content = ObservedStreamReader(response.content, body)
        body.shadow(response, wrap_close, "close", "release")


def _requests_request(session: Any, request: Any, **_: Any) -> Request | None:
    is_post = _is_post(getattr(request, "method", None)) and hasattr(request, "body")
    return Request(request.url, content_of(request.body)) if is_post else None


def _observe_requests(response: Any, call: ModelCall) -> None:
    if (body := _body_of(response, response.status_code, call, _retries(response.raw))) is None:
        return
    if response._content is not False:  # it has been read
        body.take_whole(response.content)
    else:
        body.shadow(response, wrap_close, "close")
        _observe_file(response.raw, body)


def _urllib3_request(connection: Any, method: str, *args: Any, **kwargs: Any) -> Request | None:
    if not _is_post(method):
        return None
    outgoing = _http_client.connection_outgoing(connection, method, *args, **kwargs)
    return Request(outgoing.url, outgoing.content)


def _observe_urllib3(response: Any, call: ModelCall) -> None:
    if (body := _body_of(response, response.status, call, _retries(response))) is None:
        return
    if getattr(response, "_body", None) is not None:
        body.take_whole(response.data)
    else:
        _observe_file(response, body)


def _retries(response: Any) -> int:
    """Count the retries that urllib3 made by itself. A redirect is not one."""
    history = getattr(getattr(response, "retries", None), "history", ())
    return sum(not attempt.redirect_location for attempt in history)


_HTTPX = Library(_httpx_request, _observe_httpx)
_AIOHTTP = Library(_aiohttp_request, _observe_aiohttp)
_REQUESTS = Library(_requests_request, _observe_requests)
_URLLIB3 = Library(_urllib3_request, _observe_urllib3)


def _wrap_request(original: Method) -> Method:
    """Wrap http.client's ``request``, and leave the exchange for ``getresponse``."""
    ask_or_send = _http_client.wrap_http_request(original)

    def request(connection: Any, *args: Any, **kwargs: Any) -> Any:
        # urllib3 sends by its own subclass, and has been seen already.
        if type(connection).__module__.startswith(("urllib3", "botocore")):
            return original(connection, *args, **kwargs)
        with Exchange(_URLLIB3, (connection, *args), kwargs) as exchange:
            result = ask_or_send(connection, *args, **kwargs)
        if exchange.has_call:
            vars(connection)[_AWAITING_RESPONSE] = exchange
        return result

    return request


def _wrap_getresponse(original: Method) -> Method:
    original = _http_client.wrap_http_getresponse(original)

    def getresponse(connection: Any, *args: Any, **kwargs: Any) -> Any:
        if (exchange := vars(connection).pop(_AWAITING_RESPONSE, None)) is None:
            return original(connection, *args, **kwargs)
        with exchange:
            return exchange.observe(original(connection, *args, **kwargs))

    return getresponse


_HTTPX_PATCHES = {
    "Client.send": _wrap_send(_HTTPX),
    "AsyncClient.send": _wrap_async_send(_HTTPX),
    "Client._send_single_request": _httpx_and_aiohttp.wrap_httpx,
    "AsyncClient._send_single_request": _httpx_and_aiohttp.wrap_async_httpx,
}
PATCHES: dict[str, dict[str, Wrap]] = {
    "httpx": _HTTPX_PATCHES,
    "httpx2": _HTTPX_PATCHES,
    "aiohttp": {
        "ClientSession._request": _wrap_async_send(_AIOHTTP, _httpx_and_aiohttp.wrap_aiohttp)
    },
    "requests": {"Session.send": _wrap_send(_REQUESTS, _http_client.wrap_requests)},
    "urllib3": {"HTTPConnectionPool.urlopen": _wrap_send(_URLLIB3, _http_client.wrap_urllib3)},
    "http.client": {
        "HTTPConnection.request": _wrap_request,
        "HTTPConnection.getresponse": _wrap_getresponse,
    },
}
"""By module, the methods to patch."""
