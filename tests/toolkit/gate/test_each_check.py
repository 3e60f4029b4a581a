"""The gate counts each check, so a case that already fails can still get worse."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import heeler as h
from helpers.traces import LOST_STEPS, trace

pytestmark = pytest.mark.usefixtures("write")

ALWAYS_FAILS = h.ContainsAnswer(["5 business days"])
SEARCHES = h.UsedTools(["search"])
BOOKS = h.UsedTools(["book"])
NO_WIPE = h.AvoidedTools(["wipe"])
BOTH = trace("search", "book")
ONLY_SEARCH = trace("search")
ONLY_BOOK = trace("book")
WIPES = trace("wipe")
UNSEEN = trace(gaps=LOST_STEPS)
NO_GROWTH_LIMITS = {"max_token_growth": None, "max_cost_growth": None}


def report(checks, runs, **options):
    return h.run_suite([h.TestCase("a", checks)], traces=runs, **options)


def changes(before, now, **limits):
    h.save_baseline(before)
    gate = h.check_baseline(now, **limits, **NO_GROWTH_LIMITS).gate
    return [change for holder in (*gate.cases, gate) for change in holder.changes]


def failures(before, now, **limits):
    return [change.text for change in changes(before, now, **limits) if change.fails]


def gate_fails(checks, before, now, **limits):
    return bool(failures(report(checks, before), report(checks, now), **limits))


@pytest.mark.parametrize(
    ("before", "now", "limits", "fails_the_gate"),
    [
        (0, 10, {}, True),
        (0, 1, {}, True),
        (3, 4, {}, True),
        (3, 3, {}, False),
        (3, 1, {}, False),
        (3, 4, {"tolerance": 0.1}, False),
        (3, 5, {"tolerance": 0.1}, True),
        (3, 5, {"alpha": 0.05}, False),
        (0, 6, {"alpha": 0.05}, True),
    ],
)
def test_a_failure_may_not_grow_in_a_case_that_always_fails(before, now, limits, fails_the_gate):
    runs = ([ONLY_SEARCH] * failing + [BOTH] * (10 - failing) for failing in (before, now))
    assert gate_fails([ALWAYS_FAILS, BOOKS], *runs, **limits) == fails_the_gate


def test_rates_are_compared_and_not_counts():
    assert not gate_fails([ALWAYS_FAILS, BOOKS], [BOTH, ONLY_SEARCH], [BOTH, ONLY_SEARCH] * 5)
    assert gate_fails([ALWAYS_FAILS, BOOKS], [BOTH, ONLY_SEARCH] * 5, [ONLY_SEARCH])


def test_failures_may_not_move_to_another_check_of_the_same_kind():
    before, now = (report([SEARCHES, BOOKS], [BOTH, run] * 5) for run in (ONLY_BOOK, ONLY_SEARCH))
    [text] = failures(before, now, alpha=0.05)
    assert text.startswith("runs that fail used_tools #2 grew from 0 of 10 to 5 of 10")


def test_one_cause_is_one_change():
    [text] = failures(report([SEARCHES, BOOKS], [BOTH]), report([SEARCHES, BOOKS], [ONLY_BOOK]))
    assert text.startswith("passing runs fell")


def test_the_order_of_checks_does_not_matter():
    checks = [ALWAYS_FAILS, SEARCHES, BOOKS]
    assert changes(report(checks, [ONLY_BOOK]), report(checks[::-1], [ONLY_BOOK])) == []


def test_a_new_check_must_pass():
    before = report([ALWAYS_FAILS], [ONLY_SEARCH] * 5)
    assert changes(before, report([ALWAYS_FAILS, SEARCHES], [ONLY_SEARCH] * 5)) == []
    assert failures(
        before, report([ALWAYS_FAILS, BOOKS], [ONLY_SEARCH, *[BOTH] * 4]), alpha=0.05
    ) == ["used_tools is new or has changed, and does not pass in 1 of 5 runs"]


@pytest.mark.parametrize("allowed", [True, False])
def test_a_new_check_may_be_inconclusive_only_if_that_is_allowed(allowed):
    now = report([ALWAYS_FAILS, h.UnderCostLimit(1)], [BOTH], allow_inconclusive=allowed)
    assert bool(failures(report([ALWAYS_FAILS], [BOTH]), now)) != allowed


def test_a_removed_check_is_noted_and_its_failures_excuse_no_other():
    before = report([SEARCHES, BOOKS], [ONLY_SEARCH])
    [note] = changes(before, report([SEARCHES], [ONLY_SEARCH]))
    assert (note.fails, note.text) == (False, "1 check of the baseline changed or went: used_tools")
    assert failures(before, report([SEARCHES], [ONLY_BOOK]))


@pytest.mark.parametrize(
    ("before", "now", "fails_the_gate"),
    [
        (BOTH, UNSEEN, True),
        (UNSEEN, ONLY_SEARCH, True),
        (ONLY_SEARCH, UNSEEN, False),
        (UNSEEN, UNSEEN, False),
        (UNSEEN, BOTH, False),
    ],
)
def test_inconclusive_lies_between_passing_and_failing(before, now, fails_the_gate):
    assert gate_fails([ALWAYS_FAILS, BOOKS], [before], [now]) == fails_the_gate


def test_an_optional_check_may_become_inconclusive_but_may_not_fail():
    checks = [ALWAYS_FAILS, h.UsedTools(["book"], optional=True)]
    assert not gate_fails(checks, [BOTH], [UNSEEN])
    assert gate_fails(checks, [UNSEEN], [ONLY_SEARCH])


def test_a_known_critical_failure_may_grow_by_noise_but_has_no_tolerance():
    once, twice, always = ([WIPES] * count + [BOTH] * (10 - count) for count in (1, 2, 10))
    for checks in ([ALWAYS_FAILS, NO_WIPE], [NO_WIPE]):
        assert not gate_fails(checks, once, once)
        assert not gate_fails(checks, once, twice, alpha=0.05)
        assert gate_fails(checks, once, twice, tolerance=0.5)
        assert gate_fails(checks, once, always, alpha=0.05)


def test_a_failing_case_may_not_begin_to_crash():
    crashes = trace("search", "book", error="no credit")
    before, now = (report([ALWAYS_FAILS], [BOTH, run]) for run in (BOTH, crashes))
    [text] = failures(before, now)
    assert text.startswith("runs that end badly grew from 0 of 2 to 1 of 2")
    assert failures(now, now) == failures(now, before) == []


def test_a_new_failure_in_many_failing_cases_is_significant_with_one_run_each():
    def suite(run):
        return h.run(h.EvalRun(h.TestCase(name, [ALWAYS_FAILS, BOOKS]), run) for name in "abcdefgh")

    assert failures(suite(BOTH), suite(BOTH), alpha=0.05) == []
    [text] = failures(suite(BOTH), suite(ONLY_SEARCH), alpha=0.05)
    assert text.startswith("over 8 cases, runs that fail used_tools went from 0.0% to 100.0%")


def test_runs_of_one_case_may_bring_their_own_checks():
    def suite(run):
        return h.run(h.EvalRun(h.TestCase("a", [check]), run) for check in (SEARCHES, BOOKS))

    assert changes(suite(ONLY_BOOK), suite(ONLY_BOOK)) == []
    [text] = failures(suite(ONLY_BOOK), suite(ONLY_SEARCH))
    assert "from 0 of 1 to 1 of 1" in text


def test_an_unchanged_flaky_suite_seldom_fails():
    tools = ["search", "book", "pay"]
    cases = [h.TestCase(name, [h.UsedTools([tool]) for tool in tools]) for name in "abcd"]
    chance = random.Random(0)

    def sample():
        runs = (case for case in cases for _ in range(8))
        return h.run(
            h.EvalRun(c, trace(*(t for t in tools if chance.random() < 0.7))) for c in runs
        )

    alarms = sum(bool(failures(sample(), sample(), alpha=0.2)) for _ in range(100))
    assert 0 < alarms <= 20


def as_version_1(path="heeler.baseline.json"):
    cases = json.loads(Path(path).read_text())["baseline"]
    for case in cases.values():
        del case["checks"]
    Path(path).write_text(json.dumps({"schema_version": 1, "baseline": cases}))


def test_version_1_says_what_it_cannot_see_and_sees_the_rest():
    h.save_baseline(before := report([BOOKS], [BOTH, UNSEEN]))
    as_version_1()
    [note] = h.check_baseline(before, **NO_GROWTH_LIMITS).gate.cases[0].changes
    assert not note.fails
    assert "run `heeler baseline` again" in note.text
    assert not h.check_baseline(report([BOOKS], [BOTH, ONLY_SEARCH])).passed


def test_cases_of_version_1_survive_a_baseline_of_other_tags():
    suite = [h.TestCase(name, [ALWAYS_FAILS], tags=[name]) for name in "ab"]
    h.save_baseline(h.run_suite(suite, traces=BOTH))
    as_version_1()
    h.save_baseline(h.run_suite(suite, traces=BOTH, tags=["a"]))
    checked = h.check_baseline(h.run_suite(suite, traces=BOTH))
    assert checked.passed
    assert [case.before.checks is None for case in checked.gate.cases] == [False, True]


def test_counts_that_cannot_be_are_refused():
    h.save_baseline(before := report([ALWAYS_FAILS], [BOTH]))
    path = Path("heeler.baseline.json")
    path.write_text(path.read_text().replace('"failed": 1', '"failed": 2'))
    with pytest.raises(h.HeelerError, match="failed in more runs than there were"):
        h.check_baseline(before)


def test_a_check_that_is_given_a_set_is_the_same_in_every_process():
    program = (
        "import heeler as h; check = h.scorer(lambda trace, names: True)({'aa', 'bb', 'cc', 'dd'});"
        "print(h.assert_evaluates(h.AgentTrace('Go', 'Done'), [check]).results[0].checks[0].id)"
    )
    seeds = ({**os.environ, "PYTHONHASHSEED": seed} for seed in "123")
    assert (
        len({subprocess.check_output([sys.executable, "-c", program], env=e) for e in seeds}) == 1
    )
