"""A loopback server that speaks the providers' APIs and plays scripted replies.

    with ScriptedOpenAI() as server:
        url = server.script(Reply(calls=[Call("get_time")]), Reply("It is noon."))
        client = OpenAI(base_url=url, api_key="unused")

A request gets the reply whose index is the number of model replies that it already holds, so any
number of runs can share a script at once.

It speaks OpenAI's Chat Completions and Responses, Anthropic's Messages (also as Vertex and Bedrock
serve it), Gemini's generateContent and Bedrock's Converse, streamed or not. Every client takes the
same URL as its base.
"""

import json
import sys
import threading
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from heeler_toolkit._conformance.wire import Json, Reply, endpoint_at


class _Response(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"


class ScriptedOpenAI:
    """The server, on a free port. ``requests`` holds the body of each request that it got."""

    def __init__(self) -> None:
        self.requests: list[Json] = []
        self._scripts: list[tuple[Reply, ...]] = []
        self._index_of_response: dict[str | None, int] = {}
        self._tries: Counter[tuple[str, int]] = Counter()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.play = self._play
        self._thread = threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.shutdown()
        self._http.server_close()
        self._thread.join()

    def script(self, *replies: Reply) -> str:
        """Return the base URL at which these replies are played."""
        with self._lock:
            self._scripts.append(replies)
            return f"http://127.0.0.1:{self._http.server_port}/{len(self._scripts) - 1}/v1"

    def _play(self, path: str, request: Json) -> _Response:
        script = path.split("/")[1]
        found = endpoint_at(path)
        if found is None or script not in map(str, range(len(self._scripts))):
            return _error(404, f"nothing is scripted at {path}")
        replies = self._scripts[int(script)]
        index = _replies_in(request)
        # A request that continues a stored response leaves out the replies up to that one.
        index += self._index_of_response.get(_previous_reply(request), -1) + 1
        with self._lock:
            self.requests.append(request)
            self._tries[script, index] += 1
            tries = self._tries[script, index]
            serial = len(self.requests)
        if index >= len(replies):
            return _error(400, f"the script has no reply for model call {index + 1}")
        reply = replies[index]
        if reply.error and (reply.failures is None or tries <= reply.failures):
            return _error(reply.error, "scripted failure")
        endpoint, in_path = found
        request = request | in_path
        body = endpoint.whole(reply, request, serial)
        if "id" in body:
            self._index_of_response[body["id"]] = index
        if not request.get("stream"):
            return _Response(200, json.dumps(body).encode())
        events = endpoint.streamed(body, request)
        return _Response(200, b"".join(map(endpoint.frame, events)), endpoint.stream_type)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    play: Callable[[str, Json], _Response]

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a cancelled client hangs up
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.play(unquote(urlsplit(self.path).path), request)
        self.send_response(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(response.body)))
        self.send_header("Retry-After-Ms", "1")  # so that a client's retries take no time
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _error(status: int, message: str) -> _Response:
    """Give the message twice: Bedrock has it at the top, and the others under "error"."""
    error = {"message": message, "type": "scripted_error", "code": None}
    return _Response(status, json.dumps({"error": error, "message": message}).encode())


def _previous_reply(request: Json) -> str | None:
    """Return the id that a request gives in place of the conversation so far."""
    thread = request.get("thread") or {}
    return request.get("previous_response_id") or thread.get("previous_message_id")


def _replies_in(request: Json) -> int:
    """Count the model's replies. On the Responses API, one reply is several items in a row."""
    items = request.get("messages") or request.get("contents") or request.get("input")
    by_model = (
        item.get("role") in ("assistant", "model")
        or item.get("type", "").endswith(("_call", "reasoning"))
        for item in (items if isinstance(items, list) else ())
    )
    return sum(is_reply for is_reply, _ in groupby(by_model))
