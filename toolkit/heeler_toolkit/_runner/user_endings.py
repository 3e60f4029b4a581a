"""How a conversation with a simulated user has ended, and what that means for its verdict.

Only one that the user has finished can pass. In any other, a check such as "it never paid" has seen
just a part. The ending is in the turns' metadata, so a saved run is judged as the live one was.
"""

from typing import Literal

from heeler._results.result import Status
from heeler._schema.trace import AgentTrace

ENDING_KEY = "heeler.user"
"""In each turn's metadata, how the conversation stood after it."""
Ending = Literal["unfinished", "done", "out of turns", "refusal ignored"]

_PROBLEMS: dict[str, tuple[Status, str]] = {
    "unfinished": ("inconclusive", "the recording ends before the simulated user was done"),
    "out of turns": (
        "inconclusive",
        "the simulated user ran out of turns before it was done; if the agent was making "
        "progress, raise max_turns",
    ),
    "refusal ignored": ("fail", "the user refused a call, and the agent resumed it as approved"),
}


def set_ending(turn: AgentTrace, ending: Ending) -> None:
    turn.metadata = {**turn.metadata, ENDING_KEY: ending}


def problem_with_user(conversation: AgentTrace) -> tuple[Status, str] | None:
    """Return the status that a conversation's ending gives it, and why, unless it may pass."""
    ending = conversation.metadata.get(ENDING_KEY)
    if ending == "unfinished" and conversation.status == "error":
        return None  # the error has ended it, and may be expected
    return _PROBLEMS.get(str(ending))
