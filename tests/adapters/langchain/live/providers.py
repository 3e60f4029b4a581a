"""LangChain's real integrations, each on a loopback server that gives one canned response."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from heeler_toolkit._conformance.wire import aws_event

from .driving import chat


@contextmanager
def serving(body, content_type="application/json"):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def sse(events):
    lines = []
    for event in events:
        if "type" in event:
            lines.append(f"event: {event['type']}\n")
        lines.append(f"data: {json.dumps(event)}\n\n")
    return "".join(lines).encode(), "text/event-stream"


class Responses:
    @staticmethod
    def model(url, **options):
        return chat(url, "gpt-5", use_responses_api=True, **options)

    @staticmethod
    def whole(items, **more):
        usage = {
            "input_tokens": 100,
            "output_tokens": 10,
            "total_tokens": 110,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        about = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5"}
        return about | {"status": "completed", "output": items, "usage": usage} | more

    @staticmethod
    def streamed(response):
        events = [{"type": "response.created", "response": response | {"output": []}}]
        for index, item in enumerate(response["output"]):
            at = {"output_index": index}
            opened = item | {"content": []} if item["type"] == "message" else item
            events.append({"type": "response.output_item.added", "item": opened, **at})
            for part in item["content"] if item["type"] == "message" else ():
                inside = at | {"item_id": item["id"], "content_index": 0}
                if part["type"] == "refusal":
                    events.append(
                        {"type": "response.refusal.done", **inside, "refusal": part["refusal"]}
                    )
                else:
                    events.append(
                        {"type": "response.output_text.delta", **inside, "delta": part["text"]}
                    )
                    events.append(
                        {"type": "response.output_text.done", **inside, "text": part["text"]}
                    )
            events.append({"type": "response.output_item.done", "item": item, **at})
        return sse([*events, {"type": "response.completed", "response": response}])


class Anthropic:
    @staticmethod
    def model(url, **options):
        return pytest.importorskip("langchain_anthropic").ChatAnthropic(
            base_url=url,
            api_key="unused",
            model="claude-sonnet-4-5",
            max_retries=0,
            max_tokens=99,
            betas=["mcp-client-2025-04-04"],
            **options,
        )

    @staticmethod
    def whole(blocks, **usage):
        about = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-4-5",
        }
        usage = {"input_tokens": 100, "output_tokens": 10} | usage
        return about | {"content": blocks, "stop_reason": "end_turn", "usage": usage}

    @staticmethod
    def streamed(message):
        events = [
            {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
        ]
        for index, block in enumerate(message["content"]):
            opened = block
            delta = None
            if "input" in block:
                opened = block | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            elif block["type"] == "text":
                opened = block | {"text": ""}
                delta = {"type": "text_delta", "text": block["text"]}
            events.append({"type": "content_block_start", "index": index, "content_block": opened})
            if delta:
                events.append({"type": "content_block_delta", "index": index, "delta": delta})
            events.append({"type": "content_block_stop", "index": index})
        ending = {"delta": {"stop_reason": "end_turn"}, "usage": message["usage"]}
        return sse([*events, {"type": "message_delta", **ending}, {"type": "message_stop"}])


class Gemini:
    @staticmethod
    def model(url, **options):
        return pytest.importorskip("langchain_google_genai").ChatGoogleGenerativeAI(
            base_url=url, api_key="unused", model="gemini-2.5-flash", max_retries=1, **options
        )

    @staticmethod
    def whole(parts, **about):
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"} | about
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
        return {
            "candidates": [candidate],
            "usageMetadata": usage,
            "modelVersion": "gemini-2.5-flash",
        }

    @staticmethod
    def streamed(response):
        [candidate] = response["candidates"]
        *earlier, last = (
            {"content": {"role": "model", "parts": [p]}} for p in candidate["content"]["parts"]
        )
        pieces = [{"candidates": [piece]} for piece in earlier]
        return sse([*pieces, response | {"candidates": [candidate | last]}])


class Bedrock:
    @staticmethod
    def model(url, **options):
        return pytest.importorskip("langchain_aws").ChatBedrockConverse(
            endpoint_url=url,
            region_name="us-east-1",
            aws_access_key_id="unused",
            aws_secret_access_key="unused",
            model="us.amazon.nova-pro-v1:0",
            disable_streaming=False,
            **options,
        )

    @staticmethod
    def whole(blocks, **more):
        usage = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}
        about = {"stopReason": "end_turn", "usage": usage, "metrics": {"latencyMs": 1}}
        return {"output": {"message": {"role": "assistant", "content": blocks}}} | about | more

    @staticmethod
    def streamed(response):
        events = [("messageStart", {"role": "assistant"})]
        for index, block in enumerate(response["output"]["message"]["content"]):
            at = {"contentBlockIndex": index}
            start = None
            delta = block
            if call := block.get("toolUse"):
                start = {"toolUse": {key: value for key, value in call.items() if key != "input"}}
                delta = {"toolUse": {"input": json.dumps(call["input"])}}
            elif result := block.get("toolResult"):
                start = {"toolResult": {k: v for k, v in result.items() if k != "content"}}
                delta = {"toolResult": result["content"]}
            if start:
                events.append(("contentBlockStart", at | {"start": start}))
            events += [("contentBlockDelta", at | {"delta": delta}), ("contentBlockStop", at)]
        about = {k: v for k, v in response.items() if k not in ("output", "stopReason")}
        events += [("messageStop", {"stopReason": response["stopReason"]}), ("metadata", about)]
        body = b"".join(aws_event({kind: payload}) for kind, payload in events)
        return body, "application/vnd.amazon.eventstream"
