"""The Vercel AI SDK's own vocabulary, which it wrote until version 7 took up the GenAI one."""

from typing import Any

from heeler.plugin import Span, as_text, parse_json
from heeler_otel._attributes import Table, rename_prefix, take
from heeler_otel._dialects.genai import OPERATION, GenAIDialect
from heeler_payloads import vercel
from heeler_payloads.values import Json

# By the last word of the operation: "ai.streamText" runs a loop of "ai.streamText.doStream".
_OPERATIONS = {
    "generateText": "invoke_agent",
    "streamText": "invoke_agent",
    "generateObject": "invoke_agent",
    "streamObject": "invoke_agent",
    "doGenerate": "chat",
    "doStream": "chat",
    "toolCall": "execute_tool",
    "embed": "execute_task",
    "embedMany": "execute_task",
    "doEmbed": "embeddings",
    "rerank": "execute_task",
    "doRerank": "rerank",
}
_RENAMED = Table(
    {
        "gen_ai.request.model": ("ai.model.id",),
        "gen_ai.response.model": ("ai.response.model",),
        "gen_ai.response.id": ("ai.response.id",),
        "gen_ai.system": ("ai.model.provider",),
        "gen_ai.response.finish_reasons": ("ai.response.finishReason", "ai.finishReason"),
        "gen_ai.input.messages": ("ai.prompt.messages",),
        "gen_ai.agent.name": ("ai.telemetry.functionId",),
        "gen_ai.tool.name": ("ai.toolCall.name",),
        "gen_ai.tool.call.id": ("ai.toolCall.id",),
        "gen_ai.tool.call.arguments": ("ai.toolCall.args", "ai.toolCall.input"),
        "gen_ai.tool.call.result": ("ai.toolCall.result", "ai.toolCall.output"),
        "gen_ai.tool.definitions": ("ai.prompt.tools",),
        "gen_ai.usage.input_tokens": ("ai.usage.tokens",),  # of an embedding
    }
)
_TEXTS = ("ai.response.object", "ai.response.text", "ai.result.object", "ai.result.text")
_METADATA = "ai.telemetry.metadata."


class VercelDialect(GenAIDialect):
    """The Vercel AI SDK's ``experimental_telemetry``."""

    marks = ("ai.operationId",)
    _writes_hosted_calls = True

    def detect(self, span: Span) -> float:
        return 0.72 if "ai.operationId" in span.attributes and _operation(span) else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        operation = attributes[OPERATION] = _operation(span)
        is_version_4 = "ai.usage.promptTokens" in attributes
        if is_version_4 and attributes["ai.operationId"] == "ai.streamText":
            take(attributes, "ai.response.text")  # it is the text of all the steps together
        _RENAMED.rename(attributes)
        take(attributes, "ai.embedding", "ai.embeddings")
        rename_prefix(attributes, "ai.usage.", "gen_ai.usage.")
        rename_prefix(attributes, _METADATA, "")
        if operation == "invoke_agent":
            attributes.setdefault("gen_ai.input.messages", _prompt(take(attributes, "ai.prompt")))
        if operation in ("invoke_agent", "chat"):
            attributes.setdefault("gen_ai.output.messages", _take_reply(attributes, operation))
        super().translate(span)
        if span.provider:
            span.provider = span.provider.partition(".")[0]  # it names the API too: "openai.chat"
        if session := attributes.get("sessionId"):
            span.session_id = span.session_id or as_text(session)
        if span.kind == "llm" and span.usage:
            metadata = parse_json(attributes.get("ai.response.providerMetadata"))
            vercel.complete_usage(span.usage, metadata)
        elif span.finish_reason == "error":  # a stream's failure is a part of it, and not raised
            span.status = "error"
            span.error = span.error or "the model's reply ended in an error"


def _operation(span: Span) -> str | None:
    return _OPERATIONS.get(str(span.attributes["ai.operationId"]).rpartition(".")[2])


def _prompt(recorded: Any) -> Any:
    """Return the messages that the caller gave. The model calls record them again."""
    match parse_json(recorded):
        case {"prompt": str(text)}:
            return [{"role": "user", "content": text}]
        case {"messages": list(messages)} | {"prompt": list(messages)}:
            return messages
    return None


def _take_reply(attributes: Json, operation: str) -> Any:
    """Remove the parts of a reply, and return them as a message, or None if there is no reply."""
    text = take(attributes, *_TEXTS)
    thinking = take(attributes, "ai.response.reasoning")
    calls = parse_json(take(attributes, "ai.response.toolCalls", "ai.result.toolCalls")) or []
    if not isinstance(calls, list):
        return calls  # cut-off JSON, for which ``read_output`` gives a gap
    if (calls and operation != "chat") or (text is None and not calls):
        return None  # the loop's span repeats the calls of its last step
    return [{"role": "assistant", "content": text, "reasoning": thinking, "tool_calls": calls}]
