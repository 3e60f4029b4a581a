"""Signing a browser in, by the printed link or by a form, and out again."""

import re
import secrets
from urllib.parse import parse_qs, quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from heeler_monitor._http import read_body
from heeler_monitor._tokens import Token
from heeler_monitor._ui import sign_in_page

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_PORT = re.compile(r":([0-9]+)$")


class SignIns:
    """The browsers that are signed in.

    Each has a random cookie that only this process knows. So no other server accepts it, and
    once the browser signs out, a copy of it is worthless too.
    """

    def __init__(self, token: Token) -> None:
        self._token = token
        self._cookies: set[str] = set()

    def include(self, request: Request) -> bool:
        return request.cookies.get(_cookie_name(request)) in self._cookies

    def ask(self, request: Request) -> Response:
        """Show the form in place of a page, which it will lead on to."""
        return sign_in_page(self._token, 401, then=_page_asked_for(request))

    def follow_link(self, request: Request) -> Response:
        """Go on to an address without the token, whether that was right or wrong."""
        then = _page_asked_for(request)
        if self._token.matches(request.query_params["token"]):
            return self._admit(request, then)
        return _redirect(then)

    def router(self) -> APIRouter:
        routes = APIRouter(include_in_schema=False)

        @routes.get(SIGN_IN)
        def form() -> Response:
            return sign_in_page(self._token)

        @routes.post(SIGN_IN)
        async def sign_in(request: Request) -> Response:
            posted = parse_qs((await read_body(request, 1 << 14)).decode("latin-1"))
            then = posted.get("then", ["/"])[0]
            if self._token.matches(posted.get("token", [""])[0]):
                return self._admit(request, then)
            return sign_in_page(self._token, 401, then=then, problem="That is not the token.")

        @routes.post(SIGN_OUT)
        def sign_out(request: Request) -> Response:
            self._forget(request)
            response = _redirect(SIGN_IN)
            response.delete_cookie(_cookie_name(request))
            return response

        return routes

    def _admit(self, request: Request, then: str) -> Response:
        self._forget(request)
        self._cookies.add(cookie := secrets.token_hex(24))
        response = _redirect(then)
        secure = request.headers.get("origin", "").startswith("https:")
        name = _cookie_name(request)
        response.set_cookie(name, cookie, httponly=True, samesite="lax", secure=secure)
        return response

    def _forget(self, request: Request) -> None:
        self._cookies.discard(request.cookies.get(_cookie_name(request), ""))


def _cookie_name(request: Request) -> str:
    """A host's ports share their cookies. Through a tunnel, the browser's port is not ours."""
    port = _PORT.search(request.headers.get("host", ""))
    return f"heeler-{port[1]}" if port else "heeler"


def _page_asked_for(request: Request) -> str:
    query = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
    return f"{quote(request.scope['path'])}?{urlencode(query)}".removesuffix("?")


def _redirect(path: str) -> Response:
    return RedirectResponse(path if _OWN_PATH.fullmatch(path) else "/", 303)
