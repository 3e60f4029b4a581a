"""What an incident's tools and retrievers gave, as a cassette that can give it again.

Nothing is made up. A call whose result the trace lacks is kept without one, so that a run which
makes it is stopped and told why. A call that never ran, such as a denied one, is left out.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from heeler._assembly.tree import SpanTree
from heeler._json import as_text
from heeler._language.actions import action_named
from heeler._language.words import name_words
from heeler._schema.spans import TOOL_KINDS, Span
from heeler._schema.trace import AgentTrace, Document, ToolCall
from heeler_toolkit._cassettes.calls import ANY_RETRIEVER
from heeler_toolkit._cassettes.errors import RecordedError, error_from_text
from heeler_toolkit._cassettes.file import Contents, Entry
from heeler_toolkit._cassettes.steps import steps_inside
from heeler_toolkit._cassettes.volatile import Clock
from heeler_toolkit._pinning.incident import was_refused

_NOT_RECORDED = "the trace that was pinned does not have it; give the case a mock for that call"
_NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)  # so no date in a call is taken for the current one
# As Python prints an exception: "TimeoutError: no reply", or "TimeoutError('no reply')".
_PRINTED_ERROR = re.compile(
    r"(?s)(?:[a-z_][\w.]*\.)?(?P<name>[A-Z]\w*(?:Error|Exception|Timeout|Retry))"
    r"""(?:: ?(?P<message>.*)|\((?P<quote>['"])(?P<quoted>.*?)(?P=quote)\).*|\Z)"""
)
# A tool raises the first, and Pydantic AI records the second, in which it wraps that.
_PYDANTIC_AI_RETRIES = ("ModelRetry", "ToolRetryError")
_NAMES_OF_PROSE = frozenset(
    {"query", "q", "question", "keywords", "body", "subject", "message", "reason", "summary"}
)
_NAMES_OF_CODE = frozenset({"sql", "code", "command", "cmd", "script", "expression", "address"})
_FEWEST_WORDS_OF_PROSE = 6


def cassette_of(trace: AgentTrace, good: AgentTrace | None = None) -> Contents:
    """Return the cassette of a run. A ``good`` run adds the tool calls that this one never made."""
    contents = Contents(clock=_clock_of(trace), from_trace=True, calls=_entries_of(trace))
    if good is not None:
        made = [_must_agree(entry) for entry in contents.all_calls()]
        contents.calls += [entry for entry in _entries_of(good) if _must_agree(entry) not in made]
    return contents


def arguments_to_match(contents: Contents) -> dict[str, list[str]]:
    """Return a case's ``match``: the other arguments of each tool that takes the model's prose.

    A live model words a query or a message anew each time. A tool that ran a sub-agent is not
    listed, since that would have its old answer replayed, and the sub-agent left untested.
    """
    names: dict[str, dict[str, None]] = {}
    prose: dict[str, set[str]] = {}
    for entry in contents.all_calls():
        if entry.retriever:
            names[ANY_RETRIEVER] = {}
            prose[ANY_RETRIEVER] = {"query"}
        elif not runs_a_model(entry):
            names.setdefault(entry.name, {}).update(dict.fromkeys(entry.arguments or ()))
            prose.setdefault(entry.name, set()).update(_prose_in(entry))
    return {
        tool: [name for name in names[tool] if name not in free]
        for tool, free in prose.items()
        if free
    }


def runs_a_model(entry: Entry) -> bool:
    return any(step["kind"] in ("llm", "agent") for step in entry.steps)


def _prose_in(entry: Entry) -> Iterator[str]:
    """Yield the arguments that a model wrote in its own words. Code must agree to the letter."""
    action = action_named(entry.name)
    if action.purpose == "command" or _NAMES_OF_CODE.intersection(name_words(entry.name)):
        return
    for name, value in (entry.arguments or {}).items():
        words = set(name_words(name))
        if isinstance(value, str) and words.isdisjoint(_NAMES_OF_CODE):
            is_named_so = words <= _NAMES_OF_PROSE | {"search"} and not _looks_like_code(value)
            is_long = len(value.split()) >= _FEWEST_WORDS_OF_PROSE and not _looks_like_code(value)
            if is_named_so or is_long:
                yield name


def _looks_like_code(text: str) -> bool:
    return bool(re.search(r"[={}]|^\s*(?:SELECT|INSERT|UPDATE|DELETE|WITH) ", text))


def _must_agree(entry: Entry) -> tuple[str | None, dict[str, Any]]:
    free = {"query"} if entry.retriever else set(_prose_in(entry))
    return entry.tool, {k: v for k, v in (entry.arguments or {}).items() if k not in free}


def _clock_of(trace: AgentTrace) -> Clock:
    ends = [span.ended_at for span in trace.spans if span.ended_at]
    started = trace.started_at or _NO_TIME
    ended = max([started, *ends], key=datetime.timestamp) if trace.started_at else _NO_TIME
    started = started.astimezone(UTC).replace(microsecond=0)
    return Clock(started, started, ended.astimezone(UTC).replace(microsecond=0))


def _entries_of(trace: AgentTrace) -> list[Entry]:
    """Return the calls in order, with those that a tool made inside that tool's entry."""
    tree = SpanTree(trace.spans)
    spans = {span.id: span for span in tree.spans}
    made: list[tuple[Entry, Span | None]] = []
    """Each entry, with its own span or else that of the model call which asked for it."""
    by_own_span: dict[str, Entry] = {}
    for call in (*trace.history, *trace.tool_calls):
        span = spans.get(call.span_id or "")
        own_span = span if span and span.kind in TOOL_KINDS else None
        if entry := _tool_entry(call, own_span):
            made.append((entry, span))
            if own_span:
                entry.steps = steps_inside(own_span, tree.top_down)
                by_own_span[own_span.id] = entry
    made += _retrievals(trace, tree)
    places = {span.id: place for place, span in enumerate(tree.spans)}
    made.sort(key=lambda pair: places[pair[1].id] if pair[1] else -1)

    around = tree.nearest(lambda span: span.id in by_own_span)
    entries: list[Entry] = []
    for entry, span in made:
        outer = around.get(span.id) if span else None
        (by_own_span[outer.id].calls if outer else entries).append(entry)
    return entries


def _tool_entry(call: ToolCall, span: Span | None) -> Entry | None:
    if call.status in ("denied", "pending") or call.arguments is None or was_refused(call):
        return None
    entry = Entry(tool=call.name, arguments=call.arguments)
    has_raised = span is not None and span.status == "error"
    if has_raised and (error := _named_error(call)):
        entry.raises = error
    elif call.status == "error" and call.output is None:
        entry.raises = error_from_text(call.error or "the tool failed")
    elif call.status == "error":
        entry.returns = _as_a_failure(call)
    elif call.output is None or call.status == "requested" or (span and "results" in span.gaps):
        entry.unstorable = _NOT_RECORDED
    else:
        is_data = span is not None and isinstance(span.output, dict | list)
        entry.returns = span.output if span and is_data else call.output
    return entry


def _named_error(call: ToolCall) -> RecordedError | None:
    """Return the exception that a tool raised, if the trace names its class."""
    printed = _PRINTED_ERROR.match(call.error or "")
    if printed is None:
        return None
    message = printed["message"] or printed["quoted"] or as_text(call.output or "")
    if printed["name"] in _PYDANTIC_AI_RETRIES:
        return RecordedError("ModelRetry", message, attributes={"message": message})
    return RecordedError(printed["name"], message)


def _as_a_failure(call: ToolCall) -> Any:
    """Return what the model was told of a failure, in a form that checks know to be one.

    To raise an error of a guessed class could crash an agent that handles the real one.
    """
    says_so = ToolCall(call.name, call.arguments, call.output).status == "error"
    return call.output if says_so else {"success": False, "error": call.output}


def _retrievals(trace: AgentTrace, tree: SpanTree) -> Iterator[tuple[Entry, Span | None]]:
    """Yield the outermost retrievals. Documents that no span accounts for count as one."""
    inside_another = tree.nearest(lambda span: span.kind == "retrieval")
    for span in tree.spans:
        if span.kind == "retrieval" and span.id not in inside_another:
            yield _retrieval(span, trace.documents), span
    if not any(span.kind in ("retrieval", "vector_db") for span in tree.spans):
        found = [*map(_as_data, trace.documents)] or trace.retrieved_context
        if found and "results" not in trace.gaps:
            yield Entry(retriever=ANY_RETRIEVER, arguments={}, returns=found), None


def _retrieval(span: Span, documents: Sequence[Document]) -> Entry:
    query = span.attributes.get("query")
    entry = Entry(retriever=span.name, arguments={} if query is None else {"query": query})
    found = [document for document in documents if document.span_id == span.id]
    if span.status == "error":
        entry.raises = error_from_text(span.error or "the retriever failed")
    elif span.attributes.get("documents") is None or any(d.content is None for d in found):
        entry.unstorable = _NOT_RECORDED
    else:
        entry.returns = list(map(_as_data, found))
    return entry


def _as_data(document: Document) -> dict[str, Any]:
    fields = {"id": document.id, "metadata": document.metadata, "score": document.score}
    return {"content": document.content} | {k: v for k, v in fields.items() if v not in (None, {})}
