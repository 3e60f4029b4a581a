"""Putting the requests of http.client, urllib3 and requests to the stand-in.

Each of these is built on the one before, and so is the response that is made for it.
"""

import gzip
import io
import sys
from http.client import HTTPResponse
from types import SimpleNamespace
from typing import Any

from heeler.plugin import Method, has_stand_in
from heeler_http._destinations import Outgoing, content_of
from heeler_http._standing_in import Question, Response, question_about

_WAITING_RESPONSE = "_heeler_response"


# http.client


def connection_outgoing(
    connection: Any, method: str, url: str, body: Any = None, *_: Any, **__: Any
) -> Outgoing:
    """The pools of urllib3 and the connections of http.client take the same first arguments."""
    if url.startswith("/"):  # a proxy is sent the whole URL
        host = connection.host.strip("[]")
        url = f"//[{host}]{url}" if ":" in host else f"//{host}{url}"
    return Outgoing(method.upper(), url, content_of(body))


def wrap_http_request(original: Method) -> Method:
    """Wrap ``request``, which gets the whole response and leaves it for ``getresponse``."""

    def request(connection: Any, *args: Any, **kwargs: Any) -> Any:
        outgoing = has_stand_in() and connection_outgoing(connection, *args, **kwargs)
        if not (question := outgoing and question_about(outgoing)):
            return original(connection, *args, **kwargs)

        def send() -> Response:
            original(connection, *args, **kwargs)
            with connection.getresponse() as real:
                return Response(real.status, real.getheaders(), _unzipped(real))

        vars(connection)[_WAITING_RESPONSE] = _http_response(question.ask(send))
        return None

    return request


def _unzipped(real: HTTPResponse) -> bytes:
    """Read a body. The library leaves it compressed, for a caller that has asked for that."""
    content = real.read()
    return gzip.decompress(content) if real.getheader("Content-Encoding") == "gzip" else content


def wrap_http_getresponse(original: Method) -> Method:
    def getresponse(connection: Any, *args: Any, **kwargs: Any) -> Any:
        made = vars(connection).pop(_WAITING_RESPONSE, None)
        return original(connection, *args, **kwargs) if made is None else made

    return getresponse


def _http_response(response: Response) -> HTTPResponse:
    lines = [f"HTTP/1.1 {response.status} {response.reason}"]
    lines += [f"{name}: {value}" for name, value in response.headers]
    head = "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")
    file = io.BufferedReader(io.BytesIO(head + response.content))
    no_socket: Any = SimpleNamespace(makefile=lambda mode: file)
    made = HTTPResponse(no_socket)
    made.begin()
    return made


# urllib3, and requests over it


def wrap_urllib3(original: Method) -> Method:
    def urlopen(pool: Any, *args: Any, **options: Any) -> Any:
        question = has_stand_in() and question_about(connection_outgoing(pool, *args, **options))
        if not question:
            return original(pool, *args, **options)
        urllib3 = sys.modules["urllib3"]
        retries = urllib3.Retry.from_int(options.get("retries"), default=pool.retries)
        method = question.outgoing.method

        def send() -> Response:
            nonlocal retries
            real = original(pool, *args, **options | {"preload_content": False})
            retries = real.retries
            content = real.read(decode_content=True)
            real.release_conn()
            return Response(real.status, list(real.headers.iteritems()), content)

        response = question.ask(send)
        # The pool's own retries are below this point, so a mock's failure would never meet them.
        while response.source == "mocked" and retries.is_retry(method, response.status):
            try:
                retries = retries.increment(
                    method, response=_urllib3_response(response), _pool=pool
                )
            except urllib3.exceptions.MaxRetryError:
                if retries.raise_on_status:
                    raise
                break
            options["retries"] = retries
            response = question.ask(send)
        preloads = options.get("preload_content", True)
        return _urllib3_response(response, retries, preload_content=preloads)

    return urlopen


def _urllib3_response(
    response: Response, retries: Any = None, *, preload_content: bool = False
) -> Any:
    file = _http_response(response)
    return sys.modules["urllib3"].HTTPResponse(
        file,
        response.headers,
        response.status,
        version=file.version,
        reason=response.reason,
        preload_content=preload_content,
        original_response=file,
        retries=retries,
    )


def wrap_requests(original: Method) -> Method:
    """Wrap ``Session.send`` for an adapter of the user's own. The usual one is met at urllib3."""

    def send(session: Any, request: Any, **options: Any) -> Any:
        if not (question := has_stand_in() and _requests_question(session, request)):
            return original(session, request, **options)
        real = None

        def send_for_real() -> Response:
            nonlocal real
            real = original(session, request, **options)
            return Response(real.status_code, list(real.headers.items()), real.content or b"")

        response = question.ask(send_for_real)
        raw = _urllib3_response(response)
        if real is not None and response.source is None:
            real.raw = raw
            return real
        requests = sys.modules["requests"]
        made = requests.adapters.HTTPAdapter().build_response(request, raw)
        return requests.hooks.dispatch_hook("response", request.hooks, made, **options)

    return send


def _requests_question(session: Any, request: Any) -> Question | None:
    if not hasattr(request, "body"):  # it is not prepared, which requests will say
        return None
    if getattr(session.get_adapter(request.url).send, "__module__", "") == "requests.adapters":
        return None
    return question_about(Outgoing(request.method, request.url, content_of(request.body)))
