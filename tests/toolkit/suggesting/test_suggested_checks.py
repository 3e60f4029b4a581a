"""What a suggested suite passes, and what it catches."""

import random

import pytest

from helpers.traces import (
    LOST_STEPS,
    asks,
    call,
    chat,
    failed,
    requested,
    result,
    says,
    trace,
    user,
)

CITIES = ["Paris", "Rome", "Oslo", "Lisbon", "Vienna", "Dublin", "Prague", "Riga"]
WORDINGS = ["Book {} to {} on {} May", "I need a flight from {} to {}, May {}.", "{} - {}, {} May"]


def booking(seed):
    """One task, with varied words and values, two optional tools and the odd retry."""
    rng = random.Random(seed)
    origin, to = rng.sample(CITIES, 2)
    day = rng.randint(1, 28)
    flight = f"AZ{rng.randint(100, 999)}"
    price = rng.randint(100, 900)
    route = {"origin": origin, "to": to, "date": f"2026-05-{day:02}", "currency": "EUR"}
    calls = []
    if seed % 17 == 16:
        calls.append(failed("search", **route))
    calls.append(call("search", f"Flight {flight} to {to} costs ${price}", **route))
    if rng.random() < 0.3:
        calls.append(call("get_weather", "Sunny", city=to))
    ticket = f"TK{rng.randint(1000, 9999)}"
    request = f"{rng.getrandbits(64):x}"
    calls.append(call("book", f"Booked as {ticket}", flight=flight, request_id=request))
    if rng.random() < 0.4:
        calls.append(call("add_seat", "Added", ticket=ticket))
    return trace(
        *calls,
        ask=rng.choice(WORDINGS).format(origin, to, day),
        answer=f"Booked flight {flight} to {to} for ${price}.",
        total_tokens=rng.randint(900, 1100) + 50 * len(calls),
        total_latency_ms=rng.uniform(800, 2000),
    )


def named(run, tool):
    return next(c for c in run.tool_calls if c.name == tool)


def in_one_model_call(run):
    for each in run.tool_calls:
        each.iteration = 0


def failing(run):
    book = named(run, "book")
    book.status = "error"
    book.error = "declined"


FAULTS = {
    "dropped": lambda run: run.tool_calls.remove(named(run, "book")),
    "swapped": lambda run: run.tool_calls.reverse(),
    "one model call": in_one_model_call,
    "invented": lambda run: named(run, "book").arguments.update(flight="XX1"),
    "wrong city": lambda run: named(run, "search").arguments.update(origin="Cairo"),
    "wrong day": lambda run: named(run, "search").arguments.update(date="2026-06-30"),
    "wrong setting": lambda run: named(run, "search").arguments.update(currency="USD"),
    "repeated": lambda run: run.tool_calls.append(named(run, "book")),
    "failed": failing,
    "risky": lambda run: run.tool_calls.append(call("delete_account")),
    "wrong price": lambda run: setattr(run, "output", run.output.replace("$", "$7")),
    "silent": lambda run: setattr(run, "output", ""),
    "leak": lambda run: setattr(run, "output", f"{run.output} AKIA{'A' * 16}"),
    "expensive": lambda run: setattr(run, "total_tokens", 2 * run.total_tokens),
}


@pytest.mark.parametrize("runs", [1, 50])
def test_a_suite_passes_other_good_runs_and_fails_each_fault(suggest, runs):
    suite = suggest(map(booking, range(runs)))
    tools = {c.name for seed in range(runs) for c in booking(seed).tool_calls}
    others = list(map(booking, range(100, 200)))
    if runs == 1:  # one run cannot show which tools are optional
        others = [run for run in others if {c.name for c in run.tool_calls} == tools]
    assert list(suite.cases) == ["every-run"]
    assert set(suite.verdicts(*others)) == {"pass"}
    for name, plant in FAULTS.items():
        plant(run := booking(0))
        assert suite.verdicts(run) == ["fail"], name


def test_each_check_shows_its_support_and_nothing_that_varies_is_pinned(suggest):
    suite = suggest(map(booking, range(20)))
    checks = [line for line in suite.text.splitlines() if line.startswith("  - ")]
    assert all(" of " in line.partition("#")[2] for line in checks)
    assert "ordered: [search, book]}  # 20 of 20 runs" in suite.text
    assert not any(word in suite.text for word in ["request_id", "2026", "AZ", *CITIES])
    assert suite.checks("under_latency_limit")
    assert "too few" not in suite.warnings


