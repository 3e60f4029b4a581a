"""The spans of a saved conversation: a root, and one model call under it for each reply.

Messages are not always the whole run. Summaries, supervisors and sub-agents leave steps out, and
`_missing_steps` turns each sign of that into a gap.
"""

from itertools import groupby, pairwise
from typing import Any

from heeler import HeelerError
from heeler.plugin import ANSWER_KEYS, PENDING, Message, Run, Span, as_text, parse_json
from heeler_langchain._saved import SavedRun
from heeler_payloads import QUESTION_KEYS, Reply, Transcript, is_by_model, langgraph
from heeler_payloads.langchain import NO_USAGE, fields_of, is_own_message, reply_of
from heeler_payloads.values import Json, listed, mapping

_DOCUMENT_KEYS = ("documents", "docs", "context", "source_documents", "retrieved_docs")
_SUMMARY = "Here is a summary of the conversation to date"  # from SummarizationMiddleware
_TASK_FIELDS = ("id", "name", "path", "error", "interrupts", "state")
_HANDS_BACK = "transfer_back_to_"  # langgraph-supervisor writes this call itself
_PRINTED = "a message was saved as it prints, and not as JSON; use langchain_core.load.dumpd"


def run_of(saved: SavedRun, fallback_id: str) -> Run:
    if not saved.messages:
        raise HeelerError("it has no messages")
    root = Span(id="run", kind="agent", name="conversation", continues=True)
    run = Run(id=saved.run_id or fallback_id, spans=[root], session_id=saved.session_id)
    run.metadata = saved.metadata
    transcript = Transcript(run)
    _add_messages(transcript, saved)
    transcript.close()
    messages = transcript.reading.messages
    state = saved.state
    if why := saved.unread or _missing_steps(saved, messages):
        run.gaps["steps"] = why
    for key in _DOCUMENT_KEYS:
        run.spans += langgraph.retrieval_of(state.get(key), key, key, root)
    if not any(message.role == "user" for message in messages):
        root.input = next((state[k] for k in QUESTION_KEYS if isinstance(state.get(k), str)), None)
    _read_status(root, state, messages)
    if root.status == "ok":
        _read_answer(root, state, messages)
    if root.output_messages and root.output is not None:
        # Assembly reads the answer from these messages, once there are any.
        root.output_messages.append(Message("assistant", as_text(root.output)))
    return run


def _add_messages(transcript: Transcript, saved: SavedRun) -> None:
    transcript.read_into_prompt(*saved.messages[: saved.earlier])
    for position, raw in enumerate(saved.messages[saved.earlier :], saved.earlier):
        fields = fields_of(raw) or {}
        if not is_by_model(raw):
            transcript.read_into_prompt(raw)
            name = str(fields.get("name") or "artifact")
            transcript.run.spans += langgraph.retrieval_of(
                fields.get("artifact"), f"found-{position}", name, transcript.parent
            )
            continue
        if not all(isinstance(asked, dict) for asked in listed(fields.get("tool_calls"))):
            raise HeelerError("a tool call is not an object")
        call = transcript.reply(reply_of(fields) if is_own_message(raw) else Reply([raw]))
        if failure := langgraph.failure_in(call.output_messages or []):
            call.status = "error"
            call.error = failure
            call.output_messages = None
            transcript.reading.messages.pop()
        elif call.usage is None:
            call.gaps.setdefault("usage", NO_USAGE)


