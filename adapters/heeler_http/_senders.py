"""How each HTTP library's request is put to the stand-in, and how its response is made.

A real response is read whole and made anew as well, so a recording runs just as its replays will.
"""

import sys
from datetime import timedelta
from typing import Any

from heeler.plugin import Method, has_stand_in
from heeler_http._destinations import Outgoing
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
