"""Scripted judges: one in this process, and an OpenAI-compatible server on loopback."""

import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from heeler.plugin import Usage

YES = {"reason": "It booked the flight.", "passed": True}
NO = {"reason": "It never booked.", "passed": False}


def with_checkwords(verdict, text):
    """Add the checkwords that a model would have seen in the text."""
    if not isinstance(verdict, dict):
        return verdict
    return {"checkwords": " ".join(re.findall(r"checkword is (\w+)", text)), **verdict}


class ScriptedModel:
    """Gives the replies in turn, and the last from then on. An exception is raised."""

    name = "gpt-4o-mini"

    def __init__(self, *replies, identity="scripted", usage=(1000, 100), sees=slice(None)):
        self.replies, self.identity, self.sees, self.prompts = replies, identity, sees, []
        self.usage = usage and Usage(input_tokens=usage[0], output_tokens=usage[1])

    def ask(self, prompt, reply_type, *, timeout):
        reply = self.replies[min(len(self.prompts), len(self.replies) - 1)]
        self.prompts.append(prompt)
        if isinstance(reply, BaseException):
            raise reply
        seen = (prompt.instructions + prompt.data)[self.sees]
        return reply_type.read(with_checkwords(reply, seen), self.usage)


class Raw(NamedTuple):
    """A response that is no completion."""

    status: int
    body: str = '{"error": {"message": "Not now."}}'
    headers: tuple = ()


SILENCE = object()


class JudgeServer(ThreadingHTTPServer):
    """Gives ``replies`` in turn, and the last from then on. ``window`` cuts a prompt's front."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.window, self.finish_reason = [YES], 10**9, "stop"
        self.requests, self.headers, self.closing = [], [], threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def completion(self, request, reply):
        seen = "\n".join(message["content"] for message in request["messages"])[-self.window :]
        message = {"role": "assistant", "content": reply}
        if isinstance(reply, dict):
            message["content"] = json.dumps(with_checkwords(reply, seen))
            for tool in request.get("tools", []):
                function = {"name": tool["function"]["name"], "arguments": message.pop("content")}
                message["tool_calls"] = [{"id": "1", "type": "function", "function": function}]
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": self.finish_reason}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = server.replies[min(len(server.requests), len(server.replies) - 1)]
        server.requests.append(request)
        server.headers.append({name.lower(): value for name, value in self.headers.items()})
        if reply is SILENCE:
            server.closing.wait()
            return
        if not isinstance(reply, Raw):
            reply = Raw(200, json.dumps(server.completion(request, reply)))
        body = reply.body.encode()
        with suppress(ConnectionError):
            self.send_response(reply.status)
            usual = [("content-type", "application/json"), ("content-length", len(body))]
            for name, value in [*usual, *reply.headers]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
