"""Leaving out the part of a run that followed a cassette's miss, or any other refusal.

From then on every call fails, and the agent answers as best it can. None of that is its fault.
"""

from contextlib import suppress
from datetime import datetime

from heeler._schema.trace import AgentTrace
from heeler_toolkit._cassettes.steps import REFUSED_KEY
from heeler_toolkit._diagnosis.graph import Node

WHY_LEFT_OUT = "a cassette or a mock stopped the run, so what came after that is not judged"


def refused_at(trace: AgentTrace) -> datetime | None:
    """Return when a cassette or a mock first refused a call of the run, if one did."""
    with suppress(KeyError, TypeError, ValueError):
        return datetime.fromisoformat(trace.metadata[REFUSED_KEY])
    return None


def was_over_before(node: Node, refusal: datetime) -> bool:
    """Say whether a step had ended. One with no time has if it succeeded, since later ones fail."""
    step = node.span or node.call
    if step is None:
        return node.kind != "answer"
    if step.ended_at is None:
        return step.status == "ok"
    return step.ended_at.timestamp() <= refusal.timestamp()
