"""The converters for logs, and how the provider of a log is told from its first records.

They all read alike, so a wrong guess affects only the name of the format. But a converter that
knows a record's own format, such as LangChain's, must always report more confidence than these.
"""

from collections.abc import Iterator
from typing import Any

from heeler import HeelerError
from heeler.plugin import Run, Sample, Source
from heeler_logs._chains import read_runs
from heeler_logs._files import piece_in
from heeler_logs._records import Logged
from heeler_logs._services import bedrock_model, read_record, records_in
from heeler_logs._streams import Streams
from heeler_payloads import (
    anthropic,
    bedrock,
    gemini,
    openai_chat,
    read_messages,
    stream_provider_of,
)
from heeler_payloads.values import Json, first, in_snake_case, label, mapping, objects

# The confidences that the converters report.
_CLEAR_LOG = 0.5
_DOUBTFUL_LOG = 0.1
_KNOWN_PROVIDER = 0.7
_SPAN_EXPORT_KEYS = ("run_type", "observations", "spans", "span_data")
_FIRST_INNER_RECORDS = 8
# Gateways put one provider's parts into another's messages, so the first that matches wins.
_PROVIDERS = {"openai": openai_chat, "bedrock": bedrock, "anthropic": anthropic, "gemini": gemini}
_BEDROCK_KEYS = {"inferenceConfig", "schemaType", "recordId"}
_ANTHROPIC_KEYS = {"tool_use_id", "cache_control"}
_ANTHROPIC_TYPES = ("tool_use", "thinking", "search_result")


class OpenAIConverter:
    """Chat Completions, Responses and plain messages: transcripts, requests, streams, batches."""

    def detect(self, sample: Sample) -> float:
        return next(map(_confidence, _sampled(sample.values)), 0.0)

    def read(self, source: Source) -> Iterator[Run]:
        return read_runs(source.files)


class GeminiConverter:
    """Gemini: contents, chat histories, requests, responses, streams and batches."""

    def detect(self, sample: Sample) -> float:
        return _KNOWN_PROVIDER if provider_of(sample) == "gemini" else 0.0

    def read(self, source: Source) -> Iterator[Run]:
        return read_runs(source.files)


class BedrockConverter:
    """Amazon Bedrock: Converse's messages, requests and streams; invocation logs; batches."""

    def detect(self, sample: Sample) -> float:
        return _KNOWN_PROVIDER if provider_of(sample) == "bedrock" else 0.0

    def read(self, source: Source) -> Iterator[Run]:
        return read_runs(source.files, "aws.bedrock")


def provider_of(sample: Sample) -> str | None:
    """Name the provider of a log, if the log has something that no other provider writes."""
    records = [logged for logged in _sampled(sample.values) if logged]
    # Bedrock serves other providers' models, each in its own form.
    if any(bedrock_model(r.fields) or _BEDROCK_KEYS & r.fields.keys() for r in records):
        return "bedrock"
    signs = {sign for logged in records for sign in _providers_in(logged)}
    return next((name for name in _PROVIDERS if name in signs), None)


def is_span_export(record: Any) -> bool:
    """Recognise a tracer's span. It often holds a conversation, but is only one step of a run."""
    fields = mapping(record)
    return (
        not fields.keys().isdisjoint(_SPAN_EXPORT_KEYS)
        or ("attributes" in fields and "messages" not in fields)
        or isinstance(first(fields.get("data"), "spans"), list)
    )


def _sampled(records: list[Any]) -> Iterator[Logged | None]:
    """Yield what each record holds, if anything, and None for a record that cannot be read."""
    if any(map(is_span_export, records)):
        return
    for record in records:
        try:
            if piece := piece_in(record, Streams()):
                yield Logged(replies=[piece])
            elif logged := read_record(record):
                yield logged
            else:
                yield from _sampled(records_in(record)[:_FIRST_INNER_RECORDS])
        except (HeelerError, ValueError, TypeError, LookupError, AttributeError):
            yield None


def _confidence(logged: Logged | None) -> float:
    is_clear = logged and not logged.unread and not read_messages(logged.messages).gaps
    return _CLEAR_LOG if is_clear else _DOUBTFUL_LOG


def _providers_in(logged: Logged) -> Iterator[str]:
    """Yield a provider's name for each thing in a record that only that provider writes."""
    if _is_anthropic_request(logged.fields):
        yield "anthropic"
    for entry in objects([*logged.messages, *logged.replies]):
        for name, module in _PROVIDERS.items():
            if stream_provider_of(entry) is module or (name != "gemini" and module.reply_in(entry)):
                yield name
        if first(entry, "tool_calls", "tool_call_id"):
            yield "openai"
        if any("type" not in part for part in objects(entry.get("parts"))):
            yield "gemini"
        yield from filter(None, map(_provider_of_block, objects(entry.get("content"))))


def _is_anthropic_request(fields: Json) -> bool:
    is_batched = "custom_id" in fields and not fields.keys().isdisjoint(("params", "result"))
    return (
        is_batched
        or "anthropic_version" in fields
        or {"system", "max_tokens"} <= fields.keys()
        or any("input_schema" in tool for tool in objects(fields.get("tools")))
    )


def _provider_of_block(block: Json) -> str | None:
    """Name the provider of a content block, if only one writes such blocks."""
    kind = label(block, "type")
    if kind is None:
        return "bedrock" if in_snake_case(block).keys() & {"text", *bedrock.KEYED_PARTS} else None
    has_source = isinstance(block.get("source"), dict) or bool(block.get("citations"))
    is_own = kind.endswith(_ANTHROPIC_TYPES) or not _ANTHROPIC_KEYS.isdisjoint(block)
    return "anthropic" if is_own or has_source else None
