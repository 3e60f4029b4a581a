"""``heeler analyze``."""

from collections.abc import Iterator
from typing import Any

import click
import msgspec

from heeler._errors import HeelerError, ProblemsError
from heeler._json import dumps
from heeler._models import Model
from heeler._scorers.evidence import as_data
from heeler_toolkit._cli.one_trace import (
    Finder,
    cases_for,
    checks_of,
    is_stored,
    passing_run,
    show,
    trace_options,
)
from heeler_toolkit._cli.output import write_out
from heeler_toolkit._cli.streams import reserve_stdout
from heeler_toolkit._diagnosis.analysis import analyze as analyze_trace, masker_of
from heeler_toolkit._diagnosis.explain import Explanation, explain, named_model
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._reports.diagnosis_lines import analysis_lines
from heeler_toolkit._reports.lines import Line

_OLLAMA = "openai:qwen3:8b@http://localhost:11434/v1"


@click.command()
@trace_options
@click.option("--against", metavar="TRACE", help="A good run to compare with.")
@click.option("--graph", type=click.Choice(["json", "mermaid"]), help="Write only the graph.")
@click.option("--json", "as_json", is_flag=True, help="Write the analysis as JSON.")
@click.option("--explain", "explaining", is_flag=True, help="Have a model narrate the findings.")
@click.option("--model", metavar="PLUGIN:NAME", help=f"That model. For Ollama: {_OLLAMA}")
@click.option("-v", "--verbose", is_flag=True, help="Show every finding in full.")
def analyze(
    reference: str,
    suite: str | None,
    plugins: tuple[str, ...],
    against: str | None,
    graph: str | None,
    as_json: bool,
    explaining: bool,
    model: str | None,
    verbose: bool,
    **reading: Any,
) -> None:
    """Rank the steps at which a run may have gone wrong.

    TRACE is a file, FILE#ID, or an id in the store. A stored run is compared with its agent's
    earlier ones. With --suite, suspects are ranked against the checks that fail, and the good run
    is one that passes them. Findings do not change the exit status.
    """
    narrator = _narrator(model, explaining=explaining, graph=graph)
    if as_json or graph:
        reserve_stdout()
    finder = Finder(**reading)
    trace = finder.one(reference)
    cases = cases_for(trace, suite, plugins)
    if graph:
        drawn, checks = ExecutionGraph(trace), checks_of(cases)
        if graph == "json":
            write_out("-", [_json(drawn.to_dict(masked_by=checks))])
        else:
            write_out("-", [drawn.to_mermaid(masked_by=checks).encode()])
        return
    good, history = finder.earlier(trace) if is_stored(reference, finder.db) else (None, None)
    if against:
        good = finder.one(against)
    elif cases and not reference.startswith("-"):
        good = passing_run(trace, cases, finder.beside(reference) if history is None else history)
    analysis = analyze_trace(trace, checks=checks_of(cases), against=good, history=history or ())
    masker = masker_of(analysis, checks_of(cases))
    problems = [f"the rule {name} broke: {why}" for name, why in analysis.errors.items()]
    if not as_json:  # before the model is asked, since it may be slow
        show(analysis_lines(analysis, verbose=verbose), masker)
    told = None
    try:
        told = explain(analysis, narrator, masked_by=checks_of(cases)) if narrator else None
    except HeelerError as error:
        problems.append(masker.text(str(error)))
    if as_json:
        extra = {"explanation": told and _explanation_data(told)} if narrator else {}
        write_out("-", [_json(masker.shown(analysis.to_dict() | extra))])
    elif told:
        show(_explanation_lines(told), masker)
    if narrator and not analysis.causes:
        click.echo("There is nothing to explain, so the model was not asked.", err=True)
    if problems:
        raise ProblemsError(*problems)


def _narrator(model: str | None, *, explaining: bool, graph: str | None) -> Model | None:
    if explaining and graph:
        raise click.UsageError("--graph writes only the graph, so it cannot go with --explain")
    if explaining and model is None:
        raise click.UsageError(f"--explain needs --model; for a local Ollama, such as {_OLLAMA}")
    if model is not None and not explaining:
        raise click.UsageError("--model does nothing without --explain")
    return None if model is None else named_model(model)


def _explanation_lines(told: Explanation) -> Iterator[Line]:
    yield from ([], [("Explanation", "bold"), (" (a model's words, which may be wrong)", "dim")])
    yield [(f"   {told.text}", "")]
    for name, (where, text, span_id, _) in told.evidence.items():
        span = f"  [span {span_id}]" if span_id else ""
        yield [(f"   {f'[{name}]':10}", "dim"), (f"{where}: {text}", ""), (span, "dim")]


def _explanation_data(told: Explanation) -> dict[str, Any]:
    return {"text": told.text, "evidence": {n: as_data(e) for n, e in told.evidence.items()}}


def _json(value: Any) -> bytes:
    return msgspec.json.format(dumps(value)) + b"\n"
