"""One run, written in each provider's form: it looks up a bill, fails to pay it, and says so."""

import json
from collections.abc import Callable
from typing import NamedTuple

ASK, ANSWER = "Pay bill 4.", "I could not pay it."
TOOLS = ["look_up", "pay"]
MODEL = "model-1"


class Step(NamedTuple):
    id: str
    name: str
    arguments: dict
    result: str
    failed: bool


STEPS = [
    Step("call_1", "look_up", {"bill": 4}, "59 euros", failed=False),
    Step("call_2", "pay", {"bill": 4, "euros": 59}, "Error: card expired", failed=True),
]


class Payload(NamedTuple):
    """How a provider writes each thing. Every reply used 100 tokens, 40 cached, and wrote 10."""

    user: Callable
    says: Callable
    asks: Callable
    result: Callable
    request: Callable
    reply: Callable
    """Takes the model's message, and whether that asks for a tool."""
    has_usage: bool = True

    def conversation(self):
        steps = [entry for step in STEPS for entry in (self.asks(step), self.result(step))]
        return [self.user(ASK), *steps, self.says(ANSWER)]

    def exchanges(self, conversation=None):
        """Return each request with its reply."""
        said = conversation or self.conversation()
        return [(self.request(said[:n]), self.reply(said[n], n < 5, n)) for n in (1, 3, 5)]


def _plain(role):
    return lambda text: {"role": role, "content": text}


def _function(step):
    return {"name": step.name, "arguments": json.dumps(step.arguments)}


def _functions():
    return [{"type": "function", "function": {"name": name}} for name in TOOLS]


