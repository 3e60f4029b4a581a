"""The user's agent: importing it, calling it, and recording each turn as a trace.

An agent may be plain or async, and may return text, a mapping, a stream or a whole trace. Whatever
it does, even raising or calling ``sys.exit``, ends up in the trace and stops no other run.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol
from uuid import uuid4

from heeler._assembly.outcome import OUTSIDE_THE_RUN
from heeler._capture.capture import Capture, new_run
from heeler._capture.decorating import is_an_answer
from heeler._capture.keeping import KEEP_KEY
from heeler._capture.recorder import snapshot
from heeler._capture.recording import new_id
from heeler._errors import HeelerError, describe, unknown
from heeler._json import as_text
from heeler._registry import warn
from heeler._schema.spans import Message, answer_in
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler_toolkit._runner.origin import TIMED_OUT_KEY, origin_of
from heeler_toolkit._runner.user import SimulatedUser, UserTurn
from heeler_toolkit._runner.user_endings import Ending, set_ending
from heeler_toolkit._suites.case import TestCase, messages_of, user_of


class Invoke(Protocol):
    """Calls a function of no arguments, in whichever way the runs are scheduled.

    One that is not the agent's may block, and uses up none of the run's time.
    """

    def __call__(self, call: Callable[[], Any], *, is_agent: bool = True) -> Awaitable[Any]: ...


class TimedOutError(Exception):
    """A run passed its deadline. This is not a TimeoutError, which the agent itself may raise."""


class _TurnCapture(Capture):
    """Captures one turn. Its root span notes what the agent was asked, and how the call ended."""

    def __init__(self, message: str, session: str) -> None:
        super().__init__(new_run(None, None, session), adapters=None, store=None, keep="redacted")
        self._root.input_messages = [Message("user", message)]
        self._root.attributes[OUTSIDE_THE_RUN] = True

    def set_answer(self, answer: str) -> None:
        self._root.output_messages = [Message("assistant", answer)]

    def set_error(self, error: BaseException) -> None:
        self._root.status = "error"
        if isinstance(error, TimedOutError):
            self._root.error = str(error)
            self._run.metadata[TIMED_OUT_KEY] = True
        else:
            self._root.error = describe(error)

    def has_model_reply(self, value: Any) -> bool:
        """Say whether a value is the text of a reply that a model has given so far."""
        spans = list(self._recording.spans.values()) if self._recording else []
        model_calls = (span for span in spans if span.kind == "llm")
        replies = (message for span in model_calls for message in span.output_messages or ())
        return isinstance(value, str) and any(reply.content == value for reply in replies)

    @property
    def keep_chosen_inside(self) -> str | None:
        """It is "hashes" if some part of the agent asked for its text not to be kept."""
        return self._run.metadata.get(KEEP_KEY)


class Agent:
    """A callable that takes the user's message, and a case's other inputs by name."""

    def __init__(self, given: str | Callable[..., Any], root: Path | None = None) -> None:
        self.function = _imported(given, root or Path.cwd()) if isinstance(given, str) else given
        self.name = given if isinstance(given, str) else getattr(given, "__name__", repr(given))
        if not callable(self.function):
            raise HeelerError(
                f"the agent {self.name} is {type(self.function).__name__}, which cannot be called; "
                "name a function that takes the user's message and runs it"
            )
        try:
            self._signature: inspect.Signature | None = inspect.signature(self.function)
        except (TypeError, ValueError):
            self._signature = None

    @property
    def is_async(self) -> bool:
        return any(
            inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
            for function in (self.function, type(self.function).__call__)
        )

    def _takes(self, parameter: str) -> bool:
        return self._signature is not None and parameter in self._signature.parameters

    def _needs(self, parameter: str) -> bool:
        found = self._signature.parameters.get(parameter) if self._signature else None
        return found is not None and found.default is found.empty

    def check_fits(self, case: TestCase) -> None:
        """Raise if the agent cannot be called with a case's inputs. This makes no call."""
        messages = messages_of(case)
        if user := user_of(case):
            if len(messages) > user.max_turns:
                raise HeelerError(
                    f"the case {case.name!r} has more turns than its user's max_turns"
                )
            messages = [*messages, self.input_for(UserTurn(""), case)]
        if not messages:
            raise HeelerError(f"the case {case.name!r} needs an `input` or `turns` for the agent")
        if (user or len(messages) > 1) and not self._takes("session"):
            warn(
                f"the agent {self.name} has no `session` parameter, so in {case.name!r} it cannot "
                "tell one run's conversation from another's"
            )
        for given in messages:
            call = self._call(given, "")
            try:
                if self._signature:
                    self._signature.bind(*call.args, **call.keywords)
            except TypeError as error:
                problem = f"the agent {self.name} cannot take the input of {case.name!r}"
                raise HeelerError(f"{problem}: {error}") from None

    async def converse(
        self,
        case: TestCase,
        invoke: Invoke,
        save: Callable[[list[AgentTrace]], None],
        masked_by: Sequence[Scorer] = (),
    ) -> list[AgentTrace]:
        """Run a case's turns, and then its user's, until one fails. Return a trace for each.

        The traces so far are saved after every turn. If the user cannot go on, this raises.
        """
        conversation = _Conversation(self, case, invoke, save)
        for given in messages_of(case):
            if not conversation.has_failed:
                await conversation.add_turn(given)
        if user := user_of(case):
            await conversation.go_on_with(SimulatedUser(user, masked_by), user.max_turns)
        return conversation.traces

    def input_for(self, turn: UserTurn, case: TestCase) -> dict[str, Any]:
        """Give a simulated turn the keywords of the case's first, such as a customer's id."""
        first = next(iter(messages_of(case)), {})
        given = {**first, "user_message": turn.message}
        if turn.decisions and self._takes("approvals"):
            given["approvals"] = turn.approvals
        return given

    def _call(self, given: Mapping[str, Any], session: str) -> "partial[Any]":
        keywords = {key: value for key, value in given.items() if key != "user_message"}
        if self._takes("session"):
            keywords.setdefault("session", session)
        if self._needs("approvals"):
            keywords.setdefault("approvals", [])
        return partial(self.function, given["user_message"], **keywords)

    async def run_turn(self, given: Mapping[str, Any], session: str, invoke: Invoke) -> AgentTrace:
        returned = None
        with _TurnCapture(given["user_message"], session) as captured:
            try:
                returned = await invoke(self._call(deepcopy(given), session))
            except (Exception, SystemExit, BaseExceptionGroup) as error:
                captured.set_error(error)
            if (answer := _answer_in(returned, captured)) is not None:
                captured.set_answer(answer)
        if not isinstance(returned, AgentTrace):
            return captured.trace
        trace = copy(returned)  # an agent may return one object every time
        trace.id = trace.id or new_id(32)
        trace.session_id = session
        trace.input = given["user_message"] if trace.input is None else trace.input
        if keep := captured.keep_chosen_inside:
            trace.metadata = {**trace.metadata, KEEP_KEY: keep}
        return trace


