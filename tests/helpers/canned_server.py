"""A loopback server that gives every request the reply that a test has set, for odd traffic."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from heeler_toolkit._conformance.wire import server_sent_event

EVENTS = {"Content-Type": "text/event-stream"}
COMPLETION = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "created": 1,
    "model": "gpt-4o-mini",
    "choices": [
        {"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}
    ],
    "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
}
CHUNKS = [
    {"object": "chat.completion.chunk", "choices": [{"delta": {"content": "He"}}]},
    {"choices": [{"delta": {"content": "llo"}, "finish_reason": "stop"}]},
    {"choices": [], "usage": COMPLETION["usage"]},
    "[DONE]",
]
ASK = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}


def events(*pieces):
    return b"".join(map(server_sent_event, pieces))


class CannedServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.received = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def then(self, body, headers=None, status=200):
        """Add a reply, and return the server's URL. A tuple is sent in chunks, one by one."""
        self.replies.append((status, body, {"Content-Type": "application/json"} | (headers or {})))
        return self.url


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.received.append(self.rfile.read(int(self.headers["Content-Length"] or 0)))
        status, body, headers = self.server.replies.pop(0)
        if isinstance(body, tuple):
            headers = headers | {"Transfer-Encoding": "chunked"}
            body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in (*body, b""))
        else:
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            headers = {"Content-Length": len(body)} | headers
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
