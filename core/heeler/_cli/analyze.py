"""``heeler analyze``."""

from typing import Any

import click
import msgspec

from heeler._cli.one_trace import Finder, cases_for, checks_of, passing_run, show, trace_options
from heeler._cli.output import write_out
from heeler._diagnosis.analysis import Analysis, analyze as analyze_trace
from heeler._diagnosis.graph import ExecutionGraph
from heeler._errors import ProblemsError
from heeler._json import dumps
from heeler._reports.diagnosis_lines import analysis_lines
from heeler._scorers.masking import Masker


@click.command()
@trace_options
@click.option("--against", metavar="TRACE", help="A good run to compare with.")
@click.option("--graph", type=click.Choice(["json", "mermaid"]), help="Write only the graph.")
@click.option("--json", "as_json", is_flag=True, help="Write the analysis as JSON.")
@click.option("-v", "--verbose", is_flag=True, help="Show every finding in full.")
def analyze(
    reference: str,
    suite: str | None,
    against: str | None,
    graph: str | None,
    as_json: bool,
    verbose: bool,
    **reading: Any,
) -> None:
    """Rank the steps at which a run may have gone wrong.

    TRACE is a file, or FILE#ID. With --suite, suspects are ranked against the checks that fail, and
    a passing run in the same file is compared. Findings do not change the exit status.
    """
    finder = Finder(**reading)
    trace = finder.one(reference)
    if graph:
        drawn = ExecutionGraph(trace)
        write_out("-", [_json(drawn.to_dict()) if graph == "json" else drawn.to_mermaid().encode()])
        return
    cases = cases_for(trace, suite)
    good = finder.one(against) if against else None
    if good is None and cases and not reference.startswith("-"):
        good = passing_run(trace, cases, finder.beside(reference))
    analysis = analyze_trace(trace, checks=checks_of(cases), against=good)
    masker = Masker(checks_of(cases), trace)
    if as_json:
        write_out("-", [_json(_masked(analysis.to_dict(), masker))])
    else:
        show(analysis_lines(analysis, verbose=verbose), masker)
    _report_broken_rules(analysis)


def _report_broken_rules(analysis: Analysis) -> None:
    if analysis.errors:
        raise ProblemsError(*(f"the rule {k} broke: {why}" for k, why in analysis.errors.items()))


def _masked(value: Any, masker: Masker) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, masker) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, masker) for item in value]
    return masker.text(value) if isinstance(value, str) else value


def _json(value: Any) -> bytes:
    return msgspec.json.format(dumps(value)) + b"\n"
