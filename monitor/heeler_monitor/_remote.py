"""A store that is reached over HTTP, through the REST API of ``heeler serve``.

An agent may record to it, so this needs nothing of the monitor extra. A server that is away or
overloaded raises StoreBusyError, which tells the writer to keep its runs and try again.
"""

import gzip
import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, Unpack
from urllib.parse import quote, urlencode, urlsplit

from heeler import AgentTrace, HeelerError
from heeler.plugin import parse_json
from heeler_monitor._tokens import signature_headers
from heeler_toolkit.internals import (
    Filters,
    NoSuchTraceError,
    ProblemsError,
    StoreBusyError,
    TooLargeError,
    Traces,
    describe,
    fork_lock,
    from_stored,
    to_line,
)

_TIMEOUT_SECONDS = 30
_PAGE_SIZE = 1000
_WORTH_RETRYING = (429, 502, 503, 504)


class RemoteStore:
    """The store at an ``http://`` or ``https://`` URL. Redirects are not followed.

    The token comes from HEELER_TOKEN, or from the file that this user's own server wrote.
    """

    def __init__(self, location: str, *, create: bool = True) -> None:
        try:
            self._url = urlsplit(location)
            self._port = self._url.port
            # This imports the idna codec now. Left to connect(), a fork could interrupt the import.
            self._host = (self._url.hostname or "").encode("idna").decode()
        except ValueError:
            raise HeelerError("the server's URL is not valid") from None
        if not self._host or {"@", " "} & set(self._url.netloc):
            raise HeelerError("the server's URL needs a host alone; its token goes in HEELER_TOKEN")
        self._prefix = quote(self._url.path.rstrip("/"), safe="/%", errors="replace")
        self._name = f"the server {self._url.scheme}://{self._url.netloc}"

    def save(self, traces: Iterable[AgentTrace]) -> None:
        if body := b"".join(map(to_line, traces)):
            answer = self._request("", "problems", gzip.compress(body, 1))
            if answer["problems"]:
                raise ProblemsError(*answer["problems"])

    def get_trace(self, trace_id: str) -> AgentTrace:
        path = f"/{quote(trace_id, safe='', errors='replace')}"
        return from_stored(self._request(path, "schema_version"))

    def list_traces(self, **filters: Unpack[Filters]) -> Sequence[AgentTrace]:
        limit = filters.pop("limit", None)
        query = {key: _as_parameter(value) for key, value in filters.items() if value is not None}
        ids: list[str] = []
        while limit is None or len(ids) < limit:
            query["limit"] = str(_PAGE_SIZE if limit is None else min(_PAGE_SIZE, limit - len(ids)))
            page = self._request(f"?{urlencode(query, errors='replace')}", "next")
            ids += [run["id"] for run in page["traces"]]
            if page["next"] is None:
                break
            query["before"] = page["next"]
        return Traces(ids, lambda some: map(self.get_trace, some))

    def _request(self, path: str, expected_key: str, body: bytes | None = None) -> dict[str, Any]:
        """Return the answer's JSON. If it lacks ``expected_key``, the server is not Heeler."""
        status, text = self._exchange(f"{self._prefix}/api/traces{path}", body)
        answer = parse_json(text.decode(errors="replace"))
        message = answer.get("message") if isinstance(answer, dict) else None
        if status in _WORTH_RETRYING:
            raise StoreBusyError(f"{self._name} is busy: {message or status}")
        if status == 413:
            why = message or "the body is too large"
            raise TooLargeError(f"{self._name} answered 413: {why}")
        if status == 401:
            raise HeelerError(f"{self._name} needs its token in HEELER_TOKEN")
        if status == 404 and message and path.startswith("/"):
            raise NoSuchTraceError(message)
        if status != 200 or not (isinstance(answer, dict) and expected_key in answer):
            why = message or "is it `heeler serve`?"
            raise HeelerError(f"{self._name} answered {status}: {why}")
        return answer

    def _exchange(self, path: str, body: bytes | None) -> tuple[int, bytes]:
        headers = {"Content-Type": "application/jsonl", "Content-Encoding": "gzip"} if body else {}
        if token := os.environ.get("HEELER_TOKEN", "").strip():
            if not (token.isascii() and token.isprintable()):
                raise HeelerError("HEELER_TOKEN must be printable ASCII")
            headers["Authorization"] = f"Bearer {token}"
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        connection = kind(self._host, self._port, timeout=_TIMEOUT_SECONDS)
        try:
            with fork_lock.released():  # so that a fork does not wait for the server
                connection.connect()
                headers |= signature_headers(connection.sock)
                connection.request("POST" if body else "GET", path, body, headers)
                response = connection.getresponse()
                return response.status, response.read()
        except (OSError, HTTPException) as error:
            raise StoreBusyError(f"{self._name} cannot be reached: {describe(error)}") from None
        finally:
            connection.close()


def _as_parameter(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)
