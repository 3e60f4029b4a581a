"""One span per real call, however many layers recorded it.

A framework, an instrumentor and the HTTP client may each record one call, inside one another or
side by side. One record is kept, and its empty fields are filled from the duplicates. Those stay
in the tree as ``custom`` spans, without their usage, which would otherwise be counted twice.
"""

from collections.abc import Hashable, Sequence

from heeler._assembly.tree import SpanTree
from heeler._schema.spans import STAND_IN, TOOL_KINDS, Message, Span, Usage
from heeler._schema.trace import read_arguments

_CALLS = ("llm", *TOOL_KINDS)
_MODEL_FIELDS = ("model", "provider", "finish_reason", "response_id")
_TOOL_FIELDS = ("input", "output", "call_id", "namespace", "approved")


def merge_duplicates(tree: SpanTree) -> None:
    nested = any(span.kind in _CALLS for span in tree.with_children)
    replaced = _merge_nested(tree) if nested else {}
    replaced |= _merge_side_by_side(tree)
    if replaced:
        _merge_hosted_steps(tree.spans, replaced)
        _clear_empty_answers(tree, replaced)


def _merge_nested(tree: SpanTree) -> dict[str, Span]:
    """Merge records that are inside one another. Return the span kept for each duplicate's id."""
    around = tree.nearest(lambda span: span.kind == "agent" or span.kind in _CALLS)
    inside: dict[str, list[Span]] = {}
    replaced: dict[str, Span] = {}
    for span in reversed(tree.top_down):
        kept = _merge_layers(span, inside[span.id]) if span.id in inside else [span]
        if kept[0] is not span:
            replaced[span.id] = kept[-1]
        if (outer := around.get(span.id)) and _records_same_call(outer, kept[0]):
            inside.setdefault(outer.id, []).extend(kept)
    return replaced


def _records_same_call(outer: Span, inner: Span) -> bool:
    """Say whether nested spans are one call. Model calls always are, but a tool may call tools."""
    if outer.kind not in TOOL_KINDS or inner.kind not in TOOL_KINDS:
        return outer.kind == inner.kind == "llm"
    if outer.name != inner.name:
        return False
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    first, _ = read_arguments(outer.input)
    second, _ = read_arguments(inner.input)
    if first is None or second is None:
        return True
    # The inner layer may have filled in defaults, and a framework may have converted the values.
    converted = outer.call_id is not None
    return all(key in second and (converted or second[key] == first[key]) for key in first)


def _merge_layers(outer: Span, inner: list[Span]) -> list[Span]:
    """Fold a wrapper and what it wraps together, and return the spans that remain calls."""
    if outer.kind == "llm":
        inner = _merge_overlapping_layers(inner)
        replied = [call for call in inner if call.status != "error"] or inner[-1:]
        if len(replied) == 1:
            _merge_model_call(replied[0], outer)
        elif all(call.usage for call in replied):
            outer.gaps.pop("usage", None)
        outer.kind = "custom"
        return inner
    if len(inner) > 1:  # each is an attempt
        for attempt in inner:
            attempt.call_id = attempt.call_id or outer.call_id
        outer.kind = "custom"
        return inner
    _merge_tool_call(outer, inner[0])
    return [outer]


def _merge_overlapping_layers(inner: list[Span]) -> list[Span]:
    """Merge the wrappers that were recorded beside their call, as a callback on a thread is.

    Retries follow one another, so a record during which another starts must be a wrapper.
    """
    kept = list(inner)
    for layer in inner:
        within = [call for call in kept if call is not layer and _is_layer_of(layer, call)]
        if within:
            _merge_layers(layer, within)
            kept = [call for call in kept if call is not layer]
    return kept


def _is_layer_of(layer: Span, call: Span) -> bool:
    if not (layer.started_at and layer.ended_at and call.started_at and call.ended_at):
        return False
    # With no response id at all, two calls that merely ran side by side look the same.
    ids = {layer.response_id, call.response_id} - {None}
    return (
        layer.started_at < call.started_at < layer.ended_at
        and (len(ids) == 1 or layer.status == call.status == "error")
        and _may_be_one_reply(layer, call)
    )


