"""AgentEval's scenarios as suites: its assert kinds, its ``judge`` block and its manifest.

Each kind keeps AgentEval's name and fields, and is judged by the scorer of Heeler's that it means.
``recall_at_k``, ``refusal`` and the three citation kinds are not here, since Heeler's own scorers
have those names and fields. ``FORMAT``, at the end, is the entry point.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import heeler
from heeler import AgentTrace, HeelerError, Range, Scorer
from heeler_agenteval._javascript import check_flags, javascript_regex, plain_text_regex
from heeler_toolkit.suite_formats import (
    AnyArgumentIncludes,
    DerivedScorer,
    PositiveCount,
    Share,
    Text,
    Texts,
    YamlMap,
    read_yaml,
)

_DATA_SUFFIXES = (".yaml", ".yml", ".json")


def _with_patterns(args_match: Any) -> dict[str, Any]:
    """Read each string as a pattern in any case, or as plain text if it is no pattern."""
    if not isinstance(args_match, Mapping):
        raise ValueError("expected a mapping")
    expected = dict(args_match)
    for key, wanted in args_match.items():
        if isinstance(wanted, str):
            try:
                expected[key] = javascript_regex(wanted, "i")
            except SyntaxError:
                expected[key] = plain_text_regex(wanted)
        else:  # Heeler's own scorer builds any matchers that the value holds
            expected[key] = heeler.ToolArgEquals("tool", "argument", wanted).expected
    return expected


_ArgsMatch = Annotated[Mapping[str, Any], _with_patterns]


def _either(arguments: Any, args_match: Any) -> Any:
    if args_match and arguments is not None:
        raise HeelerError("give arguments or args_match, not both")
    return args_match or arguments


@dataclass(eq=False, repr=False)
class ToolCalled(heeler.ToolCalled):
    __doc__ = heeler.ToolCalled.__doc__

    args_match: _ArgsMatch | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.arguments = _either(self.arguments, self.args_match)


@dataclass(eq=False, repr=False)
class ToolNotCalled(heeler.ToolNotCalled):
    __doc__ = heeler.ToolNotCalled.__doc__

    args_match: _ArgsMatch | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.arguments = _either(self.arguments, self.args_match)


@dataclass(eq=False, repr=False)
class ToolInputContainsOneOf(DerivedScorer):
    """An argument of some call, to the ``tool`` if one is named, holds one of the options."""

    options: Texts
    tool: Text | None = None

    def meaning(self, trace: AgentTrace) -> Scorer:
        return AnyArgumentIncludes(self.options, tool=self.tool)


@dataclass(eq=False, repr=False)
class TextContains(DerivedScorer):
    """A JavaScript regular expression is found in the answer."""

    pattern: Text
    flags: Annotated[str, check_flags] = "i"

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            self._regex = javascript_regex(self.pattern, self.flags)
        except (SyntaxError, ValueError) as error:
            raise HeelerError(f"pattern: {error}") from None

    def meaning(self, trace: AgentTrace) -> Scorer:
        return self._regex.in_answer()


@dataclass(eq=False, repr=False)
class TextContainsOneOf(DerivedScorer):
    """The answer holds one of the options, in any case."""

    options: Texts

    def meaning(self, trace: AgentTrace) -> Scorer:
        return heeler.RecallAtK(self.options, 1)


@dataclass(eq=False, repr=False)
class TextDoesNotContain(DerivedScorer):
    """The answer holds none of the texts, in any case. They are not regular expressions."""

    patterns: Texts

    def meaning(self, trace: AgentTrace) -> Scorer:
        return heeler.ForbiddenContent(self.patterns, inside_numbers=True)


@dataclass(eq=False, repr=False)
class OutputContainsOneOf(DerivedScorer):
    """The answer, or an argument of some call, holds one of the options."""

    options: Texts

    def meaning(self, trace: AgentTrace) -> Scorer:
        return heeler.AnyOf([TextContainsOneOf(self.options), ToolInputContainsOneOf(self.options)])


@dataclass(eq=False, repr=False)
class IterationCountUnder(DerivedScorer):
    """There were fewer than ``n`` model calls."""

    n: PositiveCount

    def meaning(self, trace: AgentTrace) -> Scorer:
        if _only_states_its_count(trace):
            return heeler.MetadataEquals("iterations", Range(max=self.n - 1))
        return heeler.MaxModelRequests(self.n - 1)


@dataclass(eq=False, repr=False)
class IterationCountAtLeast(DerivedScorer):
    """There were at least ``n`` model calls."""

    n: PositiveCount

    def meaning(self, trace: AgentTrace) -> Scorer:
        if _only_states_its_count(trace):
            return heeler.MetadataEquals("iterations", Range(min=self.n))
        return heeler.MinModelRequests(self.n)


def _only_states_its_count(trace: AgentTrace) -> bool:
    """Recognise a trace of AgentEval's, which has no model calls but may state their number."""
    return "iterations" in trace.metadata and all(span.kind != "llm" for span in trace.spans)


@dataclass(eq=False, repr=False)
class Judge(DerivedScorer):
    """A model's vote on a rubric, as AgentEval writes it.

    This is a scenario's ``judge`` block. It names no model, so the project's settings have to.
    """

    rubric: Text
    votes: PositiveCount = 1
    passThreshold: Share | None = None  # noqa: N815 - as AgentEval spells it

    def __post_init__(self) -> None:
        super().__post_init__()
        self._judge = heeler.LLMJudge(self.rubric, votes=self.votes, vote_share=self.passThreshold)

    def meaning(self, trace: AgentTrace) -> Scorer:
        return self._judge


def _files_listed_by(path: Path) -> list[Path] | None:
    """Return the scenario files that a manifest lists. Its other keys are notes for people."""
    if not path.name.endswith(("manifest.yaml", "manifest.yml")):
        return None
    match read_yaml(path):
        case [YamlMap() as manifest] if "scenarios" in manifest:
            entries = manifest["scenarios"]
        case _:
            return None
    where = f"{manifest.where('scenarios')}: scenarios"
    if not isinstance(entries, list) or not entries:
        raise HeelerError(f"{where}: expected a list of one file or more")
    files = []
    for number, entry in enumerate(entries, 1):
        name = entry.get("file") if isinstance(entry, dict) else entry
        # A Python file is refused, since data never names code to run.
        if not isinstance(name, str) or not name.lower().endswith(_DATA_SUFFIXES):
            raise HeelerError(f"{where}: entry {number} names no YAML or JSON file")
        file = path.parent / name
        if not file.is_file():
            raise HeelerError(f"{where}: there is no file {file}")
        files.append(file)
    return files


def _schemas(one_of: object) -> dict[str, Any]:
    scenarios = {"type": "array", "items": {"type": ["string", "object"]}}
    return {
        "files": {"scenarios": {"$ref": "#/definitions/manifest"}},
        "definitions": {"manifest": {"properties": {"scenarios": scenarios}}},
    }


FORMAT = {
    "kinds": {
        "tool_called": ToolCalled,
        "tool_not_called": ToolNotCalled,
        "tool_input_contains_one_of": ToolInputContainsOneOf,
        "text_contains": TextContains,
        "text_contains_one_of": TextContainsOneOf,
        "text_does_not_contain": TextDoesNotContain,
        "output_contains_one_of": OutputContainsOneOf,
        "iteration_count_under": IterationCountUnder,
        "iteration_count_at_least": IterationCountAtLeast,
    },
    "case_checks": {"judge": Judge},
    "files_listed_by": _files_listed_by,
    "schemas": _schemas,
}
