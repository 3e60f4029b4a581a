"""The records that a provider's service writes: the files of a batch, and Bedrock's own logs.

Each wraps an ordinary request and response, under keys of its own. They are put under ``request``
and ``response``, where any user's log might have them, and a batch's id under ``custom_id``.
"""

import re
from typing import Any

from heeler.plugin import parse_json
from heeler_logs._records import Logged, failure_in, find_logged, inner_records, scalars_of
from heeler_payloads.values import Json, first, in_snake_case, label, mapping, objects, time_of

_GEMINI_BATCH_KEYS = {"key", "request", "response", "error", "status"}
_UNPROCESSED = ("canceled", "expired")
# An ARN, or an id that begins with a region or a maker, as "us.anthropic.claude-..." does. The ARN
# of a prompt router names no model.
_BEDROCK_MODEL = re.compile(r"arn:aws(?!.*prompt-router)|[a-z]+(?:\d+|-gov)?\.[a-z]")
_NOT_CHAT_MODELS = ("embed", "rerank", "image", "canvas", "reel", "stability.")
# The keys of the models on Bedrock that take text and return text.
_PROMPT_KEYS = ("prompt", "inputText", "message")
_TEXT_KEYS = ("generation", "completion", "outputText", "text")
_FINISH_KEYS = ("stop_reason", "completionReason", "finish_reason")
_TOKEN_COUNTS = {
    "inputTokenCount": "inputTokens",
    "outputTokenCount": "outputTokens",
    "cacheReadInputTokenCount": "cacheReadInputTokens",
    "cacheWriteInputTokenCount": "cacheWriteInputTokens",
}
_NO_BODY = (
    "Bedrock's log lacks a request or its reply, which it does for those over 100 KB; put the file "
    "that inputBodyS3Path or outputBodyS3Path names in their place, and switch text logging on"
)


def read_record(record: Any) -> Logged | None:
    """Return what any record says, whether a service or a user wrote it."""
    if invocation := _invocation_in(record):
        return _read_invocation(invocation)
    if (row := _batch_row(mapping(record))) is None:
        return find_logged(record)
    logged = find_logged(row) or Logged(fields=row, error=failure_in(row))
    logged.is_request = logged.is_batched = True
    return logged if logged.messages or logged.replies or logged.error else None


def records_in(record: Any) -> list[Any]:
    """Return the records inside another. One of Gemini's batch jobs may hold its own results."""
    results = in_snake_case(first(record, "dest")).get("inlined_responses")
    rows = [
        {"key": label(row.get("metadata"), "key")} | {k: row.get(k) for k in ("response", "error")}
        for row in objects(results)
    ]
    return rows or inner_records(record)


def bedrock_model(fields: Json) -> str | None:
    """Return the id by which Bedrock knows, and prices, the model that a record names."""
    model = label(fields, "modelId") or ""
    return model.rpartition("/")[2] if _BEDROCK_MODEL.match(model) else None


def holds_no_chat(record: Any) -> bool:
    """Recognise an entry of Bedrock's log that is about embeddings or pictures."""
    model = bedrock_model(_invocation_in(record) or {}) or ""
    return any(word in model for word in _NOT_CHAT_MODELS)


def _invocation_in(record: Any) -> Json | None:
    """Return an entry of Bedrock's invocation log. CloudWatch has it as the text of a message."""
    for entry in (record, parse_json(first(record, "message", "@message"))):
        is_named = label(entry, "schemaType") == "ModelInvocationLog"
        if is_named or "inputBodyJson" in mapping(first(entry, "input")):
            return dict(entry)
    return None


def _batch_row(record: Json) -> Json | None:
    """Return a line of a batch's input or output in the usual form, and None for other records.

    A user's own log may have a ``custom_id`` or a ``key``, and is not billed as a batch is.
    """
    if "custom_id" in record:  # OpenAI and Anthropic
        outcome = label(record.get("result"), "type")
        if outcome in _UNPROCESSED:
            return record | {"error": f"the batch's request was not processed: {outcome}"}
        if outcome == "errored":
            return record | {"error": record["result"].get("error") or outcome}
        is_output = outcome == "succeeded" or "body" in mapping(record.get("response"))
        is_failure = record.get("error") and not record.get("response")
        return record if is_output or is_failure or "url" in record or "params" in record else None
    if "modelInput" in record:  # Bedrock
        row = {key: value for key, value in record.items() if not key.startswith("model")}
        bodies = _bodies(record["modelInput"], record.get("modelOutput"))
        return row | bodies | {"custom_id": record.get("recordId")}
    is_vertex = "processed_time" in record and "request" in record
    if is_vertex or ("key" in record and record.keys() <= _GEMINI_BATCH_KEYS):
        # The status is an error, and is empty for a request that succeeded.
        error = record.get("error") or (None if record.get("response") else record.get("status"))
        return record | {"custom_id": record.get("key"), "error": parse_json(error)}
    return None


def _read_invocation(entry: Json) -> Logged:
    sent = mapping(entry.get("input"))
    returned = mapping(entry.get("output"))
    counts = sent | returned
    record = scalars_of(entry) | _bodies(sent.get("inputBodyJson"), returned.get("outputBodyJson"))
    record |= {
        "metadata": entry.get("requestMetadata"),
        "error": entry.get("errorCode"),
        "usage": {ours: counts[key] for key, ours in _TOKEN_COUNTS.items() if key in counts},
    }
    logged = find_logged(record) or Logged(fields=record, error=record["error"])
    logged.is_request = True
    if not (logged.replies or logged.error):
        logged.replies = [{}]  # a reply that is lost, or in a form that is not known
    if not logged.error and not (logged.messages and record["response"]):
        logged.unread = _NO_BODY
    logged.time = time_of(label(entry, "timestamp"))
    return logged


def _bodies(request: Any, response: Any) -> Json:
    """Put the bodies of InvokeModel, which are each model's own, in a form that is known.

    A model that takes and returns only text is read here. One with tools of its own is left as it
    is, and gives a gap.
    """
    request = parse_json(request)
    response = parse_json(response)
    prompt = label(request, *_PROMPT_KEYS)
    if prompt is None or first(request, "tools", "tool_results"):
        return {"request": request, "response": response}
    chunks = [response] if isinstance(response, dict) else objects(response)
    pieces = [_first_candidate(chunk) for chunk in chunks]
    if any(first(piece, *_TEXT_KEYS) is not None for piece in pieces):
        words = "".join(label(piece, *_TEXT_KEYS) or "" for piece in pieces)
        ending = label(pieces[-1], *_FINISH_KEYS)
        response = {"role": "assistant", "content": words, "finish_reason": ending}
    return {"request": {"messages": [{"role": "user", "content": prompt}]}, "response": response}


def _first_candidate(chunk: Json) -> Json:
    candidates = objects(first(chunk, "results", "outputs", "generations"))
    return candidates[0] if candidates else chunk
