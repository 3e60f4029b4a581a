"""One span per real call, however many layers recorded it.

The spare records stay in the tree, as ``custom`` spans.
"""

from heeler._assembly.tree import SpanTree
from heeler._schema.spans import TOOL_KINDS, Span
from heeler._schema.trace import read_arguments

_CALLS = ("llm", *TOOL_KINDS)
_MODEL_FIELDS = ("model", "provider", "usage", "finish_reason", "response_id", "output_messages")
_TOOL_FIELDS = ("input", "output", "call_id", "approved")


def merge_duplicates(tree: SpanTree) -> None:
    nested = any(span.kind in _CALLS for span in tree.holders)
    replaced = _merge_nested(tree) if nested else {}
    replaced |= _merge_same_response([span for span in tree.spans if span.kind == "llm"])
    if replaced:
        _merge_hosted_steps(tree.spans, replaced)


def _merge_nested(tree: SpanTree) -> dict[str, Span]:
    """Return the span that stands for each wrapper."""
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
    if outer.kind not in TOOL_KINDS or inner.kind not in TOOL_KINDS:
        return outer.kind == inner.kind == "llm"
    if outer.name != inner.name:
        return False
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    first, second = read_arguments(outer.input)[0], read_arguments(inner.input)[0]
    if first is None or second is None:
        return True
    # The inner layer may have filled in defaults, and a framework may have converted the values.
    converted = outer.call_id is not None
    return all(key in second and (converted or second[key] == first[key]) for key in first)


def _merge_layers(outer: Span, inner: list[Span]) -> list[Span]:
    """Fold a wrapper and what it wraps together, and return the spans that remain calls."""
    if outer.kind == "llm":
        inner = _without_echoes(inner)
        replied = [call for call in inner if call.status != "error"] or inner[-1:]
        if len(replied) == 1:
            _absorb(replied[0], outer, _MODEL_FIELDS)
        outer.kind = "custom"
        return inner
    if len(inner) > 1:  # each is an attempt
        for attempt in inner:
            attempt.call_id = attempt.call_id or outer.call_id
        outer.kind = "custom"
        return inner
    # The outer result is the one that the model saw, but either layer may have noticed a failure.
    if outer.status == "ok":
        outer.status, outer.error = inner[0].status, inner[0].error
    _absorb(outer, inner[0], _TOOL_FIELDS)
    return [outer]


def _without_echoes(inner: list[Span]) -> list[Span]:
    """A callback that runs on a thread records a layer beside the call, not around it.

    Attempts follow one another, so a record during which another starts is such a layer.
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


def _merge_same_response(calls: list[Span]) -> dict[str, Span]:
    """Return the span that stands for each spare one."""
    latest: dict[str, Span] = {}
    replaced = {}
    for call in calls:
        if call.response_id is None:
            continue
        # Some servers give every response the same id, so the times must overlap as well.
        first = latest.get(call.response_id)
        if first and _overlap(first, call) and _may_be_one_reply(first, call):
            _absorb(first, call, _MODEL_FIELDS)
            replaced[call.id] = first
        else:
            latest[call.response_id] = call
    return replaced


def _merge_hosted_steps(spans: list[Span], replaced: dict[str, Span]) -> None:
    """Both records of a model call may hold what the provider ran for it."""
    holders: dict[tuple[str | None, ...], str | None] = {}
    for span in spans:
        if span.kind in ("retrieval", "mcp") and span.parent_id:
            call = replaced[span.parent_id].id if span.parent_id in replaced else span.parent_id
            key = call, span.kind, span.name, span.call_id
            if holders.setdefault(key, span.parent_id) != span.parent_id:
                span.kind = "custom"


def _overlap(first: Span, second: Span) -> bool:
    return bool(first.ended_at and second.started_at and second.started_at < first.ended_at)


def _may_be_one_reply(first: Span, second: Span) -> bool:
    tokens = {(c.usage.input_tokens, c.usage.output_tokens) for c in (first, second) if c.usage}
    asked = {
        tuple(request.name for message in call.output_messages for request in message.tool_calls)
        for call in (first, second)
        if call.output_messages is not None
    }
    return len(tokens) < 2 and len(asked) < 2


def _asks(call: Span) -> bool:
    return any(message.tool_calls for message in call.output_messages or ())


def _absorb(kept: Span, spare: Span, fields: tuple[str, ...]) -> None:
    if kept.kind == "llm" and kept.output_messages is not None:
        # What the spare record lacks, this one has, unless that is usage.
        spare.gaps = {g: why for g, why in spare.gaps.items() if g == "usage" and not kept.usage}
    for name in fields:
        if getattr(kept, name) is None:
            setattr(kept, name, getattr(spare, name))
    # Only a framework knows which results were failures. The wire has no flag for that.
    if kept.input_messages is None or any(m.status for m in spare.input_messages or ()):
        kept.input_messages, kept.continues = spare.input_messages, spare.continues
    if _asks(spare) and not _asks(kept):  # nor does it show a call that the model wrote as text
        kept.output_messages = spare.output_messages
    if kept.usage and spare.usage and kept.usage.cost_usd is None:
        kept.usage.cost_usd = spare.usage.cost_usd
    spare.kind, spare.usage = "custom", None
