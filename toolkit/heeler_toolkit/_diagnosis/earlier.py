"""The runs that came before a stored one, for it to be compared with."""

from collections.abc import Sequence
from typing import NamedTuple

from heeler._errors import ProblemsError
from heeler._registry import warn
from heeler._schema.trace import AgentTrace
from heeler._stores import UNNAMED, Store, action_of, agent_of

_MOST = 50
_MOST_SPANS = 5000  # each earlier run is read and analysed, so fewer long ones are


class Earlier(NamedTuple):
    """The latest that ended well, and up to fifty however they ended, newest first."""

    baseline: AgentTrace | None
    history: list[AgentTrace]


def earlier_runs(store: Store, trace: AgentTrace) -> Earlier:
    """They are of the same agent and action. Runs without a name need not be of one agent."""
    if (name := agent_of(trace)) == UNNAMED:
        return Earlier(None, [])

    def latest(limit: int, status: str | None = None) -> list[AgentTrace]:
        return _readable(
            store.list_traces(
                name=name, action=action_of(trace), before=trace.id, status=status, limit=limit
            )
        )

    history = latest(_MOST)
    good = [run for run in history if run.status == "ok"] or latest(1, "ok")
    return Earlier(good[0] if good else None, history)


def _readable(traces: Sequence[AgentTrace]) -> list[AgentTrace]:
    found: list[AgentTrace] = []
    spans = 0
    try:
        for trace in traces:
            found.append(trace)
            if (spans := spans + len(trace.spans)) >= _MOST_SPANS:
                break
    except ProblemsError as damaged:
        for line in damaged.lines:
            warn(line)
    return found
