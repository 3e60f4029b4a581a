import json
import re

import pytest
from jsonschema import Draft7Validator

import heeler as h
from heeler._scorers.base import decorated_scorers
from heeler_toolkit.suite_formats import read_yaml
from helpers.traces import ROOT

COMMITTED = (ROOT / "docs/suite.schema.json").read_text("utf-8")
VALIDATOR = Draft7Validator(json.loads(COMMITTED))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STARTER = ROOT / "toolkit/heeler_toolkit/_cli/starter/refund.yaml"
FILES = [*ROOT.glob("examples/*/suite.yaml"), STARTER]
SUITES = {f"{path.parent.name}/{path.name}": path.read_text("utf-8") for path in FILES} | {
    f"{page.stem}-{number}": text
    for page in PAGES
    for number, text in enumerate(re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text("utf-8")))
}


def problems(write, text, validator=VALIDATOR):
    [document] = read_yaml(write("suite.yaml", text))
    return [error.message for error in validator.iter_errors(document)]


def test_the_committed_schema_is_current(cli):
    decorated_scorers.clear()  # the scorers of other test modules
    assert cli("schema").stdout == COMMITTED, "run: heeler schema -o docs/suite.schema.json"
    Draft7Validator.check_schema(VALIDATOR.schema)


@pytest.mark.parametrize("text", SUITES.values(), ids=SUITES)
def test_it_accepts_the_examples_and_the_docs(write, text):
    assert problems(write, text) == []


@pytest.mark.parametrize(
    "text",
    [
        "- {id: 7, traces: [a], select: {id: [1]}, asserts: [{kind: refusal, critical: true}]}",
        "turns: [Hi, {user_message: Go, seat: 1}, {input: Bye, asserts: [{kind: status_ok}]}]",
        "asserts: [{kind: not, scorer: {kind: contains_answer, required: [120]}}]",
        "asserts: [{kind: tool_called, name: a, arguments: {b: [{$range: [1, null]}]}}]",
        "asserts: [{kind: metadata_equals, key: a, value: {$equals: {$gt: 5}}}]",
        "asserts: [{kind: argument_correctness, tool_name: a, expected_arguments: {b: 1}, "
        "occurrence: 0}]",
        "asserts: [{kind: citations_resolve, known_sources: {E1: text}}]",
        "{name: a, trace_id: b, assertions: [{type: STATUS_OK, target: null}]}",
        "{asserts: [], judge: {rubric: Be kind., votes: 3, passThreshold: 0.66}}",
        "{name: bench, scenarios: [a.yaml, {file: b.yaml}]}",
    ],
)
def test_it_accepts_every_form(write, text):
    assert problems(write, text) == []


@pytest.mark.parametrize(
    ("text", "culprit"),
    [
        ("assert: [{kind: status_ok}]", "'assert'"),
        ("asserts: [{kind: used_tool, required: [a]}]", "'used_tool'"),
        ("asserts: [{kind: used_tools, required: [a], include_fail: true}]", "'include_fail'"),
        ("asserts: [{kind: used_tools}]", "'required'"),
        ("asserts: [{kind: used_tools, required: search}]", "'search'"),
        ("asserts: [{kind: used_tools, required: []}]", "[]"),
        ("asserts: [{kind: max_tool_calls, max_calls: -1}]", "-1"),
        ("asserts: [{kind: every_claim_has_citation, preset: regulatd}]", "'regulatd'"),
        ("asserts: [{kind: tool_called, name: a, arguments: {b: {$regx: c}}}]", "$regx"),
        ("cases: [{id: a, asserts: [{kind: any_of, scorers: [{kind: refusl}]}]}]", "'refusl'"),
        ("turns: [{input: Hi, asserts: [{kind: status_ok, optional: maybe}]}]", "'maybe'"),
        ("{judge: {rubrik: a}}", "'rubrik'"),
        ("{name: a, trace_id: b, assertions: [{type: STATUS_OKAY}]}", "'STATUS_OKAY'"),
    ],
)
def test_it_rejects_a_typo_as_the_loader_does(write, text, culprit):
    assert culprit in " ".join(problems(write, text))
    with pytest.raises(h.HeelerError):
        h.load_suite("suite.yaml")


def test_it_covers_a_plugins_scorers(cli, write):
    plugin = '''
        import heeler

        @heeler.scorer
        def at_most_words(trace, limit: int = 50, language=None):
            """The answer is short."""
            return len(trace.output.split()) <= limit
    '''
    write("schema_plugin.py", plugin)
    text = cli("schema", "--plugin", "schema_plugin").stdout
    assert "The answer is short." in text
    validator = Draft7Validator(json.loads(text))
    check = "asserts: [{kind: at_most_words, limit: %s, language: [en]}]"
    assert problems(write, check % 3, validator) == []
    assert problems(write, check % "few", validator) == ["'few' is not of type 'integer'"]


def test_it_may_be_kept_beside_the_suites(cli):
    cli("init")
    cli("schema", "-o", "evals/suite.schema.json")
    assert cli("run").exit_code == 0
