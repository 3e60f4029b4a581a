"""A trace or its verdict as text that is safe to print, for the messages of other tools."""

from collections.abc import Sequence

from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._scorers.secrets.masking import Masker
from heeler_toolkit._reports.lines import plain, run_lines
from heeler_toolkit._reports.results import RunResult
from heeler_toolkit._reports.trace_tree import trace_lines

_FIRST_LINES, _LAST_LINES = 80, 40


def format_trace(trace: AgentTrace, *, masked_by: Sequence[Scorer] = ()) -> str:
    """Return what ``heeler inspect`` shows. What ``masked_by`` holds secret is masked too."""
    lines = list(trace_lines(Masker(masked_by, trace).data(trace), verbose=False))
    if (hidden := len(lines) - _FIRST_LINES - _LAST_LINES) > 1:
        lines[_FIRST_LINES:-_LAST_LINES] = [[(f"… {hidden:,} more steps", "")]]
    return plain(iter(lines))


def format_run(run: RunResult) -> str:
    """Return each check that did not pass, with its evidence; of a run that passed, every check."""
    return plain(run_lines(run, verbose=run.passed))
