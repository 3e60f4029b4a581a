"""The server's tools. Each is a record of its arguments, whose docstring is what a caller reads.

A caller may have less right to this machine's files than the server has. So a trace always comes
inline, no argument names a file, a module, a model or an endpoint, and an unknown one is refused.
"""

import io
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

import heeler
from heeler import AgentTrace, EvalRun, HeelerError, Report, Scorer, TestCase
from heeler.plugin import parse_json

_Inline = dict[str, Any] | list[Any] | str
_MAX_LISTED_IDS = 12
_NO_CALLS_GIVEN = "the trace has no tool_calls; give an empty list if there were none"

_Trace = Annotated[
    _Inline,
    Meta(
        description="The run itself, never a path: a list of chat messages, "
        '{"input", "output", "tool_calls": [{"name", "arguments", "output"}]}, or an export of '
        "OpenTelemetry, LangChain, LangSmith, Pydantic AI, OpenAI, Anthropic and others."
    ),
]
_Asserts = Annotated[
    list[dict[str, Any]],
    Meta(
        description='Checks as in a suite, such as {"kind": "tool_called", "name": "search"}, '
        '{"kind": "tool_call_order", "ordered": ["search", "book"]}, '
        '{"kind": "contains_answer", "required": ["14 days"]} or '
        '{"kind": "no_context_hallucination"}. The kind "?" gets a list of all kinds.'
    ),
]
_Format = Annotated[str, Meta(description="The trace's format, if it cannot be detected.")]
_TraceId = Annotated[str, Meta(description="Which run, if the trace holds several.")]
_Preset = Literal["generic", "regulated"]
_Rendering = Literal["console", "json", "html", "markdown", "junit"]


class EvaluateAgent(Struct, forbid_unknown_fields=True):
    """Check a recorded run of an agent. Of several runs, every one must pass.

    `status` is pass, fail, inconclusive (the trace lacks the evidence) or error, and only the first
    is a pass. `preset` is for each every_claim_has_citation that has none of its own.
    """

    trace: _Trace
    asserts: _Asserts
    preset: _Preset | None = None
    format: _Format | None = None

    def call(self) -> dict[str, Any]:
        report = self._report().to_dict()
        [case] = report["cases"]
        kept = "trace_id", "status", "passed", "problem", "checks"
        return {
            "status": case["status"],
            "passed": report["passed"],
            "checks": report["checks"],
            "runs": [{key: run[key] for key in kept} for run in case["results"]],
        }

    def render(self, form: _Rendering) -> str:
        report = self._report()
        if form == "console":
            with redirect_stdout(io.StringIO()) as printed:
                report.print(verbose=True)
            return printed.getvalue()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "report")
            report.save(path, form)
            return path.read_text("utf-8")

    def _report(self) -> Report:
        checks = heeler.build_checks([self._with_preset(check) for check in self.asserts])
        return _run_checks(_traces_in(self.trace, self.format), checks)

    def _with_preset(self, check: Any) -> Any:
        if not (self.preset and isinstance(check, dict)):
            return check
        if check.get("kind") == "every_claim_has_citation":
            return {"preset": self.preset, **check}
        if isinstance(inner := check.get("scorers"), list):
            return {**check, "scorers": [self._with_preset(item) for item in inner]}
        if "scorer" in check:
            return {**check, "scorer": self._with_preset(check["scorer"])}
        return check


class CheckGrounding(Struct, forbid_unknown_fields=True):
    """List an answer's uncited claims, unresolved citations and misquotations.

    Give `text`, or a `trace` with the answer and its sources. `known_sources` are names, or a
    mapping of names to texts. If anything is `unchecked`, `status` is not pass.
    """

    text: str | None = None
    trace: _Trace | None = None
    preset: _Preset = "generic"
    known_sources: list[str] | dict[str, str] | None = None
    format: _Format | None = None
    trace_id: _TraceId | None = None

    def call(self) -> dict[str, Any]:
        found = heeler.check_grounding(self._run(), self.preset, self.known_sources)
        if found.passed:
            status = "pass"
        elif found.uncited_claims or found.unresolved_citations or found.quote_mismatches:
            status = "fail"
        else:
            status = "inconclusive"
        return {
            "status": status,
            "passed": found.passed,
            **{name: [item._asdict() for item in items] for name, items in vars(found).items()},
        }

    def _run(self) -> AgentTrace:
        if self.trace is not None and self.text is None:
            return _one_trace(self.trace, self.format, self.trace_id)
        if self.trace is not None or not (self.text and self.text.strip()):
            raise HeelerError("give either a text that is not empty, or a trace")
        return AgentTrace("", self.text, gaps={"steps": "only a text was given; give its sources"})


