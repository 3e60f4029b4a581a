"""The spans of a saved conversation: a root, and one model call under it for each reply."""

from itertools import pairwise
from typing import Any

from heeler import HeelerError
from heeler.plugin import PENDING, Message, Run, Span, as_text
from heeler_langchain import _endings
from heeler_langchain._conventions import ANSWER_KEYS, QUESTION_KEYS
from heeler_langchain._documents import retrieval_of
from heeler_langchain._executor import STOPPED
from heeler_langchain._fields import Json, fields_of, listed, mapping
from heeler_langchain._saved import Saved
from heeler_langchain._serialised import read_messages, read_reply, unread

_DOCUMENT_KEYS = ("documents", "docs", "context", "source_documents", "retrieved_docs")
_SUMMARY = "Here is a summary of the conversation to date"  # from SummarizationMiddleware
_TASK_FIELDS = ("id", "name", "path", "error", "interrupts")


def run_of(saved: Saved, fallback_id: str) -> Run:
    if not saved.messages:
        raise HeelerError("it has no messages")
    root = Span(id="run", kind="agent", name="conversation", continues=True)
    run = Run(id=saved.run_id or fallback_id, spans=[root], session_id=saved.session_id)
    run.metadata = saved.metadata
    messages, trailing = _add_replies(run, saved)
    if why := saved.unread or unread(saved.messages):
        run.gaps["steps"] = why
    elif any((message.content or "").startswith(_SUMMARY) for message in messages):
        run.gaps["steps"] = "a summary has replaced some of the messages; trace the run instead"
    elif _hides_an_agent(messages):
        run.gaps["steps"] = (
            "a supervisor may have kept only an agent's last message; trace the run, or use "
            "output_mode='full_history'"
        )
    state = saved.state
    for key in _DOCUMENT_KEYS:
        run.spans += retrieval_of(state.get(key), key, key, root)
    if not any(message.role == "user" for message in messages):
        root.input = next((state[k] for k in QUESTION_KEYS if isinstance(state.get(k), str)), None)
    _read_status(root, state, messages)
    if root.status == "ok":
        _read_answer(root, state, messages)
    if not any(span.kind == "llm" for span in run.spans):
        root.input_messages = trailing
    elif trailing:
        # Assembly reads the answer from these messages, once there are any.
        answer = [] if root.output is None else [Message("assistant", as_text(root.output))]
        root.output_messages = [*trailing, *answer]
    return run


def _add_replies(run: Run, saved: Saved) -> tuple[list[Message], list[Message]]:
    """Return all the messages, and those after the last reply."""
    root, messages, heard = run.spans[0], list[Message](), 0
    for position, raw in enumerate(saved.messages):
        fields = fields_of(raw) or {}
        if position < saved.earlier or fields.get("role") != "assistant":
            messages += read_messages([raw])
            if position >= saved.earlier:
                name = str(fields.get("name") or "artifact")
                run.spans += retrieval_of(fields.get("artifact"), f"found-{position}", name, root)
            continue
        call = Span(id=f"call-{position}", parent_id=root.id, kind="llm", name="chat")
        call.input_messages, call.continues = messages[heard:] or None, heard > 0
        read_reply(call, raw)
        if _endings.failure_in(call.output_messages or []):
            call.status, call.error = "error", _endings.failure_in(call.output_messages or [])
            call.output_messages, call.gaps = None, {}
        run.spans.append(call)
        messages += call.output_messages or ()
        heard = len(messages)
    return messages, messages[heard:]


def _hides_an_agent(messages: list[Message]) -> bool:
    """Recognise a handoff by langgraph-supervisor that comes back with no step in between."""
    names = [call.name for message in messages for call in message.tool_calls]
    return any(
        there.startswith("transfer_to_") and back.startswith("transfer_back_to_")
        for there, back in pairwise(names)
    )


def _read_status(root: Span, state: Json, messages: list[Message]) -> None:
    """Read a result's ``__interrupt__``, a snapshot's tasks, or the server's word on a thread."""
    tasks = list(map(_task, listed(state.get("tasks"))))
    error = next(filter(None, (place.get("error") for place in (*tasks, state))), None)
    waits = any(
        place.get(key) for place in (*tasks, state) for key in ("__interrupt__", "interrupts")
    )
    # A graph that is stopped with a node still to run is at a breakpoint.
    stopped = "values" in state and listed(state.get("next"))
    if error or state.get("status") == "error":
        root.status, root.error = "error", as_text(error) if error else None
    elif waits or stopped or state.get("status") == "interrupted":
        root.status = "paused"
        _endings.note_calls(root, PENDING, _endings.unanswered(messages))
    elif state.get("status") == "busy" or str(state.get("output"))[:50].startswith(STOPPED):
        root.status = "incomplete"


def _task(task: Any) -> Json:
    return dict(zip(_TASK_FIELDS, task, strict=False)) if isinstance(task, list) else mapping(task)


def _read_answer(root: Span, state: Json, messages: list[Message]) -> None:
    """A state's own field for the answer may be stale, so a last reply in words outranks it."""
    _endings.read_structured_response(root, state, messages)
    last = messages[-1] if messages else None
    if root.output is None and last and (last.role != "assistant" or last.tool_calls):
        answers = (state.get(key) for key in ANSWER_KEYS)
        root.output = next((a for a in answers if isinstance(a, str) and a and '{"' not in a), None)
