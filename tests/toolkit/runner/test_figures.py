"""What is said of repeated runs."""

import pytest

import heeler as h
from helpers.traces import call, chat, failed, says, trace, user

CASE = h.TestCase("book", [h.ToolCalled("book", {"seat": "window"}), h.ContainsAnswer(["Booked"])])
SEARCH, BOOK = call("search", iteration=0), call("book", iteration=1, seat="window")
GOOD, BAD = trace(SEARCH, BOOK, answer="Booked."), trace(SEARCH, answer="No.")


def case_of(*traces):
    return h.run(h.EvalRun(CASE, each) for each in traces).cases[0]


@pytest.mark.parametrize(
    ("passing", "label", "interval"),
    [(10, "passing", (0.7225, 1)), (8, "flaky", (0.4902, 0.9433)), (0, "broken", (0, 0.2775))],
)
def test_a_rate_has_a_label_and_a_wilson_interval(passing, label, interval):
    case = case_of(*[GOOD] * passing, *[BAD] * (10 - passing))
    assert (case.label, case.interval) == (label, pytest.approx(interval, abs=1e-4))


def test_pass_at_k_is_the_chance_of_at_least_one_pass():
    report = h.run(h.EvalRun(CASE, each) for each in (GOOD, BAD, BAD, BAD))
    assert report.pass_at_k == pytest.approx({1: 0.25, 2: 0.5, 3: 0.75, 4: 1})


def test_the_spread_leaves_out_what_is_unknown_or_cut_short():
    known = [trace(total_tokens=tokens) for tokens in (10, 20, 60)]
    others = (
        trace(),
        trace(total_tokens=1, error="down"),
        trace(total_tokens=2, gaps={"steps": "x"}),
    )
    spread = case_of(*known, *others).spread
    assert (spread["tokens"], spread["cost_usd"]) == ((3, 10, 20, 60, 60, 30), None)


@pytest.mark.parametrize(
    ("bad", "parting"),
    [
        (BAD, "at step 2, passing runs call book, and these answer"),
        (
            trace(SEARCH, call("book", iteration=1, seat="aisle"), answer="Booked."),
            'at step 2, passing runs call book with seat="window", and these call book with '
            'seat="aisle"',
        ),
        (
            trace(failed("search"), answer="No."),
            "at step 1, passing runs call search, and these call search (fails)",
        ),
        (
            trace(SEARCH, call("book", iteration=0, seat="aisle")),
            "at step 1, passing runs call search, and these call book, search",
        ),
        (
            trace(SEARCH, BOOK, answer="Sorry."),
            'at step 3, passing runs answer "Booked.", and these answer "Sorry."',
        ),
        (
            trace(SEARCH, error="down"),
            "at step 2, passing runs call book, and these end in an error",
        ),
    ],
)
def test_failing_runs_part_from_passing_ones_at_one_step(bad, parting):
    [kind] = case_of(GOOD, bad, GOOD).failure_kinds
    assert str(kind.parting) == parting


def test_what_only_some_failing_runs_do_is_not_said_of_all():
    [kind] = case_of(GOOD, BAD, BAD, trace(SEARCH, call("cancel", iteration=1))).failure_kinds
    assert (kind.runs, kind.parting.runs) == (3, 2)
    assert str(kind.parting) == "at step 2, passing runs call book, and some of these answer"


def test_what_varies_among_passing_runs_is_not_blamed():
    good = [trace(call("search", iteration=0, at=n), BOOK, answer="Booked.") for n in (1, 2)]
    other_way = trace(call("recall", iteration=0), BOOK, answer="Booked.")
    [kind] = case_of(*good, other_way, trace(call("search", iteration=0, at=3))).failure_kinds
    assert kind.parting.step == 2


def test_failures_are_grouped_by_kind_with_the_commonest_first():
    rude = trace(SEARCH, BOOK, answer="Sorry.")
    kinds = case_of(GOOD, BAD, rude, rude).failure_kinds
    assert [(kind.causes, kind.runs, kind.first) for kind in kinds] == [
        (("contains_answer",), 2, 2),
        (("tool_called", "contains_answer"), 1, 1),
    ]


def test_a_failed_run_s_steps_have_the_user_s_later_messages():
    [run] = case_of(chat(user("Book"), says("Where?"), user("Rome"), says("No."))).results
    assert [(step.kind, step.output) for step in run.steps] == [
        ("llm", "Where?"),
        ("user", "Rome"),
        ("llm", "No."),
    ]
