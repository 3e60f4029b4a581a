"""The commands that look for the cause of one run's failure: ``analyze`` and ``replay``.

With ``--suite``, the run is checked by the cases that select it. Any text that those cases' checks
treat as a secret is masked in the output.
"""

from collections.abc import Iterable, Sequence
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
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._secrets.masking import Masker, secret_patterns_of
from heeler._stores import connect
from heeler._text import listing
from heeler_toolkit._cli.one_trace import TraceFinder, is_stored, split_reference
from heeler_toolkit._cli.options import custom_scorers, how_to_read, together, which_store
from heeler_toolkit._cli.output import is_stdout, refuse_to_overwrite, reserve_stdout, write_out
from heeler_toolkit._diagnosis.analysis import Analysis, analyze as analyze_trace, masker_of
from heeler_toolkit._diagnosis.earlier import earlier_runs
from heeler_toolkit._diagnosis.explain import Explanation, explain, named_model
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._diagnosis.replay import replay as replay_trace
from heeler_toolkit._reports.diagnosis_lines import analysis_lines, explanation_lines, replay_lines
from heeler_toolkit._reports.terminal import Line, print_lines
from heeler_toolkit._runner.run import run
from heeler_toolkit._suites.case import EvalRun, TestCase, case_of, group_of, selects
from heeler_toolkit._suites.load import load_suite

_OLLAMA = "openai:qwen3:8b@http://localhost:11434/v1"

_trace_options = together(
    click.argument("reference", metavar="TRACE"),
    how_to_read,
    which_store,
    click.option("--suite", metavar="SUITE", help="Apply the cases that take this run."),
    custom_scorers,
)


@click.command()
@_trace_options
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
    explainer = _model_to_explain(model, explaining=explaining, graph=graph)
    if as_json or graph:
        reserve_stdout()
    finder = TraceFinder(**reading)
    trace = finder.find(reference)
    cases = _cases_taking(trace, suite, plugins)
    checks = _checks_of(cases)
    if graph:
        write_out("-", [_graph(trace, graph, checks)])
        return
    analysis = _analyze(trace, cases, finder, reference, against)
    masker = masker_of(analysis, checks)
    problems = [f"the rule {name} broke: {why}" for name, why in analysis.errors.items()]
    if not as_json:  # before the model is asked, since it may be slow
        _show(analysis_lines(analysis, verbose=verbose), masker)
    explanation = None
    if explainer:
        try:
            explanation = explain(analysis, explainer, masked_by=checks)
        except HeelerError as error:
            problems.append(masker.text(str(error)))
    if as_json:
        extra = {"explanation": _explanation_json(explanation)} if explainer else {}
        write_out("-", [_indented_json(masker.shown(analysis.to_dict() | extra))])
    elif explanation:
        _show(explanation_lines(explanation), masker)
    if explainer and not analysis.causes:
        click.echo("There is nothing to explain, so the model was not asked.", err=True)
    if problems:
        raise ProblemsError(*problems)


def _model_to_explain(model: str | None, *, explaining: bool, graph: str | None) -> Model | None:
    if explaining and graph:
        raise click.UsageError("--graph writes only the graph, so it cannot go with --explain")
    if explaining and model is None:
        raise click.UsageError(f"--explain needs --model; for a local Ollama, such as {_OLLAMA}")
    if model is not None and not explaining:
        raise click.UsageError("--model does nothing without --explain")
    return None if model is None else named_model(model)


def _graph(trace: AgentTrace, format: str, checks: list[Scorer]) -> bytes:
    graph = ExecutionGraph(trace)
    if format == "json":
        return _indented_json(graph.to_dict(masked_by=checks))
    return graph.to_mermaid(masked_by=checks).encode()


def _analyze(
    trace: AgentTrace,
    cases: list[TestCase],
    finder: TraceFinder,
    reference: str,
    against: str | None,
) -> Analysis:
    """Analyse a run, and compare it with a good run if there is one.

    The good run is the one that ``--against`` names. Failing that, with a suite, it is a run from
    the same file or store that passes the cases. Without a suite, a stored run is compared with an
    earlier run of its agent.
    """
    good = None
    history = None
    if is_stored(reference, finder.db):
        good, history = earlier_runs(connect(finder.db, create=False), trace)
    if against:
        good = finder.find(against)
    elif cases and not reference.startswith("-"):  # standard input cannot be read twice
        others = finder.runs_in_file(reference) if history is None else history
        good = _passing_run(trace, cases, others)
    return analyze_trace(trace, checks=_checks_of(cases), against=good, history=history or ())


def _passing_run(
    trace: AgentTrace, cases: list[TestCase], others: Iterable[AgentTrace]
) -> AgentTrace | None:
    """Return another run of the same cases and groups that passes them all."""
    for other in others:
        is_alike = other.id != trace.id and all(
            selects(case, other) and group_of(case, other) == group_of(case, trace)
            for case in cases
        )
        if is_alike and run(EvalRun(case, other) for case in cases).passed:
            return other
    return None


def _explanation_json(explanation: Explanation | None) -> dict[str, Any] | None:
    if explanation is None:
        return None
    evidence = {name: evidence_as_json(item) for name, item in explanation.evidence.items()}
    return {"text": explanation.text, "evidence": evidence}


def _indented_json(value: Any) -> bytes:
    return msgspec.json.format(dumps(value)) + b"\n"


@click.command()
@_trace_options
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
    overrides = dict(map(_parse_override, settings))
    path, _ = split_reference(reference)
    refuse_to_overwrite(output, [path])
    if is_stdout(output):
        reserve_stdout()
    trace = TraceFinder(**reading).find(reference)
    checks = _checks_of(_cases_taking(trace, suite, plugins))
    result = replay_trace(trace, overrides, checks=checks, allow_unsafe=allow_unsafe)
    if not is_stdout(output):
        _show(replay_lines(result), Masker(checks, trace, result.trace))
    if output is not None:
        write_out(output, map(to_line, kept([result.trace], keep, secret_patterns_of(checks))))
    for name, why in result.errors.items():
        warn(f"the rule {name} broke: {why}")


def _parse_override(setting: str) -> tuple[str, Any]:
    """Split ``SPAN.KEY=VALUE``. A value that starts as an array or an object must be valid JSON."""
    target, equals, text = setting.partition("=")
    if not equals:
        raise HeelerError(f"--set {setting}: write it as SPAN.KEY=VALUE")
    try:
        return target, loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{")):
            raise HeelerError(f"--set {target}: the value is not valid JSON: {error}") from None
        return target, text


def _cases_taking(trace: AgentTrace, suite: str | None, plugins: Sequence[str]) -> list[TestCase]:
    """Return the cases of a suite that select a run and have checks, or raise if none does."""
    if suite is None:
        return []
    cases = {case.name: case for case in map(case_of, load_suite(suite, plugins=plugins))}
    if taking := [case for case in cases.values() if selects(case, trace) and case.scorers]:
        return taking
    raise HeelerError(f"no case of {suite} takes this run; its cases are {listing(cases)}")


def _checks_of(cases: list[TestCase]) -> list[Scorer]:
    return [scorer for case in cases for scorer in case.scorers]


def _show(lines: Iterable[Line], masker: Masker) -> None:
    print_lines([(masker.text(text), style) for text, style in line] for line in lines)
