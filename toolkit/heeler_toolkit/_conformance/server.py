"""A loopback server that speaks the providers' APIs and plays scripted replies.

    with ScriptedOpenAI() as server:
        url = server.script(Reply(calls=[Call("get_time")]), Reply("It is noon."))
        client = OpenAI(base_url=url, api_key="unused")

A request gets the reply whose index is the number of assistant turns that it already holds, so any
number of runs can share a script at once.

It speaks OpenAI's Chat Completions and Responses, Anthropic's Messages (also as Vertex and Bedrock
serve it), Gemini's generateContent and Bedrock's Converse, streamed or not. Every client takes the
same URL as its base.
"""

import json
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from heeler_toolkit._conformance.wire import Json, Reply, endpoint_at


class ScriptedOpenAI:
    """The server, on a free port. ``requests`` holds the body of each request that it got."""

    def __init__(self) -> None:
        self.requests: list[Json] = []
        self._scripts: list[tuple[Reply, ...]] = []
        self._turn_of_response: dict[str | None, int] = {}
        self._tries: Counter[tuple[str, int]] = Counter()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.scripted = self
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

    def _play(self, path: str, request: Json) -> tuple[int, Any]:
        """Return a status, and a body or a list of stream events."""
        script, found = path.split("/")[1], endpoint_at(path)
        if found is None or script not in map(str, range(len(self._scripts))):
            return _error(404, f"nothing is scripted at {path}")
        replies, turn = self._scripts[int(script)], _turns_in(request)
        turn += self._turn_of_response.get(_previous_reply(request), -1) + 1
        with self._lock:
            self.requests.append(request)
            self._tries[script, turn] += 1
            tries, serial = self._tries[script, turn], len(self.requests)
        if turn >= len(replies):
            return _error(400, f"the script has no reply for turn {turn + 1}")
        reply = replies[turn]
        if reply.error and (reply.failures is None or tries <= reply.failures):
            return _error(reply.error, "scripted failure")
        endpoint, in_path = found
        request = request | in_path
        body = endpoint.whole(reply, request, serial)
        if "id" in body:
            self._turn_of_response[body["id"]] = turn
        return 200, list(endpoint.streamed(body, request)) if request.get("stream") else body


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    scripted: ScriptedOpenAI

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a cancelled client hangs up
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = unquote(urlsplit(self.path).path)
        status, body = self.server.scripted._play(path, request)
        if isinstance(body, list) and (found := endpoint_at(path)):
            data, content_type = b"".join(map(found[0].frame, body)), found[0].stream_type
        else:
            data, content_type = json.dumps(body).encode(), "application/json"
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _error(status: int, message: str) -> tuple[int, Json]:
    """Bedrock has the message at the top, and the others under "error"."""
    error = {"message": message, "type": "scripted_error", "code": None}
    return status, {"error": error, "message": message}


def _previous_reply(request: Json) -> str | None:
    """Return the id that a request gives in place of the conversation so far."""
    thread = request.get("thread") or {}
    return request.get("previous_response_id") or thread.get("previous_message_id")


def _turns_in(request: Json) -> int:
    """Count runs of the model's items: Responses spreads one turn over several."""
    items = request.get("messages") or request.get("contents") or request.get("input")
    by_model = (
        item.get("role") in ("assistant", "model")
        or item.get("type", "").endswith(("_call", "reasoning"))
        for item in (items if isinstance(items, list) else ())
    )
    return sum(is_turn for is_turn, _ in groupby(by_model))
