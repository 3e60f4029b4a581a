"""Discord, Slack and a plain webhook on loopback. They enforce the documented limits."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "s3cr3t-t0ken"


class Hook:
    """``script`` holds the answers to give before behaving: a status, headers and a body."""

    def __init__(self):
        self.requests, self.taken, self.script, self.delay = [], [], [], 0
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.time = time.monotonic()
                hook.requests.append(self)
                time.sleep(hook.delay)
                status, headers, body = hook.script.pop(0) if hook.script else hook._answer(self)
                if status:  # or else hang up
                    self.send_response(status)
                    for header in {"Content-Length": len(body), **headers}.items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(body.encode())

            def do_GET(self):
                self.do_POST()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/webhooks/1/{TOKEN}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        if request.headers["Content-Type"] != "application/json":
            return 400, {}, "invalid_payload"
        answer = self.judge(request, payload := json.loads(request.body))
        if answer[0] < 300:
            self.taken.append(payload)
        return answer

    def judge(self, request, payload):
        return 204, {}, ""


class DiscordHook(Hook):
    BURST, PERIOD = 2, 0.3
    _reset, _left = 0, 0

    def judge(self, request, payload):
        if not re.fullmatch(r"DiscordBot \(\S+, \S+\)", request.headers["User-Agent"]):
            return 403, {}, "error code: 1010"
        if not 0 < len(payload["content"].encode("utf-16-le")) // 2 <= 2000:
            return 400, {}, '{"code": 50035}'
        if request.time >= self._reset:
            self._reset, self._left = request.time + self.PERIOD, self.BURST
        wait = self._reset - request.time
        if not self._left:
            return 429, {"Retry-After": "1"}, json.dumps({"retry_after": wait})
        self._left -= 1
        limits = {"X-RateLimit-Remaining": self._left, "X-RateLimit-Reset-After": wait}
        return (200, limits, "{}") if "wait=true" in request.path else (204, limits, "")


class SlackHook(Hook):
    _last = float("-inf")

    def judge(self, request, payload):
        text = payload.get("text", "")
        if not 0 < len(text.encode()) <= 4000 or re.search(r"[<>]|&(?!amp;|lt;|gt;)", text):
            return 400, {}, "invalid_payload"
        if request.time - self._last < 1:
            return 429, {"Retry-After": "1"}, "rate_limited"
        self._last = request.time
        return 200, {}, "ok"