class GetReport(Struct, forbid_unknown_fields=True):
    """Write out an evaluation. `report` is evaluate_agent's result, or its report_id."""

    report: str | dict[str, Any]
    format: _Rendering = "console"


class AnalyzeTrace(Struct, forbid_unknown_fields=True):
    """Rank the steps at which a run may have gone wrong, each with its evidence.

    `causes` are suspects, best first; that there are none does not prove the run right. They are
    ranked against those of `asserts` that fail. `against` is a good run to compare with.
    """

    trace: _Trace
    asserts: _Asserts = []
    against: _Trace | None = None
    format: _Format | None = None
    trace_id: _TraceId | None = None

    def call(self) -> dict[str, Any]:
        checks = heeler.build_checks(self.asserts)
        trace = _one_trace(self.trace, self.format, self.trace_id)
        good = None
        if self.against is not None:
            good = _one_trace(self.against, self.format, None, "against")
        result = heeler.analyze(trace, checks=checks, against=good).to_dict(masked_by=checks)
        if checks:  # list every verdict, since failed_checks leaves out the inconclusive ones
            [case] = _run_checks([trace], checks).to_dict()["cases"]
            result["checks"] = case["results"][0]["checks"]
        return result


Tool = EvaluateAgent | CheckGrounding | GetReport | AnalyzeTrace
TOOLS: dict[str, type[Tool]] = {
    "evaluate_agent": EvaluateAgent,
    "check_grounding": CheckGrounding,
    "get_report": GetReport,
    "analyze_trace": AnalyzeTrace,
}


def _run_checks(traces: list[AgentTrace], checks: list[Scorer]) -> Report:
    if not checks:
        raise HeelerError("asserts: the list is empty, so nothing would be checked")
    case = TestCase("evaluation", checks)
    return heeler.run(EvalRun(case, trace) for trace in traces)


def _one_trace(
    given: _Inline, format: str | None, trace_id: str | None, argument: str = "trace"
) -> AgentTrace:
    traces = _traces_in(given, format, argument)
    matching = [trace for trace in traces if trace_id in (None, trace.id)]
    if len(matching) == 1:
        return matching[0]
    if not matching:
        problem = f"no run has the id {trace_id!r}"
    else:
        advice = ", or name it in trace_id" if argument == "trace" and trace_id is None else ""
        problem = f"it holds {len(matching)} runs; give one{advice}"
    ids = ", ".join(str(trace.id) for trace in traces[:_MAX_LISTED_IDS])
    more = ", …" if len(traces) > _MAX_LISTED_IDS else ""
    raise HeelerError(f"{argument}: {problem}; the ids are {ids}{more}")


def _traces_in(given: _Inline, format: str | None, argument: str = "trace") -> list[AgentTrace]:
    value = _decoded(given)
    if not isinstance(value, dict | list):
        raise HeelerError(f"{argument}: expected the run itself, as JSON; no file or URL is read")
    try:
        traces = _converted(value, format)
    except HeelerError as error:
        raise HeelerError(f"{argument}: {error}") from None
    if not traces:
        raise HeelerError(f"{argument}: it holds no run")
    return traces


def _decoded(given: _Inline) -> Any:
    """Parse a trace that came as text: as JSON, which some clients send, or as JSON Lines."""
    if not isinstance(value := parse_json(given), str):
        return value
    lines = [parse_json(line) for line in value.split("\n") if line.strip()]
    return lines if lines and all(isinstance(line, dict) for line in lines) else value


def _converted(value: dict[str, Any] | list[Any], format: str | None) -> list[AgentTrace]:
    """Convert a trace. If it is in no known format, try it as ``{input, output, tool_calls}``."""
    try:
        return heeler.convert(value, format=format)
    except HeelerError:
        runs = value if isinstance(value, list) else [value]
        if format or not runs or not all(map(_has_input_and_output, runs)):
            raise
    return heeler.convert([_as_stored(run) for run in runs], format="heeler")


def _has_input_and_output(run: Any) -> bool:
    return isinstance(run, dict) and {"input", "output"} <= run.keys()


def _as_stored(run: dict[str, Any]) -> dict[str, Any]:
    gaps = {} if "tool_calls" in run else {"steps": _NO_CALLS_GIVEN}
    return {"schema_version": 1, "gaps": gaps, **run}
