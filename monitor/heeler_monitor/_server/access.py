"""Who may use the server, and signing a browser in and out.

Any user of the machine, and any page that the owner has open, can send it requests. Reading always
takes the token. If the server made the token itself, it listens on loopback alone, and takes new
runs from anyone there, so that an exporter needs no set-up.

There are three ways to show the token: a bearer header, the signature that the owner's commands
make from the token's file, and the cookie of a browser that has signed in by link or by form.
"""

import re
import secrets
from ipaddress import ip_address
from urllib.parse import parse_qs, quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from heeler_monitor._http import read_body
from heeler_monitor._server.responses import is_for_programs, refusal, wants_a_page
from heeler_monitor._tokens import SIGNATURE_HEADER, Token
from heeler_monitor._ui import sign_in_page

_SIGN_IN = "/sign-in"
_SIGN_OUT = "/sign-out"
_OPEN_PATHS = ("/health", _SIGN_IN, _SIGN_OUT)
_PATHS_THAT_TAKE_RUNS = ("/v1/traces", "/api/traces")
_LARGEST_SIGN_IN_FORM = 1 << 14
# A Host header: an IPv6 address in brackets or any other name, and perhaps a port.
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[^:]+))(?::\d+)?")
_PORT = re.compile(r":([0-9]+)$")
# A path on this server. A browser takes one that opens with // or /\ for another host.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_CONTENT_SECURITY_POLICY = (
    b"default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = {
    b"content-security-policy": _CONTENT_SECURITY_POLICY,
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",  # no-referrer would make a form's origin "null"
    b"cross-origin-resource-policy": b"same-origin",
    b"cache-control": b"no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_trusted(request: Request) -> bool:
    """Say whether the sender has shown the token. Others may learn nothing of the store."""
    return bool(request.state.is_trusted)


class Guard:
    """Checks each request's host, origin and token, and adds the headers that confine a page."""

    def __init__(self, app: ASGIApp, token: Token, sign_ins: "SignIns") -> None:
        self._app = app
        self._token = token
        self._sign_ins = sign_ins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                already_set = dict(message["headers"])
                added = [pair for pair in _SECURITY_HEADERS.items() if pair[0] not in already_set]
                message["headers"] = [*message["headers"], *added]
            await send(message)

        request = Request(scope)
        request.state.is_trusted = self._has_credential(request)
        answer = self._intercept(request) or self._app
        return await answer(scope, receive, send_with_headers)

    def _has_credential(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._token.matches(given):
            return True
        signature = request.headers.get(SIGNATURE_HEADER)
        if signature and request.client and self._token.has_signed(request.client, signature):
            return True
        return self._sign_ins.is_signed_in(request)

    def _intercept(self, request: Request) -> Response | None:
        """Return the answer to a request that must not reach the routes, or else None."""
        # This stops DNS rebinding, in which a site points its own name at this machine.
        if not (self._token.is_given or _names_loopback(request.headers.get("host", ""))):
            return refusal(request, 403, "unless HEELER_TOKEN is set, only localhost is served")
        if _is_from_another_site(request):
            return refusal(request, 403, "a request from another site is not served")
        if _is_sign_in_link(request):
            return self._sign_ins.follow_link(request)
        if is_trusted(request) or self._is_open(request):
            return None
        if wants_a_page(request):
            return self._sign_ins.show_form(request)
        how = "send the server's token, as `Authorization: Bearer TOKEN`"
        where = f"; it is in {self._token.file}" if self._token.file else ""
        return refusal(request, 401, how + where)

    def _is_open(self, request: Request) -> bool:
        path = request.scope["path"]
        if request.method == "POST" and path in _PATHS_THAT_TAKE_RUNS:
            return not self._token.is_given
        return path in _OPEN_PATHS or path.startswith("/static/")


def _is_sign_in_link(request: Request) -> bool:
    is_page = request.method == "GET" and not is_for_programs(request)
    return is_page and "token" in request.query_params


def _names_loopback(host: str) -> bool:
    found = _HOST.fullmatch(host.lower())
    return found is not None and is_loopback(found["ipv6"] or found["name"])


def _is_from_another_site(request: Request) -> bool:
    """Say whether another site's page made the request. Following a link does not count."""
    headers = request.headers
    origin = headers.get("origin")
    host = headers.get("host", "").lower()
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        return True
    follows_a_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_a_link


class SignIns:
    """The browsers that are signed in.

    Each has a random cookie that only this process knows. No other server accepts the cookie, and
    signing out makes any copy of it useless.
    """

    def __init__(self, token: Token) -> None:
        self._token = token
        self._cookies: set[str] = set()

    def is_signed_in(self, request: Request) -> bool:
        return request.cookies.get(_cookie_name(request)) in self._cookies

    def show_form(self, request: Request) -> Response:
        """Show the sign-in form. After signing in, the browser goes to the page it asked for."""
        return sign_in_page(self._token, 401, then=_page_asked_for(request))

    def follow_link(self, request: Request) -> Response:
        """Sign in if the link's token is right. Either way, redirect to drop it from the URL."""
        then = _page_asked_for(request)
        if self._token.matches(request.query_params["token"]):
            return self._sign_in(request, then)
        return _redirect(then)

    def router(self) -> APIRouter:
        routes = APIRouter(include_in_schema=False)

        @routes.get(_SIGN_IN)
        def form() -> Response:
            return sign_in_page(self._token)

        @routes.post(_SIGN_IN)
        async def sign_in(request: Request) -> Response:
            posted = parse_qs((await read_body(request, _LARGEST_SIGN_IN_FORM)).decode("latin-1"))
            then = posted.get("then", ["/"])[0]
            if self._token.matches(posted.get("token", [""])[0]):
                return self._sign_in(request, then)
            return sign_in_page(self._token, 401, then=then, problem="That is not the token.")

        @routes.post(_SIGN_OUT)
        def sign_out(request: Request) -> Response:
            self._forget(request)
            response = _redirect(_SIGN_IN)
            response.delete_cookie(_cookie_name(request))
            return response

        return routes

    def _sign_in(self, request: Request, then: str) -> Response:
        self._forget(request)
        cookie = secrets.token_hex(24)
        self._cookies.add(cookie)
        response = _redirect(then)
        secure = request.headers.get("origin", "").startswith("https:")
        name = _cookie_name(request)
        response.set_cookie(name, cookie, httponly=True, samesite="lax", secure=secure)
        return response

    def _forget(self, request: Request) -> None:
        self._cookies.discard(request.cookies.get(_cookie_name(request), ""))


def _cookie_name(request: Request) -> str:
    """Name the cookie for its port, since a host's ports share their cookies.

    The port is the one in the Host header, which through a tunnel is not the one listened on.
    """
    port = _PORT.search(request.headers.get("host", ""))
    return f"heeler-{port[1]}" if port else "heeler"


def _page_asked_for(request: Request) -> str:
    query = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
    return f"{quote(request.scope['path'])}?{urlencode(query)}".removesuffix("?")


def _redirect(path: str) -> Response:
    return RedirectResponse(path if _OWN_PATH.fullmatch(path) else "/", 303)
