"""WRITE THIS DOCSTRING."""

from collections.abc import Iterator
from typing import Any, get_args

import click
import msgspec

from heeler._capture.keeping import Keep, kept
from heeler._errors import HeelerError, ProblemsError
from heeler._json import dumps, loads
from heeler._models import Model
from heeler._registry import warn
from heeler._results.evidence import evidence_as_json
from heeler._schema.stored import to_line
from heeler._secrets.masking import Masker, secret_patterns_of
from heeler_toolkit._cli.one_trace import (
    Finder,
    cases_for,
    checks_of,
    is_stored,
    passing_run,
    show,
    split_reference,
    trace_options,
)
from heeler_toolkit._cli.output import is_stdout, refuse_to_overwrite, reserve_stdout, write_out
from heeler_toolkit._diagnosis.analysis import analyze as analyze_trace, masker_of
from heeler_toolkit._diagnosis.explain import Explanation, explain, named_model
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._diagnosis.replay import replay as replay_trace
from heeler_toolkit._reports.diagnosis_lines import analysis_lines, replay_lines
from heeler_toolkit._reports.terminal import Line

# FORMER MODULE analyze: ``heeler analyze``.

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
    return {
        "text": told.text,
        "evidence": {n: evidence_as_json(e) for n, e in told.evidence.items()},
    }


def _json(value: Any) -> bytes:
    return msgspec.json.format(dumps(value)) + b"\n"


# FORMER MODULE replay: ``heeler replay``.


@click.command()
@trace_options
@click.option(
    "--set",
    "settings",
    metavar="SPAN.KEY=VALUE",
    multiple=True,
    required=True,
    help="VALUE is JSON, or else text. Repeatable.",
)
@click.option(
    "--allow-unsafe", is_flag=True, help="Override spans that may have changed something."
)
@click.option("-o", "--output", metavar="FILE", help="Also save the changed copy.")
@click.option(
    "--keep",
    type=click.Choice(get_args(Keep)),
    default="redacted",
    help="What -o keeps of the text [redacted].",
)
def replay(
    reference: str,
    suite: str | None,
    plugins: tuple[str, ...],
    settings: tuple[str, ...],
    allow_unsafe: bool,
    output: str | None,
    keep: Keep,
    **reading: Any,
) -> None:
    """Change a step in a copy of a run, and see which findings and checks change.

    TRACE is a file, FILE#ID, or an id in the store. SPAN is a span's id, name or kind. No model or
    tool is called.
    """
    overrides = dict(map(_override, settings))
    refuse_to_overwrite(output, [split_reference(reference)[0]])
    if is_stdout(output):
        reserve_stdout()
    trace = Finder(**reading).one(reference)
    checks = checks_of(cases_for(trace, suite, plugins))
    result = replay_trace(trace, overrides, checks=checks, allow_unsafe=allow_unsafe)
    if not is_stdout(output):
        show(replay_lines(result), Masker(checks, trace, result.trace))
    if output is not None:
        write_out(output, map(to_line, kept([result.trace], keep, secret_patterns_of(checks))))
    for name, why in result.errors.items():
        warn(f"the rule {name} broke: {why}")


def _override(setting: str) -> tuple[str, Any]:
    target, equals, text = setting.partition("=")
    if not equals:
        raise HeelerError(f"--set {setting}: write it as SPAN.KEY=VALUE")
    try:
        return target, loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{")):
            raise HeelerError(f"--set {target}: the value is not valid JSON: {error}") from None
        return target, text
