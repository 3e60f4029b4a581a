import pytest

import heeler as h
from helpers.traces import call, says, trace, user

OK = "{kind: status_ok}"


def names(*paths, **options):
    return [case.name for case in h.load_suite(*paths, **options)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"asserts: [{OK}]", ["suite"]),
        (f"- {{id: a, asserts: [{OK}]}}\n- {{id: 2, asserts: [{OK}]}}", ["a", "2"]),
        (f"asserts: [{OK}]\ncases: [{{id: a}}, {{id: b}}]", ["a", "b"]),
        (f"id: a\nasserts: [{OK}]\n---\nid: b\nasserts: [{OK}]\n", ["a", "b"]),
        (f"- &base {{id: a, asserts: [{OK}]}}\n- {{<<: *base, id: b}}", ["a", "b"]),
        ('{\n\t"id": "\\ud83d\\udc15",\n\t"asserts": [{"kind": "status_ok"}]\n}', ["\U0001f415"]),
        (f"id: a\r\nasserts: [{OK}]\r\n".encode("utf-16"), ["a"]),
    ],
)
def test_forms_of_a_file(write, text, expected):
    assert names(write("suite.yaml", text)) == expected


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("NO", "NO"),
        ("on", "on"),
        ("12:30", "12:30"),
        ("2026-03-14", "2026-03-14"),
        ("1_000", "1_000"),
        ("Why not?", "Why not?"),
        ("010", 10),
        ("1e3", 1000),
        ("true", True),
        ("~", None),
        ("{$regex: '^A'}", "AZ1"),
        ("{$range: [1, 5]}", 5),
    ],
)
def test_scalars_follow_yaml_1_2(write, written, value):
    text = f"asserts: [{{kind: tool_arg_equals, tool: t, arg: x, expected: {written}}}]"
    [case] = h.load_suite(write("suite.yaml", text))
    assert case.scorers[0].score(trace(call("t", x=value))).passed


def test_a_number_used_as_text_keeps_its_spelling(write):
    [case] = h.load_suite(
        write("s.yaml", "asserts: [{kind: contains_answer, required: [007, 1.50]}]")
    )
    assert case.scorers[0].required == ["007", "1.50"]


def test_combinations_nest_and_take_the_flags(write):
    text = """
    asserts:
      - kind: any_of
        optional: true
        scorers:
          - {kind: not, scorer: {kind: used_tools, required: [a]}}
          - {kind: avoided_tools, forbidden: [b]}
    """
    [scorer] = h.load_suite(write("suite.yaml", text))[0].scorers
    assert (scorer.optional, scorer.critical) == (True, True)
    assert [scorer.score(trace(*calls)).passed for calls in ("a", "ab")] == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "suite.yaml: the suite has no cases"),
        ("cases: []", "suite.yaml: the suite has no cases"),
        ("id: a\nasserts: []", "suite.yaml:2: the case has no asserts"),
        ("just words", "suite.yaml: expected a case"),
        ("id: a\nassert: []", "suite.yaml:2: unknown key 'assert'; did you mean 'asserts'"),
        (f"asserts: [{OK}]\nasserts: []", "suite.yaml:2: the key 'asserts' is given twice"),
        (f"asserts: {OK}", "suite.yaml:1: asserts: expected a list"),
        ("asserts: [status_ok]", "suite.yaml:1: asserts: expected a check"),
        (
            "asserts:\n- kind: used_tool",
            "suite.yaml:2: unknown kind 'used_tool'; did you mean 'used_tools'",
        ),
        ("asserts:\n- kind: used_tools", "suite.yaml:2: used_tools: it needs required"),
        (
            "asserts:\n- kind: used_tools\n  required: a",
            "suite.yaml:3: used_tools: required: expected a list",
        ),
        (
            "asserts:\n- kind: tool_not_called\n  tool: a",
            "suite.yaml:3: tool_not_called: unknown key 'tool'",
        ),
        (
            "asserts:\n- {kind: regex_answer, pattern: (}",
            "suite.yaml:2: regex_answer: pattern: not a valid",
        ),
        (f"asserts: [{OK}]\ntags: smoke", "suite.yaml:2: tags: expected a list"),
        (
            f"asserts: [{OK}]\npass_threshold: 80",
            "suite.yaml:2: pass_threshold: expected a number from 0",
        ),
        (f"asserts: [{OK}]\nselect: {{nme: a}}", "suite.yaml:2: select: unknown key 'nme'"),
        (f"- asserts: [{OK}]\n- asserts: [{OK}]", "suite.yaml:1: the case needs an id"),
        (f"asserts: [{OK}]\ncases: [{{id: a}}, {{id: a}}]", "suite.yaml: two cases are named 'a'"),
        ("id: [a\nasserts: 1", "suite.yaml:2: not valid YAML"),
        ("id: !!python/object/apply:os.getcwd []", "suite.yaml:1: a value tagged"),
        ("&a [*a]", "suite.yaml: it is nested too deeply"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_cause(write, text, message):
    with pytest.raises(h.HeelerError) as raised:
        h.load_suite(write("suite.yaml", text))
    assert str(raised.value).startswith(message)


def test_a_folder_is_read_at_any_depth_with_checks_for_every_case(write):
    write("evals/_every_case.yaml", "asserts: [{kind: max_tool_calls, max_calls: 0}]")
    write("evals/a.yaml", f"asserts: [{OK}]\ntraces: runs/chat.json")
    write("evals/more/b.json", {"asserts": [{"kind": "status_ok"}], "traces": "../runs"})
    write("evals/runs/chat.json", [user("Hi"), says("Hello.")])
    write("evals/helper.py", "raise RuntimeError('not a suite')")
    write("evals/notes.md", "Notes")
    report = h.run_suite("evals")
    assert [(case.name, case.passed) for case in report.cases] == [("a", True), ("b", True)]
    assert report.checks["evaluated"] == 4


def test_a_python_suite_may_import_its_neighbours(write):
    write("evals/neighbour_of_suite.py", "NAME = 'from-python'")
    suite = """
    from heeler import AgentTrace, EvalRun, StatusOk, TestCase
    from neighbour_of_suite import NAME

    def evals():
        for _ in range(2):
            yield EvalRun(TestCase(NAME, [StatusOk()]), AgentTrace("q", "a"))
    """
    write("evals/suite.py", suite)
    assert [(c.name, c.passing_runs) for c in h.run_suite("evals").cases] == [("from-python", 2)]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def evals():\n    raise KeyError('x')", "suite.py:2: KeyError: 'x'"),
        ("def evals():\n    raise SystemExit(0)", "suite.py:2: SystemExit: 0"),
        (
            "import heeler\nheeler.UsedTools('a')",
            "suite.py:2: UsedTools: required: expected a list",
        ),
        ("def evals(:", "suite.py: SyntaxError"),
        ("x = 1", "suite.py: it has no evals() function"),
        ("def evals(): return []", "suite.py: evals() returned no cases"),
        ("def evals(): pass", "suite.py: evals() must return EvalRuns or TestCases, not NoneType"),
    ],
)
def test_a_mistake_in_a_python_suite(write, code, message):
    with pytest.raises(h.HeelerError) as raised:
        h.load_suite(write("suite.py", code))
    assert str(raised.value).startswith(message)


