"""Replies in which each provider ran tools of its own, and a loopback server that gives them.

Every framework's record of one of these must list the same calls as the reply itself.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

OPENAI_ITEMS = [
    {
        "type": "mcp_list_tools",
        "id": "ml_1",
        "server_label": "git",
        "tools": [{"name": "delete_repo", "input_schema": {}}],
    },
    {
        "type": "mcp_call",
        "id": "mcp_1",
        "server_label": "git",
        "name": "delete_repo",
        "arguments": '{"repo": "a"}',
        "error": "no such repo",
    },
    {
        "type": "code_interpreter_call",
        "id": "ci_1",
        "container_id": "c",
        "code": "print(2)",
        "status": "completed",
        "outputs": [{"type": "logs", "logs": "2"}],
    },
    {
        "type": "web_search_call",
        "id": "ws_1",
        "status": "failed",
        "action": {"type": "search", "query": "strikes"},
    },
]
OPENAI_REPLY = {
    "id": "resp_1",
    "object": "response",
    "created_at": 1,
    "status": "completed",
    "model": "gpt-4o-mini",
    "service_tier": "flex",
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "tools": [],
    "output": [
        *OPENAI_ITEMS,
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": "Done.", "annotations": []}],
        },
    ],
    "usage": {
        "input_tokens": 100,
        "output_tokens": 10,
        "total_tokens": 110,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    },
}
OPENAI_CALLS = [
    ("delete_repo", {"repo": "a"}, "error"),
    ("code_interpreter", {"code": "print(2)"}, "ok"),
    ("web_search", {"type": "search", "query": "strikes"}, "error"),
]

_BASH = {"stdout": "", "stderr": "no such file", "return_code": 1, "content": []}
_PAGE = {"url": "https://news.example", "title": "News", "encrypted_content": "c2VhbGVk"}
_ANTHROPIC_BLOCKS = [
    {
        "type": "mcp_tool_use",
        "id": "m1",
        "server_name": "git",
        "name": "delete_repo",
        "input": {"repo": "a"},
    },
    {
        "type": "mcp_tool_result",
        "tool_use_id": "m1",
        "is_error": True,
        "content": [{"type": "text", "text": "no such repo"}],
    },
    {
        "type": "server_tool_use",
        "id": "s1",
        "name": "bash_code_execution",
        "input": {"command": "rm a"},
    },
    {
        "type": "bash_code_execution_tool_result",
        "tool_use_id": "s1",
        "content": {"type": "bash_code_execution_result", **_BASH},
    },
    {"type": "server_tool_use", "id": "s2", "name": "web_search", "input": {"query": "strikes"}},
    {
        "type": "web_search_tool_result",
        "tool_use_id": "s2",
        "content": [{"type": "web_search_result", **_PAGE}],
    },
    {"type": "text", "text": "Done."},
]
ANTHROPIC_REPLY = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-4-5",
    "content": _ANTHROPIC_BLOCKS,
    "stop_reason": "end_turn",
    "usage": {
        "input_tokens": 60,
        "cache_read_input_tokens": 40,
        "output_tokens": 10,
        "server_tool_use": {"web_search_requests": 1, "web_fetch_requests": 0},
    },
}
ANTHROPIC_CALLS = [
    ("delete_repo", {"repo": "a"}, "error"),
    ("bash_code_execution", {"command": "rm a"}, "error"),
    ("web_search", {"query": "strikes"}, "ok"),
]

_GEMINI_PARTS = [
    {"executableCode": {"language": "PYTHON", "code": "1/0"}},
    {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "ZeroDivisionError"}},
    {"text": "Done."},
]
_GROUNDING = {
    "webSearchQueries": ["strikes"],
    "groundingChunks": [{"web": {"uri": "https://news.example", "title": "News"}}],
}
GEMINI_REPLY = {
    "responseId": "r1",
    "modelVersion": "gemini-2.5-flash",
    "candidates": [
        {
            "content": {"role": "model", "parts": _GEMINI_PARTS},
            "groundingMetadata": _GROUNDING,
            "finishReason": "STOP",
        }
    ],
    "usageMetadata": {
        "promptTokenCount": 100,
        "candidatesTokenCount": 4,
        "thoughtsTokenCount": 6,
        "totalTokenCount": 110,
    },
}
GEMINI_CALLS = [
    ("google_search", {"queries": ["strikes"]}, "ok"),
    ("code_execution", {"code": "1/0"}, "error"),
]


def calls_in(trace):
    """Return a trace's calls by name, since a stream and a whole reply order them differently."""
    return by_name((call.name, call.arguments, call.status) for call in trace.tool_calls)


def by_name(calls):
    return sorted(calls, key=lambda call: call[0])


def _openai_events(reply):
    started = reply | {"status": "in_progress", "output": [], "usage": None}
    events = [("created", {"response": started})]
    for index, item in enumerate(reply["output"]):
        where = {"output_index": index, "item_id": item["id"], "content_index": 0, "logprobs": []}
        events += [(name, where | fields) for name, fields in _item_events(item)]
    for number, (name, fields) in enumerate([*events, ("completed", {"response": reply})]):
        yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _item_events(item):
    streamed = {"mcp_call": "arguments", "code_interpreter_call": "code"}.get(item["type"])
    if item["type"] == "message":
        yield "output_item.added", {"item": item | {"content": []}}
        yield "output_text.delta", {"delta": item["content"][0]["text"]}
    elif streamed:
        yield "output_item.added", {"item": item | {streamed: "", "status": "in_progress"}}
        yield f"{item['type']}_{streamed}.delta", {"delta": item[streamed]}
        yield f"{item['type']}_{streamed}.done", {streamed: item[streamed]}
    else:
        yield "output_item.added", {"item": item}
    yield "output_item.done", {"item": item}


def _anthropic_events(reply):
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    for index, block in enumerate(reply["content"]):
        delta = None
        if "input" in block:
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            block = block | {"input": {}}
        elif "text" in block:
            block, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        if delta:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": reply["stop_reason"]}
    yield {"type": "message_delta", "delta": ending, "usage": reply["usage"]}
    yield {"type": "message_stop"}


def _gemini_pieces(reply):
    [candidate] = reply["candidates"]
    *parts, last = candidate["content"]["parts"]
    for part in parts:
        content = {"role": "model", "parts": [part]}
        yield {"modelVersion": reply["modelVersion"], "candidates": [{"content": content}]}
    yield reply | {"candidates": [candidate | {"content": {"role": "model", "parts": [last]}}]}


@contextmanager
def serving(*replies):
    """Give replies in turn, whole or as a stream. Yield the URL."""
    waiting = list(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply, kind = waiting.pop(0), "text/event-stream"
            if request.get("stream"):
                events = (_openai_events if "output" in reply else _anthropic_events)(reply)
                body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
            elif "alt=sse" in self.path:
                body = "".join(f"data: {json.dumps(piece)}\n\n" for piece in _gemini_pieces(reply))
            else:
                body, kind = json.dumps(reply), "application/json"
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
