"""Who may use the server. Any page that the user has open can send it requests."""

import hmac
import re
from ipaddress import ip_address
from urllib.parse import parse_qs, quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from heeler_monitor._http import read_body
from heeler_monitor._server.refusals import refusal, wants_a_page
from heeler_monitor._ui import sign_in_page

SIGN_IN = "/sign-in"
_COOKIE = "heeler"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::\d+)?")
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_POLICY = (
    b"default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    b"content-security-policy": _POLICY,
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",  # with none, a form would post the origin "null"
    b"cross-origin-resource-policy": b"same-origin",
    b"cache-control": b"no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Token:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        # Browsers send a cookie to every port of a host, so it is not the token itself.
        self.cookie = hmac.new(self._secret, b"signed in", "sha256").hexdigest()

    def matches(self, given: str) -> bool:
        return hmac.compare_digest(given.strip().encode(errors="replace"), self._secret)

    def is_in(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.matches(given):
            return True
        return hmac.compare_digest(request.cookies.get(_COOKIE, "").encode(), self.cookie.encode())


class Guard:
    """Checks each request's host, origin and token, and adds the headers that confine a page."""

    def __init__(self, app: ASGIApp, token: Token | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_confined(message: Message) -> None:
            if message["type"] == "http.response.start":
                unset = _HEADERS.keys() - dict(message["headers"]).keys()
                message["headers"] = [*message["headers"], *((n, _HEADERS[n]) for n in unset)]
            await send(message)

        answer = self._objection(Request(scope)) or self._app
        return await answer(scope, receive, send_confined)

    def _objection(self, request: Request) -> Response | None:
        # A site can point a name of its own at this machine, but cannot know a token.
        if self._token is None and not _names_loopback(request.headers.get("host", "")):
            return refusal(request, 403, "without a token, only localhost is served")
        if _is_foreign(request):
            return refusal(request, 403, "a request from another site is not served")
        path = request.scope["path"]
        is_open = path in ("/health", SIGN_IN) or path.startswith("/static/")
        if self._token is None or is_open or self._token.is_in(request):
            return None
        if wants_a_page(request):
            wanted = f"{quote(path)}?{request.scope['query_string'].decode('latin-1')}"
            return sign_in_page(SIGN_IN, 401, then=wanted.removesuffix("?"))
        return refusal(request, 401, "send the server's token, as `Authorization: Bearer TOKEN`")


def sign_in_router(token: Token) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    @routes.get(SIGN_IN)
    def ask() -> Response:
        return sign_in_page(SIGN_IN)

    @routes.post(SIGN_IN)
    async def sign_in(request: Request) -> Response:
        form = parse_qs((await read_body(request, 1 << 14)).decode("latin-1"))
        then = next(filter(_OWN_PATH.fullmatch, form.get("then", [])), "/")
        if not token.matches(form.get("token", [""])[0]):
            return sign_in_page(SIGN_IN, 401, problem="That is not the token.", then=then)
        response = RedirectResponse(then, 303)
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(_COOKIE, token.cookie, httponly=True, samesite="lax", secure=secure)
        return response

    return routes


def _names_loopback(host: str) -> bool:
    found = _HOST.fullmatch(host.lower())
    return found is not None and is_loopback(found[1] or found[2])


def _is_foreign(request: Request) -> bool:
    """Another site may link to a page, and do nothing else."""
    headers = request.headers
    origin, host = headers.get("origin"), headers.get("host", "").lower()
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        return True
    follows_a_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_a_link
