"""Reports name the top suspect under a failure."""

from pathlib import Path

import heeler as h
from helpers.traces import failed, trace

KEY = "sk-" + "a1" * 16


def report(*runs, checks=()):
    case = h.TestCase("book", [h.UsedTools(["book"]), *checks])
    return h.run(h.EvalRun(case, run) for run in runs)


def test_the_terminal_and_the_page_show_it(write, capsys):
    failing = report(trace("book"), trace(h.ToolCall("book", error="<b>down"), answer="Sorry."))
    failing.print()
    assert (
        'likely cause: tool_failure at tool book: book failed: "<b>down"' in capsys.readouterr().out
    )
    failing.save("report.html", "html")
    page = Path("report.html").read_text("utf-8")
    assert ("<b>tool_failure</b>" in page, "<b>down" in page) == (True, False)


def test_what_the_run_recovered_from_is_not_named():
    [case] = report(trace(failed("login"), "login")).cases
    assert case.results.suspect(0) is None


def test_a_secret_in_it_is_masked():
    run = trace(h.ToolCall("book", error=f"bad key {KEY}"), answer="Sorry.")
    [case] = report(run, checks=[h.NoSensitiveDataLeaked()]).cases
    assert case.results.suspect(0).observed == 'book failed: "bad key [masked]"'


def test_a_trace_that_cannot_be_kept_is_still_checked():
    assert report(trace(metadata={"hook": lambda: None})).cases[0].status == "fail"


class Counted:
    pickled = 0

    def __reduce__(self):
        Counted.pickled += 1
        return dict, ()


def test_only_the_first_failures_and_the_first_of_each_kind_are_kept(monkeypatch):
    monkeypatch.setattr(Counted, "pickled", 0)
    down = trace(failed("book"), answer="Sorry.", metadata={"counted": Counted()})
    too_many = trace(failed("book"), "search", answer="Sorry.", metadata={"counted": Counted()})
    [case] = report(*[down] * 80, too_many, too_many, checks=[h.MaxToolCalls(1)]).cases
    named = [index for index in range(82) if case.results.suspect(index)]
    assert named == [*range(50), 80]
    assert Counted.pickled == 51