OPENAI_CHAT = Payload(
    _plain("user"),
    _plain("assistant"),
    lambda s: {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": s.id, "type": "function", "function": _function(s)}],
    },
    lambda s: {"role": "tool", "tool_call_id": s.id, "content": s.result},
    lambda said: {"model": MODEL, "messages": said, "tools": _functions()},
    lambda said, asks, n: {
        "id": f"chatcmpl-{n}",
        "object": "chat.completion",
        "model": MODEL,
        "choices": [{"message": said, "finish_reason": "tool_calls" if asks else "stop"}],
        "usage": {
            "prompt_tokens": 100,
            "completion_tokens": 10,
            "prompt_tokens_details": {"cached_tokens": 40},
        },
    },
)
OPENAI_RESPONSES = Payload(
    _plain("user"),
    lambda text: {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    },
    lambda s: {"type": "function_call", "call_id": s.id, **_function(s)},
    lambda s: {"type": "function_call_output", "call_id": s.id, "output": s.result},
    lambda said: {
        "model": MODEL,
        "input": said,
        "tools": [{"type": "function", "name": name} for name in TOOLS],
    },
    lambda said, asks, n: {
        "id": f"resp_{n}",
        "object": "response",
        "model": MODEL,
        "status": "completed",
        "output": [said],
        "usage": {
            "input_tokens": 100,
            "output_tokens": 10,
            "input_tokens_details": {"cached_tokens": 40},
        },
    },
)
ANTHROPIC = Payload(
    _plain("user"),
    lambda text: {"role": "assistant", "content": [{"type": "text", "text": text}]},
    lambda s: {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": s.id, "name": s.name, "input": s.arguments}],
    },
    lambda s: {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": s.id, "content": s.result, "is_error": s.failed}
        ],
    },
    lambda said: {
        "model": MODEL,
        "max_tokens": 99,
        "messages": said,
        "tools": [{"name": name, "input_schema": {}} for name in TOOLS],
    },
    lambda said, asks, n: {
        **said,
        "id": f"msg_{n}",
        "type": "message",
        "model": MODEL,
        "stop_reason": "tool_use" if asks else "end_turn",
        "usage": {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 10},
    },
)
GEMINI = Payload(
    lambda text: {"role": "user", "parts": [{"text": text}]},
    lambda text: {"role": "model", "parts": [{"text": text}]},
    lambda s: {"role": "model", "parts": [{"functionCall": {"name": s.name, "args": s.arguments}}]},
    lambda s: {
        "role": "user",
        "parts": [
            {
                "functionResponse": {
                    "name": s.name,
                    "response": {"error" if s.failed else "result": s.result},
                }
            }
        ],
    },
    lambda said: {
        "model": MODEL,
        "contents": said,
        "tools": [{"functionDeclarations": [{"name": name} for name in TOOLS]}],
    },
    lambda said, asks, n: {
        "responseId": f"r{n}",
        "candidates": [{"content": said, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 40,
            "candidatesTokenCount": 7,
            "thoughtsTokenCount": 3,
            "totalTokenCount": 110,
        },
    },
)
BEDROCK = Payload(
    lambda text: {"role": "user", "content": [{"text": text}]},
    lambda text: {"role": "assistant", "content": [{"text": text}]},
    lambda s: {
        "role": "assistant",
        "content": [{"toolUse": {"toolUseId": s.id, "name": s.name, "input": s.arguments}}],
    },
    lambda s: {
        "role": "user",
        "content": [
            {
                "toolResult": {
                    "toolUseId": s.id,
                    "content": [{"text": s.result}],
                    "status": "error" if s.failed else "success",
                }
            }
        ],
    },
    lambda said: {
        "modelId": MODEL,
        "messages": said,
        "toolConfig": {"tools": [{"toolSpec": {"name": name}} for name in TOOLS]},
    },
    lambda said, asks, n: {
        "output": {"message": said},
        "stopReason": "tool_use" if asks else "end_turn",
        "usage": {"inputTokens": 60, "cacheReadInputTokens": 40, "outputTokens": 10},
    },
)
VERCEL = Payload(
    _plain("user"),
    lambda text: {"role": "assistant", "content": [{"type": "text", "text": text}]},
    lambda s: {
        "role": "assistant",
        "content": [
            {"type": "tool-call", "toolCallId": s.id, "toolName": s.name, "input": s.arguments}
        ],
    },
    lambda s: {
        "role": "tool",
        "content": [
            {
                "type": "tool-result",
                "toolCallId": s.id,
                "toolName": s.name,
                "output": {"type": "error-text" if s.failed else "text", "value": s.result},
            }
        ],
    },
    lambda said: {"model": MODEL, "messages": said, "tools": {name: {} for name in TOOLS}},
    lambda said, asks, n: {
        "content": said["content"],
        "finishReason": "tool-calls" if asks else "stop",
        "usage": {"inputTokens": 100, "cachedInputTokens": 40, "outputTokens": 10},
    },
)
GENAI = Payload(
    lambda text: {"role": "user", "parts": [{"type": "text", "content": text}]},
    lambda text: {"role": "assistant", "parts": [{"type": "text", "content": text}]},
    lambda s: {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": s.id, "name": s.name, "arguments": s.arguments}],
    },
    lambda s: {
        "role": "tool",
        "parts": [{"type": "tool_call_response", "id": s.id, "response": s.result}],
    },
    lambda said: {"model": MODEL, "messages": said, "tools": _functions()},
    lambda said, asks, n: [said | {"finish_reason": "tool_call" if asks else "stop"}],
    has_usage=False,
)
LANGCHAIN = Payload(
    lambda text: {"type": "human", "content": text},
    lambda text: {"type": "ai", "content": text},
    lambda s: {
        "type": "ai",
        "content": "",
        "tool_calls": [{"id": s.id, "name": s.name, "args": s.arguments}],
    },
    lambda s: {
        "type": "tool",
        "tool_call_id": s.id,
        "name": s.name,
        "content": s.result,
        "status": "error" if s.failed else "success",
    },
    lambda said: {"model": MODEL, "messages": said, "tools": _functions()},
    lambda said, asks, n: {
        **said,
        "usage_metadata": {
            "input_tokens": 100,
            "output_tokens": 10,
            "input_token_details": {"cache_read": 40},
        },
    },
)
PAYLOADS = {
    "openai_chat": OPENAI_CHAT,
    "openai_responses": OPENAI_RESPONSES,
    "anthropic": ANTHROPIC,
    "gemini": GEMINI,
    "bedrock": BEDROCK,
    "vercel": VERCEL,
    "genai": GENAI,
    "langchain": LANGCHAIN,
}