PLUGIN = """
import heeler

@heeler.scorer
def shorter_than(trace, limit):
    return len(trace.output) < limit

class EndsWith(heeler.Scorer):
    def __init__(self, text):
        self.text = text

    def score(self, trace):
        return heeler.ScoreResult(trace.output.endswith(self.text))
"""
CUSTOM = "asserts: [{kind: shorter_than, limit: 9}, {kind: ends_with, text: '!', critical: true}]"


def test_custom_scorers_come_from_a_plugin_module(write):
    write("my_checks.py", PLUGIN)
    [case] = h.load_suite(write("suite.yaml", CUSTOM), plugins=["my_checks.py"])
    assert [(s.score(trace()).passed, bool(s.critical)) for s in case.scorers] == [
        (True, False),
        (False, True),
    ]


def test_pyproject_names_the_suite_and_its_plugins(write):
    write("configured_checks.py", PLUGIN)
    write("checks/suite.yaml", CUSTOM)
    write("pyproject.toml", '[tool.heeler]\nsuite = "checks"\nplugins = ["configured_checks"]')
    assert names() == ["suite"]
    write("pyproject.toml", '[tool.heeler]\nplugin = ["configured_checks"]')
    with pytest.raises(h.HeelerError, match="did you mean 'plugins'"):
        names()


def test_a_custom_scorer_cannot_take_a_built_in_kind(write):
    write("shadow.py", "import heeler\n@heeler.scorer\ndef status_ok(trace): return True")
    with pytest.raises(h.HeelerError, match=r"both .*shadow.status_ok and heeler.StatusOk"):
        names(write("suite.yaml", f"asserts: [{OK}]"), plugins=["shadow.py"])


def test_checks_for_every_case_apply_however_the_suite_is_named(write):
    write("evals/_every_case.yaml", f"asserts: [{OK}]")
    write("evals/more/a.yaml", f"asserts: [{OK}]")
    for paths in (["evals/more"], ["evals/more/a.yaml"], ["evals/**/*.yaml"]):
        assert [len(case.scorers) for case in h.load_suite(*paths)] == [2]


def test_two_python_suites_each_get_their_own_neighbour(write):
    for name in "ab":
        write(f"evals/{name}/suite.py", "from cases_here import (\n    evals,\n)")
        code = f"import heeler as h\nevals = lambda: [h.TestCase('{name}', [h.StatusOk()])]"
        write(f"evals/{name}/cases_here.py", code)
    assert names("evals/*/suite.py") == ["a", "b"]
