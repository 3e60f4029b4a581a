"""Saying no, in the form that the sender reads: protobuf, a page or JSON."""

from collections.abc import Iterable, Mapping
from typing import Any

from fastapi import Request, Response

from heeler_monitor._ui import problem_page
from heeler_otel.otlp import encode_field
from heeler_toolkit.internals import dumps, make_encodable

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_LONGEST = 4000


def is_for_programs(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/v1/")))


def wants_a_page(request: Request) -> bool:
    return not is_for_programs(request) and "text/html" in request.headers.get("accept", "")


def refusal(request: Request, status_code: int, message: str) -> Response:
    """The body is a ``google.rpc.Status``, as OTLP asks. The REST API answers alike."""
    message = make_encodable(message[:_LONGEST])
    if wants_a_page(request):
        response: Response = problem_page(status_code, message)
    elif "protobuf" in request.headers.get("content-type", "").lower():
        response = Response(encode_field(2, message), status_code, None, "application/x-protobuf")
    else:
        response = as_json({"message": message}, status_code)
    response.headers.update(_HEADERS.get(status_code, {}))
    return response


def as_json(value: object, status_code: int = 200) -> Response:
    return Response(dumps(value), status_code, media_type="application/json")


def in_words(invalid: Iterable[Mapping[str, Any]]) -> str:
    """Word Pydantic's errors."""
    return "; ".join(f"{one['loc'][-1] if one['loc'] else 'body'}: {one['msg']}" for one in invalid)