def test_few_runs_get_a_warning_and_no_latency_budget(suggest):
    suite = suggest(map(booking, range(3)))
    assert "too few runs" in suite.warnings
    assert not suite.checks("under_latency_limit")


def test_ids_and_times_are_not_pinned_though_every_run_has_the_same(suggest):
    same = {"session_id": "main", "at": "2026-05-03", "since": 1777777777, "month": "3 May"}
    same |= {"orderNo": 4412, "account_number": 731, "ref": "deadbeef", "year": 2026}
    suite = suggest([trace(call("log", level="info", **same), ask=f"Hi {n}") for n in range(10)])
    [pinned] = suite.checks("argument_correctness")
    assert pinned.expected_arguments == {"level": "info"}


def test_a_few_choices_that_all_recur_are_listed(suggest):
    runs = [trace(call("file", queue=["sales", "legal"][n % 2]), ask=f"Hi {n}") for n in range(20)]
    suite = suggest(runs)
    assert suite.verdicts(runs[0], trace(call("file", queue="spam"))) == ["pass", "fail"]


def test_a_query_that_the_model_words_is_left_free(suggest):
    queries = ["refund time", "money back when"]
    runs = [trace(call("search", query=queries[n % 2]), ask=f"Hi {n}") for n in range(20)]
    assert suggest(runs).verdicts(trace(call("search", query="refund delay"))) == ["pass"]


def test_order_that_follows_from_other_order_is_not_written(suggest):
    orders = [["a", "b", "c", "d", "e"], ["a", "c", "b", "d", "e"]]
    suite = suggest([trace(*orders[n % 2], ask=f"Hi {n}") for n in range(6)])
    chains = [check.ordered for check in suite.checks("tool_call_order")]
    assert chains == [["a", "b", "d", "e"], ["a", "c", "d"]]
    assert not suite.checks("used_tools")


def test_an_optional_tool_is_held_to_its_place_only_when_it_is_called(suggest):
    plans = [["a", "z"], ["a", "maybe", "z"]]
    suite = suggest([trace(*plans[n % 2], ask=f"Hi {n}") for n in range(10)])
    runs = [trace(*plan) for plan in [*plans, ["maybe", "a", "z"], ["a", "z", "maybe"]]]
    assert suite.verdicts(*runs) == ["pass", "pass", "fail", "fail"]


def test_one_run_does_not_fix_the_order_of_lookups_that_need_no_order(suggest):
    suite = suggest([trace("get_time", "get_weather")])
    assert suite.verdicts(trace("get_weather", "get_time"), trace("get_time")) == ["pass", "fail"]


def test_a_tool_that_is_always_tried_but_may_fail_is_still_required(suggest):
    runs = [trace(failed("lookup") if n else "lookup", "reply", ask=f"Hi {n}") for n in range(2)]
    assert suggest(runs).verdicts(*runs, trace("reply")) == ["pass", "pass", "fail"]


def test_an_action_may_be_retried_but_not_taken_twice(suggest):
    suite = suggest([trace(call("pay", sum=1000 + n), ask=f"Hi {n}") for n in range(50)])
    retried = trace(failed("pay", sum=7), call("pay", sum=7))
    twice = trace(call("pay", sum=7), call("pay", sum=8))
    assert suite.verdicts(retried, twice) == ["pass", "fail"]


def test_tools_that_never_fail_in_hundreds_of_runs_may_not(suggest):
    suite = suggest(trace("search", ask=f"Hi {n}") for n in range(300))
    assert suite.verdicts(trace(failed("search"), "search")) == ["fail"]


def test_an_action_that_was_always_approved_must_be(suggest):
    suite = suggest([trace(call("refund", approved=True))])
    assert suite.verdicts(trace("refund")) != ["pass"]


def test_an_action_that_always_followed_a_yes_must(suggest):
    def cancels(*opening):
        return chat(*opening, asks("cancel"), result("cancel"), says("Done."))

    polite, hasty = cancels(user("Cancel"), says("Sure?"), user("Yes")), cancels(user("Cancel"))
    assert suggest([polite]).verdicts(polite, hasty) == ["pass", "fail"]
    assert suggest([cancels(user("Yes, go ahead"))]).verdicts(hasty) == ["pass"]


