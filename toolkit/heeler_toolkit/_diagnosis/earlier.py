"""The runs that came before a stored one, for it to be compared with.

They are those of the same agent and action. A run without a name has none, since unnamed runs need
not come from one agent.
"""

from collections.abc import Sequence
from typing import NamedTuple

from heeler._errors import ProblemsError
from heeler._registry import warn
from heeler._schema.trace import AgentTrace
from heeler._stores import UNNAMED, Store, action_of, agent_of

_MOST_RUNS = 50
_MOST_SPANS = 5000  # in all; each earlier run is analysed, so fewer are taken if they are long


class Earlier(NamedTuple):
    """The latest run that ended well, and up to fifty however they ended, newest first."""

    baseline: AgentTrace | None
    history: list[AgentTrace]


def earlier_runs(store: Store, trace: AgentTrace) -> Earlier:
    """Return a baseline and a history for a run, from the store that has it."""
    if (name := agent_of(trace)) == UNNAMED:
        return Earlier(None, [])

    def latest(limit: int, status: str | None = None) -> list[AgentTrace]:
        return _read_within_limit(
            store.list_traces(
                name=name, action=action_of(trace), before=trace.id, status=status, limit=limit
            )
        )

    history = latest(_MOST_RUNS)
    good = [run for run in history if run.status == "ok"] or latest(1, "ok")
    return Earlier(good[0] if good else None, history)


def _read_within_limit(traces: Sequence[AgentTrace]) -> list[AgentTrace]:
    """Read runs up to the limit on spans. A damaged run gives a warning, and no error."""
    found: list[AgentTrace] = []
    spans = 0
    try:
        for trace in traces:
            found.append(trace)
            spans += len(trace.spans)
            if spans >= _MOST_SPANS:
                break
    except ProblemsError as damaged:
        for line in damaged.lines:
            warn(line)
    return found