def _missing_steps(saved: SavedRun, messages: list[Message]) -> str | None:
    """Say why the run may have done more than its messages show, if it may."""
    if any(isinstance(raw, str) and fields_of(raw) is None for raw in saved.messages):
        return _PRINTED
    if any((message.content or "").startswith(_SUMMARY) for message in messages):
        return "a summary has replaced some of the messages; trace the run instead"
    if _has_hidden_handoff(messages):
        return (
            "a supervisor may have kept only an agent's last message; trace the run, or use "
            "output_mode='full_history'"
        )
    if agent := _reporting_agent(messages):
        return f"the agent {agent!r} left its report in the messages, but no steps; trace the run"
    if any(map(_holds_a_conversation, saved.messages[saved.earlier :])):
        return "a tool ran a sub-agent, whose messages are inside its result; trace the run"
    tasks = map(_task_fields, listed(saved.state.get("tasks")))
    if task := next((task for task in tasks if task.get("state")), None):
        return f"the subgraph {task.get('name')!r} has its steps in its own state; trace the run"
    return None


def _has_hidden_handoff(messages: list[Message]) -> bool:
    """Recognise a supervisor's handoff to an agent whose steps are left out of the messages.

    The sign is an agent that is handed control, and gives it back with no call of its own. In a
    swarm, by contrast, an agent either makes that call or keeps control.
    """
    previous_calls: list[str] = []
    answered_without_calls = False
    spoken = (message for message in messages if message.role != "tool")
    for (role, name), group in groupby(spoken, lambda message: (message.role, message.name)):
        if answered_without_calls and role == "assistant":
            return True
        calls = [call.name for message in group for call in message.tool_calls]
        for earlier, later in pairwise([*previous_calls[-1:], *calls]):
            if earlier.startswith("transfer_to_") and later.startswith(_HANDS_BACK):
                return True
        was_handed_control = bool(name) and any(
            call.lower().endswith(f"_to_{name}".lower()) for call in previous_calls
        )
        answered_without_calls = role == "assistant" and was_handed_control and not calls
        previous_calls = calls
    return False


def _reporting_agent(messages: list[Message]) -> str | None:
    """Name a worker that wrote its result as a user's message, under its own name."""
    names = [message.name for message in messages if message.role == "user"]
    return next(filter(None, names), None) if names and names[0] is None else None


def _holds_a_conversation(raw: Any) -> bool:
    """Recognise a tool's result that has an agent's state in it, or the messages of one."""
    fields = fields_of(raw) or {}
    if fields.get("role") != "tool":
        return False
    for key in ("artifact", "content"):
        inner = langgraph.raw_messages(parse_json(fields.get(key)))
        if any(is_own_message(message) and is_by_model(message) for message in inner):
            return True
    return "AIMessage(content=" in str(fields.get("content"))


def _read_status(root: Span, state: Json, messages: list[Message]) -> None:
    """Read a result's ``__interrupt__``, a snapshot's tasks, or a server thread's ``status``."""
    places = [*map(_task_fields, listed(state.get("tasks"))), state]
    error = next((place["error"] for place in places if place.get("error")), None)
    waits = any(place.get("__interrupt__") or place.get("interrupts") for place in places)
    hit_its_limit = str(state.get("output")).startswith(langgraph.STOPPED)
    # A graph that is stopped with a node still to run is at a breakpoint.
    stopped = "values" in state and listed(state.get("next"))
    if error or state.get("status") == "error":
        root.status = "error"
        root.error = as_text(error) if error else None
    elif waits or stopped or state.get("status") == "interrupted":
        root.status = "paused"
        langgraph.note_calls(root, PENDING, langgraph.unanswered(messages))
    elif state.get("status") == "busy" or hit_its_limit:
        root.status = "incomplete"


def _task_fields(task: Any) -> Json:
    return dict(zip(_TASK_FIELDS, task, strict=False)) if isinstance(task, list) else mapping(task)


def _read_answer(root: Span, state: Json, messages: list[Message]) -> None:
    """Set the answer from the state, unless the last message is a reply. The state may be stale."""
    langgraph.read_structured_response(root, state, messages)
    last = messages[-1] if messages else None
    if root.output is None and last and (last.role != "assistant" or last.tool_calls):
        root.output = next(filter(_is_prose, map(state.get, ANSWER_KEYS)), None)


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and bool(value) and '{"' not in value
