"""JSON responses, and refusals in the form that the sender reads: protobuf, a page or JSON."""

from collections.abc import Iterable, Mapping
from typing import Any

from fastapi import Request, Response

from heeler_monitor._http import JSON, PROTOBUF
from heeler_monitor._ui import problem_page
from heeler_otel.otlp import encode_field
from heeler_toolkit.internals import dumps, make_encodable

_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_LONGEST_MESSAGE = 4000
_MESSAGE_FIELD = 2  # of google.rpc.Status


def json_response(value: object, status_code: int = 200) -> Response:
    return Response(dumps(value), status_code, media_type=JSON)


def refusal(request: Request, status_code: int, message: str) -> Response:
    """Answer with an error: a page for a browser, or else OTLP's ``google.rpc.Status``."""
    message = make_encodable(message[:_LONGEST_MESSAGE])
    if wants_a_page(request):
        response: Response = problem_page(status_code, message)
    elif "protobuf" in request.headers.get("content-type", "").lower():
        response = Response(encode_field(_MESSAGE_FIELD, message), status_code, media_type=PROTOBUF)
    else:
        response = json_response({"message": message}, status_code)
    response.headers.update(_HEADERS_BY_STATUS.get(status_code, {}))
    return response


def is_for_programs(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/v1/")))


def wants_a_page(request: Request) -> bool:
    return not is_for_programs(request) and "text/html" in request.headers.get("accept", "")


def describe_invalid(errors: Iterable[Mapping[str, Any]]) -> str:
    """Join Pydantic's errors into one message, each after the name of its field."""
    lines = []
    for error in errors:
        field = error["loc"][-1] if error["loc"] else "body"
        lines.append(f"{field}: {error['msg']}")
    return "; ".join(lines)
