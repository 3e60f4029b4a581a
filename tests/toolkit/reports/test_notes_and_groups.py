"""What every format says beside the verdict, and which runs it treats as repeats."""

import json

import pytest

import heeler as h
from heeler._schema.stored import to_line
from helpers.traces import call, trace

FORMATS = ("terminal", "markdown", "html", "junit")
BOOKS = [h.UsedTools(["book"])]
LOOPS = trace(*[call("search", "nothing", city="Rome")] * 6, "book")

each_format = pytest.mark.parametrize("format", FORMATS)


@pytest.fixture
def text_of(tmp_path, capsys):
    def text_of(report, format):
        if format == "terminal":
            report.print()
            return capsys.readouterr().out
        report.save(tmp_path / "report", format)
        return (tmp_path / "report").read_text("utf-8")

    return text_of


def report(traces, checks=BOOKS, **settings):
    return h.run_suite([h.TestCase("a", checks, **settings)], traces=traces)


def two(first, second, **fields):
    return [trace("book", ask=first, **fields), trace("search", ask=second, **fields)]


@each_format
def test_a_likely_cause_in_a_passing_run_has_one_line(text_of, format):
    green = report([trace("book"), LOOPS, LOOPS])
    assert green.passed
    [line] = [line for line in text_of(green, format).splitlines() if "likely cause" in line]
    assert "run 2, like 1 other, passed" in line
    assert "likely cause" not in text_of(report([trace("book")]), format)


def test_an_unusual_run_is_analysed_however_late_and_by_any_number_of_workers(tmp_path):
    path = tmp_path / "runs.jsonl"
    path.write_bytes(b"".join(map(to_line, [*[trace("book")] * 300, LOOPS])))
    for workers in (1, 2):
        found = h.run_suite([h.TestCase("a", BOOKS)], traces=path, workers=workers).to_dict()
        assert [cause["index"] for cause in found["cases"][0]["likely_causes"]] == [300]


def test_a_likely_cause_keeps_secrets():
    loops = trace(*[call("search", "nothing", key="swordfish-77")] * 6, "book")
    suite = [h.TestCase("a", BOOKS), h.TestCase("b", [h.NoSensitiveDataLeaked(["swordfish-77"])])]
    green = h.run_suite(suite, traces=loops)
    [cause] = green.to_dict()["cases"][0]["likely_causes"]
    assert "swordfish" not in json.dumps(cause)


@each_format
@pytest.mark.parametrize("status", ["paused", "ok"])
def test_the_status_of_a_run_that_did_not_finish_is_shown(text_of, format, status):
    text = text_of(report([trace("book", status=status)]), format)
    assert ("1 run had the status paused" in text) == (status == "paused")


@each_format
def test_checks_of_one_kind_fail_in_groups_of_their_own(text_of, format):
    checks = [*BOOKS, h.UsedTools(["search"])]
    failed = report([trace("book"), trace("book"), trace("search")], checks)
    kinds = [(kind.causes, kind.runs) for kind in failed.cases[0].failure_kinds]
    assert kinds == [(("used_tools #2",), 2), (("used_tools #1",), 1)]
    assert failed.cases[0].results[0].checks[1].label == "used_tools #2"
    text = text_of(failed, format)
    assert "used_tools #1" in text
    assert "used_tools #2" in text


def test_harm_in_a_run_that_crashed_is_not_grouped_with_plain_crashes():
    runs = [trace(error="down"), trace(error="down"), trace("wipe", error="down")]
    kinds = report(runs, [*BOOKS, h.AvoidedTools(["wipe"])]).cases[0].failure_kinds
    assert [kind.causes for kind in kinds] == [("status",), ("status", "avoided_tools")]


@each_format
def test_unrelated_runs_are_not_repeats(text_of, format):
    bulk, repeated = (text_of(report(two("Book", ask)), format) for ask in ("Search", "Book"))
    assert "flaky" in repeated
    assert "passing runs" in repeated
    assert ("pass^k" in repeated) == (format != "junit")
    assert not any(words in bulk for words in ("flaky", "pass^k", "pass@k", "passing runs"))


@pytest.mark.parametrize(
    ("traces", "settings", "repeats"),
    [
        (two("Book", "Search"), {}, False),
        (two("Book", "Search", name="desk"), {"select": {"name": "desk"}}, False),
        (two(None, None), {}, False),
        (two(None, "Book"), {}, False),
        (two("Book it.", "book it"), {}, True),
        (two("Book", "Book"), {"input": "Book"}, True),
        (two("Book", "Search", metadata={"task": 1}), {"group_by": "task"}, True),
    ],
)
def test_what_counts_as_a_repeat(traces, settings, repeats):
    whole = report(traces, **settings).to_dict()
    [case] = whole["cases"]
    assert (case["repeats"], case["label"]) == (repeats, "flaky" if repeats else "mixed")
    assert whole["pass_k"] == ({"1": 0.5, "2": 0.0} if repeats else {})
    assert (case["failure_kinds"][0]["parting"] is not None) == repeats


@pytest.mark.parametrize(("asks", "label"), [((None, None), "flaky"), (("A", "B"), "mixed")])
def test_runs_paired_with_a_case_are_repeats_unless_their_inputs_differ(asks, label):
    case = h.TestCase("a", BOOKS)
    assert h.run(h.EvalRun(case, run) for run in two(*asks)).cases[0].label == label


def test_a_case_that_takes_everything_is_left_out_of_pass_k():
    suite = [h.TestCase("one", BOOKS, input="Book"), h.TestCase("all", BOOKS)]
    runs = [trace("book", ask="Book"), *two("Book", "Search")]
    assert h.run_suite(suite, traces=runs).pass_k == {1: 1, 2: 1}


@each_format
def test_a_tool_that_no_run_was_offered_has_a_line(text_of, format):
    run = trace("book", tools_offered=["book", "send_email"])
    green = report([run], [h.AvoidedTools(["send_emial"])])
    assert green.passed
    line = "the tool send_emial, which a check names in the case a; did you mean send_email?"
    assert text_of(green, format).count(line) == 1


@pytest.mark.parametrize(
    ("runs", "name", "found"),
    [
        ([trace()], "wipe", []),
        ([trace(tools_offered=["book"])], "wipe", [None]),
        ([trace(tools_offered=["book"]), trace(tools_offered=["wipe"])], "wipe", []),
        ([trace(tools_offered=["book"]), trace("wipe")], "wipe", []),
        ([trace(tools_offered=["wipe"])], "disk.wipe", []),
        ([trace(tools_offered=["book", "mcp__storage__wipe"])], "wipe", ["mcp__storage__wipe"]),
    ],
)
def test_which_names_count_as_never_offered(runs, name, found):
    tools = report(runs, [h.Not(h.UsedTools([name]))]).to_dict()["unoffered_tools"]
    assert tools == [{"name": name, "nearest": nearest, "cases": ["a"]} for nearest in found]