def _merge_side_by_side(tree: SpanTree) -> dict[str, Span]:
    """Merge records that overlap in time. Return the span kept for each duplicate's id."""
    replaced: dict[str, Span] = {}
    running: list[Span] = []
    instrumentors: dict[str, set[Hashable]] = {}
    for span in tree.spans:
        if span.kind not in _CALLS or not (span.started_at and span.ended_at):
            continue
        running = [call for call in running if call.ended_at and call.ended_at > span.started_at]
        for first in running:
            known = instrumentors.get(first.id) or {_instrumentor_of(first)}
            if _are_one_call(first, span, known, tree):
                instrumentors[first.id] = known | {_instrumentor_of(span)}
                if span.kind == "llm":
                    _merge_model_call(first, span)
                else:
                    _merge_tool_call(first, span)
                replaced[span.id] = first
                break
        else:
            running.append(span)
    return replaced


def _are_one_call(first: Span, second: Span, instrumentors: set[Hashable], tree: SpanTree) -> bool:
    """Tell two records of one call from two calls that ran at once.

    An id settles it. Without one, equal calls in parallel look like duplicates, except that one
    instrumentor wrote both. ``instrumentors`` wrote the records that ``first`` already stands for.
    """
    if first.kind == second.kind == "llm":
        if first.response_id and second.response_id:
            # Some servers give every response the same id, so the replies must agree as well.
            return first.response_id == second.response_id and _may_be_one_reply(first, second)
        is_alike = _is_same_reply(first, second)
    elif "llm" in (first.kind, second.kind) or first.name != second.name:
        return False
    else:
        arguments = [read_arguments(span.input) for span in (first, second) if span.input]
        is_alike = len(arguments) < 2 or arguments[0] == arguments[1]
        if first.call_id and second.call_id:
            return first.call_id == second.call_id and is_alike and _ran_together(first, second)
        is_alike = is_alike and len(arguments) == 2 and first.status == second.status
    return (
        is_alike
        and _ran_together(first, second)
        and _instrumentor_of(second) not in instrumentors
        and first not in tree.ancestors(second)
    )


def _ran_together(first: Span, second: Span) -> bool:
    """Say whether one span is within the other in time, or all but a tenth of it is."""
    if not (first.started_at and first.ended_at and second.started_at and second.ended_at):
        return False
    shared = min(first.ended_at, second.ended_at) - max(first.started_at, second.started_at)
    shorter = min(first.ended_at - first.started_at, second.ended_at - second.started_at)
    return shared >= 0.9 * shorter


def _instrumentor_of(span: Span) -> Hashable:
    """Tell instrumentors apart by which fields and attributes they record."""
    recorded = span.input_messages, span.output_messages, span.usage, span.response_id, span.call_id
    return span.kind, frozenset(span.attributes), *(value is None for value in recorded)


def _is_same_reply(first: Span, second: Span) -> bool:
    """Two records are of one reply if their usage is equal, or failing that, their text."""
    # One name may have the provider before it, or a date after it.
    models = sorted(span.model.rpartition("/")[2] for span in (first, second) if span.model)
    if models and not models[-1].startswith(models[0]):
        return False
    texts = {_reply_text(call.output_messages) for call in (first, second) if call.output_messages}
    if len(texts - {""}) > 1 or not _may_be_one_reply(first, second):
        return False
    if first.usage and second.usage:
        return True
    return bool(first.output_messages and second.output_messages) and len(texts) == 1


def _may_be_one_reply(first: Span, second: Span) -> bool:
    """Say whether two records agree on tokens and requested tools, where both have those."""
    tokens = {(c.usage.input_tokens, c.usage.output_tokens) for c in (first, second) if c.usage}
    if len(tokens) > 1:
        return False
    if first.output_messages is None or second.output_messages is None:
        return True
    # An instrumentor may leave out or rename the tools that the provider ran.
    return _tools_requested(first.output_messages) == _tools_requested(second.output_messages)


def _tools_requested(reply: list[Message]) -> list[str]:
    """Return the names of the tools that a reply leaves to its caller to run."""
    answered = {message.tool_call_id for message in reply if message.role == "tool"}
    return [c.name for message in reply for c in message.tool_calls if c.id not in answered]


def _reply_text(reply: list[Message] | None) -> str:
    return "".join(m.content or "" for m in reply or () if m.role == "assistant")