@dataclass
class _Conversation:
    """The turns of one run."""

    agent: Agent
    case: TestCase
    invoke: Invoke
    save: Callable[[list[AgentTrace]], None]
    # It is a UUID, so that a replay is not upset if the agent puts it into a prompt.
    session: str = field(default_factory=lambda: uuid4().hex)
    messages: list[str] = field(default_factory=list)
    traces: list[AgentTrace] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        return bool(self.traces) and self.traces[-1].status == "error"

    async def add_turn(self, given: Mapping[str, Any]) -> None:
        self.messages.append(given["user_message"])
        self._add(await self.agent.run_turn(given, self.session, self.invoke))

    def _add(self, trace: AgentTrace) -> None:
        trace.name = trace.name or self.case.name
        trace.metadata = {**trace.metadata, **origin_of(self.case)}
        if self.case.user:
            set_ending(trace, "unfinished")
        self.traces.append(trace)
        self.save(self.traces)

    async def go_on_with(self, user: SimulatedUser, max_turns: int) -> None:
        while not self.has_failed:
            turn = await self._ask(user)
            if turn is None or len(self.traces) == max_turns:
                self._end("done" if turn is None else "out of turns")
                return
            await self.add_turn(self.agent.input_for(turn, self.case))
            if turn.has_refusal_ignored_in(self.traces[-1]):
                self._end("refusal ignored")
                return

    async def _ask(self, user: SimulatedUser) -> UserTurn | None:
        ask = partial(user.next_turn, self.messages, self.traces)
        try:
            turn: UserTurn | None = await self.invoke(ask, is_agent=False)
        except HeelerError:
            if not self.traces:  # the run needs a trace, to be reported
                self._add(AgentTrace(None, None, id=new_id(32), session_id=self.session))
            raise
        return turn

    def _end(self, ending: Ending) -> None:
        set_ending(self.traces[-1], ending)
        self.save(self.traces)


def _answer_in(returned: Any, captured: _TurnCapture) -> str | None:
    """Return the answer in what an agent returned, or None to leave it to what the hooks saw.

    A graph's state may still hold an earlier turn's answer, and its hook knows whether it does.
    """
    if isinstance(returned, Mapping) and not _is_graph_state(returned):
        values = {key: value for key, value in returned.items() if _may_be_an_answer(value)}
        # If another key holds the model's reply, "result" is only a status, such as "ok".
        if any(captured.has_model_reply(values[key]) for key in values if key != "result"):
            values.pop("result", None)
        answer = answer_in(values)
        is_data = isinstance(answer, int | float | list) or is_an_answer(answer)
        return as_text(snapshot(answer)) if is_data else None
    return returned if isinstance(returned, str) else None


def _may_be_an_answer(value: Any) -> bool:
    """A boolean or an empty list is not an answer."""
    return bool(value) if isinstance(value, list) else not isinstance(value, bool)


def _is_graph_state(returned: Mapping[Any, Any]) -> bool:
    """Say whether a mapping is a graph's state, whose ``messages`` are a framework's objects."""
    messages = returned.get("messages")
    return isinstance(messages, list) and not all(isinstance(m, Mapping) for m in messages)


def drained(returned: Any) -> Any:
    """Read a generator to its end, and return its text, if any. Return any other value as it is."""
    return _joined_text(list(returned)) if isinstance(returned, Iterator) else returned


async def awaited(returned: Any) -> Any:
    """Wait for what an agent returned, and read it to its end if it is a stream."""
    while inspect.isawaitable(returned):  # an async agent may return its framework's handle
        returned = await returned
    if isinstance(returned, AsyncIterator):
        return _joined_text([piece async for piece in returned])
    return drained(returned)


def is_pending(returned: Any) -> bool:
    return inspect.isawaitable(returned) or isinstance(returned, AsyncIterator)


def _joined_text(pieces: list[Any]) -> str | None:
    return "".join(pieces) if pieces and all(isinstance(piece, str) for piece in pieces) else None


def _imported(reference: str, root: Path) -> Any:
    from heeler_toolkit._suites.python_suite import import_user_module

    module, _, path = reference.rpartition(":")
    if not (module and path):
        raise HeelerError(f"the agent {reference!r} must be written as module:callable")
    found: Any = import_user_module(module, root, "the agent")
    for name in path.split("."):
        if not hasattr(found, name):
            public = (known for known in dir(found) if not known.startswith("_"))
            raise HeelerError(f"the agent {reference}: {unknown('name', name, public)}")
        found = getattr(found, name)
    return found
