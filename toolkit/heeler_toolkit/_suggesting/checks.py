"""A check and a case, as they will be written."""

from dataclasses import dataclass, field
from typing import Any

from heeler._text import counted

Spec = dict[str, Any]


@dataclass(eq=False)
class Check:
    """``support`` becomes a comment, so it holds counts and never a trace's text."""

    spec: Spec
    support: str
    fallback: "Check | None" = None
    """A weaker check, for when this one does not hold."""
    is_for_safety: bool = False
    """It guards against harm, so every case gets it if it holds on all the runs."""

    @property
    def kind(self) -> str:
        return str(self.spec["kind"])

    @property
    def title(self) -> str:
        """What it is there for, without the condition around it."""
        inner = self.spec.get("scorers", [self.spec.get("scorer", self.spec)])[-1]
        title = str(inner.get("rule_id", inner["kind"]))
        return " for ".join([title, *inner.get("risky_tools", ())])


@dataclass
class Case:
    id: str
    choice: dict[str, Any]
    """The keys that say which runs it takes."""
    checks: list[Check] = field(default_factory=list)


def spec(kind: str, **parameters: Any) -> Spec:
    return {"kind": kind, **parameters}


def support(runs: int, *, of_one_tool: bool = False) -> str:
    return f"{runs:,} of {counted(runs, 'run')}{' with this tool' * of_one_tool}"


def if_called(tool: str, inner: Spec) -> Spec:
    """Make a check apply only to runs that call a tool."""
    return spec("any_of", scorers=[spec("tool_not_called", name=tool), inner])