def _merge_hosted_steps(spans: list[Span], replaced: dict[str, Span]) -> None:
    """Keep one span of each step that the provider ran, where both records of a call hold it."""
    parent_ids: dict[tuple[str | None, ...], str | None] = {}
    for span in spans:
        if span.kind in ("retrieval", "mcp") and span.parent_id:
            call = replaced[span.parent_id].id if span.parent_id in replaced else span.parent_id
            key = call, span.kind, span.name, span.call_id
            if parent_ids.setdefault(key, span.parent_id) != span.parent_id:
                span.kind = "custom"


def _clear_empty_answers(tree: SpanTree, replaced: dict[str, Span]) -> None:
    """A framework that dropped a reply's words, such as a refusal, also returned no answer.

    Its empty answer is cleared, so that the fuller record of the reply is read in its place.
    """
    for duplicate in tree.spans:
        kept = replaced.get(duplicate.id)
        reply = duplicate.output_messages
        if kept is None or reply is None or _reply_text(reply):
            continue
        if _reply_text(kept.output_messages) and not _tools_requested(kept.output_messages or []):
            for span in (duplicate, *tree.ancestors(duplicate)):
                if span.output_messages is not None and not _reply_text(span.output_messages):
                    span.output_messages = None
                if span.output == "":
                    span.output = None


def _merge_tool_call(kept: Span, duplicate: Span) -> None:
    """Keep the outer result, which the model saw, and a failure that either record noticed."""
    if kept.status == "ok":
        kept.status = duplicate.status
        kept.error = duplicate.error
    _fill_empty_fields(kept, duplicate, _TOOL_FIELDS)
    duplicate.kind = "custom"
    duplicate.usage = None


def _merge_model_call(kept: Span, duplicate: Span) -> None:
    """Keep the fuller of each record's usage, prompt and reply."""
    _fill_empty_fields(kept, duplicate, _MODEL_FIELDS)
    kept.usage = _fuller_usage(kept.usage, duplicate.usage)
    # Only a framework knows which results were failures. The wire has no flag for that.
    prompt = kept.input_messages
    if prompt is None or _count_flags(duplicate.input_messages) > _count_flags(prompt):
        kept.input_messages = duplicate.input_messages
        kept.continues = duplicate.continues
    # The record with the fuller reply makes up for the gaps of the other record.
    if _rank_of_reply(duplicate.output_messages) > _rank_of_reply(kept.output_messages):
        if kept.output_messages is None:
            kept.gaps = {}
        kept.output_messages = duplicate.output_messages
    elif kept.output_messages is not None:
        duplicate.gaps = {gap: why for gap, why in duplicate.gaps.items() if gap == "usage"}
        # The duplicate has its own ids for hosted tools, so their results would be counted again.
        if duplicate.output_messages:
            duplicate.output_messages = [m for m in duplicate.output_messages if m.role != "tool"]
    if kept.usage:
        kept.gaps.pop("usage", None)
        duplicate.gaps.pop("usage", None)
    duplicate.kind = "custom"
    duplicate.usage = None


def _fill_empty_fields(kept: Span, duplicate: Span, fields: tuple[str, ...]) -> None:
    for name in fields:
        if getattr(kept, name) is None:
            setattr(kept, name, getattr(duplicate, name))
    if STAND_IN in duplicate.attributes:
        kept.attributes.setdefault(STAND_IN, duplicate.attributes[STAND_IN])


def _count_flags(prompt: Sequence[Message] | None) -> int:
    """Count the results that say how their call ended. A denial says more than an error."""
    return sum(2 if m.status == "denied" else 1 for m in prompt or () if m.status)


def _rank_of_reply(reply: list[Message] | None) -> tuple[int, ...]:
    """Rank records of one reply. Only a framework shows a call that the model wrote as text."""
    if reply is None:
        return (-1,)
    calls = sum(len(message.tool_calls) for message in reply)
    results = sum(message.role == "tool" for message in reply)
    return calls, results, bool(_reply_text(reply))


def _fuller_usage(kept: Usage | None, duplicate: Usage | None) -> Usage | None:
    if kept is None or duplicate is None:
        return kept or duplicate
    if (duplicate.total_tokens or 0) > (kept.total_tokens or 0) and kept.output_tokens is None:
        kept, duplicate = duplicate, kept
    for name in ("cost_usd", "billed", "price_context"):
        if getattr(kept, name) is None:
            setattr(kept, name, getattr(duplicate, name))
    return kept
