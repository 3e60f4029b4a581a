"""Function spans with no output and no error.

Such a call returned nothing, had its result withheld, or waits for approval and never ran. Only
what the run did next tells these apart.
"""

from collections.abc import Hashable

from heeler.plugin import Span, as_text
from heeler_openai._agents.tree import Tree, type_of

_MAY_HAVE_RUN = (
    "the last tool call has no result, so it awaits approval, or it ran, returned None and ended "
    "the run; record the run with heeler.capture()"
)


def settle_silent_calls(tree: Tree) -> None:
    runners = tree.nearest(lambda span: span.kind == "agent") | tree.nearest(_is_task)
    callers = tree.nearest(lambda span: type_of(span) in ("function", "guardrail"))
    threads: dict[str | None, _Thread] = {}
    for span in tree.spans:
        caller, runner = callers.get(span.id), runners.get(span.id)
        # A sub-agent resumes under a new span of the tool that called it.
        thread = threads.setdefault(caller.name if caller else None, _Thread(tree))
        thread.take(span, runner.id if runner else None)
    for thread in threads.values():
        thread.finish()


class _Thread:
    """Follows the runs of one agent. A call that a run leaves silent may be resumed by the next."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._silent: dict[str | None, list[Span]] = {}
        self._begun: set[str | None] = set()
        self._latest: str | None = None

    def take(self, span: Span, runner: str | None) -> None:
        kind, is_fresh = type_of(span), runner not in self._begun
        if span.kind == "llm" or kind == "function":
            self._latest = runner
        if kind == "function":
            if is_fresh:
                self._resume(span, runner)
            if span.status == "ok" and span.output is None:
                self._silent.setdefault(runner, []).append(span)
        elif kind in ("generation", "response", "handoff"):
            self._silent.pop(runner, None)  # the loop went on, so they ran
            self._begun.add(runner)
        elif kind == "turn" and is_fresh and span.attributes.get("turn", 1) != 1:
            self._pass_over(runner)

    def finish(self) -> None:
        """Only the last run's calls can be said to wait, and only if content was recorded."""
        for runner, calls in self._silent.items():
            for call in calls:
                waits = runner == self._latest and call.input is not None
                call.status, call.approved = "paused" if waits else "incomplete", None
                if waits:
                    call.gaps["steps"] = _MAY_HAVE_RUN

    def _resume(self, span: Span, runner: str | None) -> None:
        """A call that runs before its run has asked the model anything was approved."""
        for earlier, calls in reversed(self._silent.items()):
            same = next((call for call in calls if _signature(call) == _signature(span)), None)
            if same and earlier != runner:
                calls.remove(same)
                same.kind = "custom"
                # A tool that holds a sub-agent may only have passed on that agent's pause.
                if span.status != "denied" and span.id not in self._tree.children:
                    span.approved = True
                return

    def _pass_over(self, runner: str | None) -> None:
        """A resumed run goes on to its next turn. The SDK records nothing of a rejection."""
        earlier = next((key for key in reversed(self._silent) if key != runner), runner)
        calls = self._silent.pop(earlier, []) if earlier != runner else []
        for call in calls:
            siblings = self._tree.children.get(call.parent_id, [])
            silent = sum(type_of(s) == "function" and s.output is None for s in siblings)
            is_certain = silent == 1 and call.input is not None
            call.status, call.approved = "denied" if is_certain else "incomplete", None


def _is_task(span: Span) -> bool:
    return type_of(span) == "task"


def _signature(call: Span) -> Hashable:
    return call.name, as_text(call.input)
