"""Logs of requests and completions, chained into runs.

A request goes on from the reply whose tool calls it answers. Any other starts a run.
"""

from collections.abc import Hashable, Iterator

from heeler.plugin import Message, Run, as_text
from heeler_openai._log_records import SESSION_KEYS, Logged
from heeler_openai._messages import fingerprint, label, read_messages, read_usage
from heeler_openai._spans import add_model_call, describe_call, new_run, note_unread, reply_of


class ToolLoops:
    """The runs that are waiting for tool results."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[Run]] = {}

    def add(self, logged: Logged, fallback_id: str) -> Iterator[Run]:
        """Take a request with its completions, and yield the run if they end it."""
        prompt = read_messages(logged.messages)
        if waiting := self._continued_by(logged, prompt):
            run = waiting.pop(0)
            note_unread(run, logged)
        else:
            run = new_run(logged, fallback_id)
            if prompt and prompt[-1].role == "tool":
                run.gaps["steps"] = "the log starts in the middle of a tool loop; log every request"
        for completion in logged.completions:
            reply = reply_of(completion)
            describe_call(add_model_call(run, prompt, reply), completion)
        if len(logged.completions) == 1 and run.spans[-1].usage is None:
            run.spans[-1].usage = read_usage(logged.fields.get("usage"))
        run.spans[0].usage = None  # one record's usage is not the whole loop's
        if prompt and reply and reply[0].tool_calls:
            self._waiting.setdefault(_key(logged, [*prompt, *reply]), []).append(run)
        else:
            yield run

    def add_failure(self, logged: Logged) -> bool:
        """Take a request that failed, if it belongs to a waiting run, which may yet retry it."""
        prompt = read_messages(logged.messages)
        if waiting := self._continued_by(logged, prompt):
            call = add_model_call(waiting[0], prompt, None)
            call.status, call.error = "error", as_text(logged.fields["error"])
        return bool(waiting)

    def unfinished(self) -> Iterator[Run]:
        for runs in self._waiting.values():
            yield from runs

    def _continued_by(self, logged: Logged, prompt: list[Message]) -> list[Run]:
        replies = [index for index, message in enumerate(prompt) if message.role == "assistant"]
        return self._waiting.get(_key(logged, prompt[: replies[-1] + 1]), []) if replies else []


def _key(logged: Logged, conversation: list[Message]) -> Hashable:
    return label(logged.metadata, *SESSION_KEYS), fingerprint(conversation)
