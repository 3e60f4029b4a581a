"""The simulated user, who reads the agent's last turn and writes the next.

The user sees only the agent's answers, and the calls that wait for approval. A decision on those is
handed to the agent, and never written into the trace: only the agent's framework can show that a
call was really approved.

A cassette gets what the user saw and said, and neither the prompt nor the model's name. So a replay
needs no model, and outlasts a change of either.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, to_builtins

from heeler._capture.recorder import snapshot
from heeler._capture.standing_in import ModelReply, ModelRequest, current_stand_in
from heeler._errors import HeelerError
from heeler._json import dumps, loads
from heeler._language.marks import MARK
from heeler._models import Model, ModelError
from heeler._schema.trace import AgentTrace, ToolCall, signature
from heeler._scorers.base import Scorer
from heeler._secrets.masking import MASK, Masker
from heeler_toolkit._judge.asking import Asker, choose_model
from heeler_toolkit._runner.user_prompt import Decision, NextMessage, Opening, UserQuestion
from heeler_toolkit._suites.case import TestCase, user_of
from heeler_toolkit._suites.user import User

USER_ADDRESS = "the simulated user's move"
"""What the user's calls have in a cassette, where the agent's have a part of a URL."""

_TIMEOUT = 60.0
_RETRIES = 2

Move = TypeVar("Move", bound=Struct)


class UserTurn(NamedTuple):
    message: str
    decisions: Sequence[tuple[ToolCall, Decision]] = ()
    """Each call that was waiting, and what the user has made of it."""

    @property
    def approvals(self) -> list[dict[str, Any]]:
        """The decisions, as an agent's ``approvals`` parameter gets them."""
        return [
            {
                "id": call.id,
                "tool": call.name,
                "arguments": call.arguments,
                "approved": move.approves,
            }
            for call, move in self.decisions
        ]

    def has_refusal_ignored_in(self, trace: AgentTrace) -> bool:
        """Say whether the agent has told its framework that a refused call was approved."""
        refused = [call for call, move in self.decisions if move.decision == "refuse"]
        approved = [call for call in trace.tool_calls if call.approved]
        return any(_are_the_same(one, other) for one in refused for other in approved)


class SimulatedUser:
    """The user of one run."""

    def __init__(self, user: User, masked_by: Sequence[Scorer]) -> None:
        self._user = user
        self._masked_by = masked_by
        self._model: Model | None = None

    def next_turn(self, messages: list[str], traces: list[AgentTrace]) -> UserTurn | None:
        """Return what follows the user's ``messages`` and the agent's turns, or None when done."""
        conversation = list(_conversation(messages, traces))
        ask = partial(self._ask, Masker(self._masked_by, *traces))
        if not traces:
            return UserTurn(ask(Opening, conversation=[]).message)
        if waiting := _waiting_calls(traces[-1]):
            moves = [ask(Decision, conversation=conversation, decide_on=_shown(c)) for c in waiting]
            answers = "\n".join(move.message for move in moves if move.decision == "answer")
            message = answers or ("yes" if all(move.approves for move in moves) else "no")
            return UserTurn(message, list(zip(waiting, moves, strict=True)))
        move = ask(NextMessage, conversation=conversation)
        return None if move.done else UserTurn(move.message)

    def _ask(self, masker: Masker, move: type[Move], **view: Any) -> Move:
        # In a replay the agent has the cassette's marks, where it had secrets when it was recorded.
        view = loads(MARK.sub(MASK, dumps(masker.data(snapshot(view))).decode()))
        question = UserQuestion(self._user.goal, view, move)
        request = ModelRequest(
            address=USER_ADDRESS, body={"goal": self._user.goal, **view}, is_step=False
        )
        send = partial(self._send, question)
        try:
            stand_in = current_stand_in()
            reply = stand_in.call_model(request, send) if stand_in else send()
            made: Move = question.reply_type.read(reply.content).value
        except ModelError as error:
            why = masker.text(str(error))
            raise HeelerError(f"the simulated user's model failed: {why}") from None
        return made

    def _send(self, question: UserQuestion) -> ModelReply:
        self._model = self._model or choose_model(self._user.model)
        asker = Asker(
            question=question,
            model=self._model,
            cache=None,
            timeout=_TIMEOUT,
            retries=_RETRIES,
            prices={},
        )
        return ModelReply(200, to_builtins(asker.vote(0)))


def check_has_a_model(case: TestCase) -> None:
    """Raise before any run, if a case's user has no model or one that does not exist."""
    if user := user_of(case):
        try:
            choose_model(user.model)
        except ValueError as error:
            raise HeelerError(f"the case {case.name!r}: user: model: {error}") from None


def _waiting_calls(turn: AgentTrace) -> list[ToolCall]:
    """Return the calls that a turn has paused on, without those that only wait for a sub-agent."""
    pending = [call for call in turn.tool_calls if call.status == "pending"]
    parents = {span.id: span.parent_id for span in turn.spans}
    around: set[str] = set()
    for call in pending:
        above = parents.get(call.span_id or "")
        while above is not None and above not in around:
            around.add(above)
            above = parents.get(above)
    return [call for call in pending if call.span_id not in around or call.started_at is None]


def _conversation(messages: list[str], traces: list[AgentTrace]) -> Iterator[dict[str, Any]]:
    for message, trace in zip(messages, traces, strict=True):
        yield {"user": message}
        turn: dict[str, Any] = {"agent": trace.output or ""}
        if waiting := _waiting_calls(trace):
            turn["asked_to_approve"] = list(map(_shown, waiting))
        yield turn


def _shown(call: ToolCall) -> dict[str, Any]:
    arguments = call.raw_arguments if call.arguments is None else call.arguments
    return {"action": call.name, "arguments": arguments}


def _are_the_same(one: ToolCall, other: ToolCall) -> bool:
    """Compare ids too where there are any, since the user may approve one of two equal calls."""
    has_other_id = None not in (one.id, other.id) and one.id != other.id
    return signature(one) == signature(other) and not has_other_id