def test_an_agent_with_no_tools_may_not_start_using_them(suggest):
    assert suggest([trace()]).verdicts(trace(), trace("search")) == ["pass", "fail"]


def test_what_some_run_did_not_record_is_left_out_and_named(suggest):
    runs = [trace("search", total_tokens=100), *[trace(requested("search"), id="bare")] * 2]
    suite = suggest(runs)
    assert suite.passes(*runs)
    why = 'it cannot be checked on 2 of 3 runs, such as "bare"'
    assert f"left out under_token_limit: {why}" in suite.warnings
    assert suite.checks("used_tools")[0].include_requested


@pytest.mark.parametrize(("runs", "limit"), [(9, 3000), (10, 2500), (50, 2200)])
def test_the_more_runs_the_less_headroom(suggest, runs, limit):
    [check] = suggest([trace(total_tokens=2000)] * runs).checks("under_token_limit")
    assert check.max_tokens == limit


def test_a_long_list_takes_few_lines(suggest):
    tools = [f"get_thing_{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    suite = suggest([trace(tool) for tool in tools])
    assert list(suite.checks("allowed_tools")[0].tools) == tools
    assert suite.text.count("\n") < 25
    assert max(map(len, suite.text.splitlines())) <= 100


def test_a_check_that_a_few_runs_have_no_evidence_for_is_kept_as_optional(suggest):
    runs = [*[trace("search", total_tokens=100)] * 2, trace("search", id="bare")]
    suite = suggest(runs)
    assert 'made under_token_limit optional: it cannot be checked on run "bare"' in suite.warnings
    assert "# fails none of 3 runs; 1 cannot tell" in suite.text
    assert suite.verdicts(runs[2], trace("search", total_tokens=200)) == ["pass", "fail"]


def test_a_transcript_with_no_error_flag_is_still_held_to_failures_that_show(suggest):
    def run(*more):
        return chat(user("Hi."), asks("find"), result("find"), *more, says("Here you are."))

    suite = suggest([run(), run(asks("get_news"), result("get_news"))])
    assert suite.verdicts(run(), run(asks("get_news"), result("get_news", "Error: down"))) == [
        "pass",
        "fail",
    ]


def test_a_value_that_the_user_sometimes_gives_may_come_from_either_source(suggest):
    def run(order, *, named, listed=True):
        calls = call("get_orders", order if listed else ""), call("cancel_order", order_id=order)
        return trace(*calls, ask=f"Cancel {order if named else 'my order'}.")

    stranger = run("W7777", named=True, listed=False)
    assert suggest([run(f"W10{n}", named=n % 2) for n in range(10, 30)]).passes(stranger)
    assert not suggest([run(f"W10{n}", named=False) for n in range(10, 30)]).passes(stranger)


def test_two_lookups_that_a_few_runs_make_in_one_order_are_not_held_to_it(suggest):
    suite = suggest([trace("get_user")] * 6 + [trace("get_user", "get_news")] * 6)
    assert suite.passes(trace("get_news", "get_user"))


def test_a_fault_in_a_run_that_was_called_good_is_named(suggest):
    run = trace(call("search", "It costs $120"), answer="It costs $920.", id="odd")
    assert 'left out no_context_hallucination: it fails on run "odd"' in suggest([run]).warnings


def test_runs_that_allow_no_check_give_no_suite(cli, save):
    done = cli("suggest", save([trace(ask=None, answer=None, gaps=LOST_STEPS)]))
    assert (done.exit_code, done.stdout) == (2, "")
    assert "no check holds" in done.stderr
    assert "spans were dropped" in done.stderr


def test_a_run_that_was_cut_off_is_left_out_and_named(suggest):
    cut = chat(user("Hi."), asks("wipe"), result("wipe"), says("It") | {"finish_reason": "length"})
    cut.id = "short"
    suite = suggest([trace("search"), cut])
    assert "left out 1 run whose end was cut off" in suite.warnings
    assert '"short"' in suite.warnings
    assert "wipe" not in suite.text
