"""Each kind of alert, on stores small enough to check by eye."""

from datetime import timedelta

import pytest

from heeler import ToolCall
from helpers.traces import call, failed


@pytest.fixture(params=["with history", "with none"])
def either(scene, request):
    """The scene, once with a healthy history and once with none."""
    if request.param == "with history":
        scene.history(total_tokens=1000, total_cost_usd=0.01)
    return scene


@pytest.mark.parametrize(
    ("good", "bad", "alerts"),
    [(3, 3, True), (4, 2, True), (5, 1, False), (7, 3, False), (1, 4, False)],
)
def test_an_error_rate_above_30_percent_of_more_than_five_calls(either, good, bad, alerts):
    either.add(bad, ago=20, every=2, error="boom")
    either.add(good)
    assert either.check() == ["error_rate"] * alerts


def test_an_error_rate_says_what_failed_and_hides_a_key(scene):
    scene.add(3, ago=10)
    last = scene.add(3, error="401: bad key sk-proj-" + "a1B2" * 12)
    scene.check()
    [incident] = scene.incidents
    assert (incident.agent, incident.action, incident.trace_id) == ("support", "run", last)
    assert incident.message == (
        '3 of the last 6 calls failed (50%); the latest error is "401: bad key [masked]"'
    )


@pytest.mark.parametrize(("bad", "alerts"), [(2, False), (5, True)])
def test_an_action_that_fails_now_and_then_needs_more_than_bad_luck(scene, bad, alerts):
    scene.history(100)
    scene.add(4, ago=200, every=100, error="boom")
    scene.add(bad, ago=20, every=3, error="boom")
    scene.add(6 - bad)
    assert scene.check() == ["error_rate"] * alerts


@pytest.mark.parametrize(("every", "alerts"), [(0.1, False), (5, True)])
def test_prompt_retries_are_one_piece_of_bad_luck(scene, every, alerts):
    scene.history(200)
    scene.add(4, ago=200, every=100, error="boom")
    scene.add(4, ago=90)
    for ago, ask in ((40, "One."), (1, "Two.")):
        scene.add(3, ago=ago, every=every, ask=ask, error="503")
    assert scene.check() == ["error_rate"] * alerts


def test_all_of_a_long_outage_is_counted(scene):
    scene.add(10, ago=60)
    scene.add(30, error="boom")
    scene.check()
    assert scene.incidents[0].message.startswith("30 of the last 30 calls failed")


def test_an_action_that_has_always_failed_is_no_excuse(scene):
    scene.history(error="boom")
    scene.add(6, error="boom")
    assert scene.check() == ["error_rate"]


@pytest.mark.parametrize(
    ("odd", "kind", "words"),
    [
        ({"total_latency_ms": 30_000}, "latency", "a call took 30.0 s; the usual is 2.0 s"),
        ({"size": 2600}, "output_size", "a call returned 2,600 characters; the usual is 500"),
        ({"size": 45}, "output_size", "a call returned 45 characters"),
        ({"size": 0}, "output_size", "a call returned 0 characters"),
        ({"total_tokens": 4000}, "tokens", "a call used 4,000 tokens; the usual is 1,000 tokens"),
        ({"total_cost_usd": 0.5}, "cost", "a call cost $0.5; the usual is $0.01"),
    ],
)
@pytest.mark.parametrize("ago", [1, 22, 60])
def test_one_outlier_among_steady_calls(either, odd, kind, words, ago):
    usual = {"total_tokens": 1000, "total_cost_usd": 0.01}
    for at, (latency, size) in enumerate([(1800, 450), (2000, 500), (2000, 500), (2300, 540)]):
        either.add(ago=10 + 10 * at, total_latency_ms=latency, size=size, **usual)
    example = either.add(ago=ago, **usual | odd)
    assert either.check() == [kind]
    assert words in either.incidents[0].message
    assert either.incidents[0].trace_id == example


@pytest.mark.parametrize(
    "near", [{"total_latency_ms": 19_000}, {"size": 2400}, {"size": 60}, {"total_tokens": 2900}]
)
def test_within_the_thresholds_nothing_is_said(either, near):
    either.add(20, ago=30, total_tokens=1000)
    either.add(10, **near)
    assert either.check() == []


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ({"error": "boom"}, "error_rate"),
        ({"size": 0}, "output_size"),
        ({"total_latency_ms": 30_000}, "latency"),
    ],
)
def test_a_new_fault_is_not_diluted_by_the_healthy_window(either, fault, kind):
    for latency, size in ((700, 150), (2000, 500), (6000, 1500)):
        either.add(35, ago=15 + size / 1000, every=3, total_latency_ms=latency, size=size)
    either.add(10, **fault)
    assert either.check() == [kind]


@pytest.mark.parametrize("history", [3, 40])
def test_a_window_in_which_every_call_is_bad(scene, history):
    scene.add(history, ago=300)
    scene.add(24, every=5, size=0, total_latency_ms=30_000)
    assert scene.check() == ["latency", "output_size"]


def test_a_fault_that_fills_most_of_the_only_window(scene):
    scene.add(4, ago=60)
    scene.add(8, total_latency_ms=30_000)
    assert scene.check() == ["latency"]


def test_a_daily_agent_is_judged_over_several_days(scene):
    for day in range(4, 44):
        scene.add(ago=1440 * day + 1, total_latency_ms=[900, 2000, 5000][day % 3])
    scene.add(4, every=1440, total_latency_ms=30_000)
    assert scene.check() == ["latency"]


def test_an_outlier_is_no_news_where_there_have_been_others(scene):
    scene.add(ago=600, total_latency_ms=25_000)  # older than the sample that gives the usual
    scene.add(300, ago=130)
    scene.add(5, ago=10)
    scene.add(total_latency_ms=30_000)
    assert scene.check() == []


def test_unknown_figures_are_not_zero(scene):
    scene.history(total_tokens=1000)
    scene.history(agent="mail", size=None, total_latency_ms=None)
    scene.add(10, total_latency_ms=None)
    scene.add(10, agent="mail", total_tokens=1000, total_cost_usd=0.1)
    assert scene.check() == []


def test_a_jump_in_cost_has_its_own_alert_unless_tokens_explain_it(scene):
    scene.history(total_tokens=1000, total_cost_usd=0.01)
    scene.add(5, ago=20, total_tokens=5000, total_cost_usd=0.05)
    assert scene.check() == scene.check() == ["tokens"]
    scene.add(10, total_tokens=5000, total_cost_usd=0.8)
    assert scene.check() == ["cost", "tokens"]


@pytest.mark.parametrize(("before", "now", "alerts"), [(500, 5, 1), (500, 1, 0), (None, 20, 0)])
def test_runs_that_stop_recording_an_answer(scene, before, now, alerts):
    scene.history(size=before)
    scene.add(10, ago=30, size=before)
    scene.add(now, size=None)
    assert scene.check() == ["output_size"] * alerts
    assert [i.message[:51] for i in scene.incidents] == alerts * [
        "5 of 5 recent runs ended with no answer recorded (1"
    ]


@pytest.mark.parametrize(
    ("runs", "ago", "usual_ms", "alerts"),
    [(8, 20, 2000, True), (3, 20, 2000, False), (8, 1, 2000, False), (8, 20, 1_800_000, False)],
    ids=["stuck", "a restart", "still running", "a slow agent"],
)
def test_runs_that_never_end(scene, runs, ago, usual_ms, alerts):
    scene.history(total_latency_ms=usual_ms)
    scene.add(runs, ago=ago, status="incomplete", size=None, total_latency_ms=None)
    assert scene.check() == ["error_rate"] * alerts
    assert all("stopped short or have not ended" in i.message for i in scene.incidents)


def test_an_action_whose_runs_never_had_an_end_recorded_is_left_alone(scene):
    scene.history(status="incomplete", size=None)
    scene.add(20, ago=20, status="incomplete", size=None)
    assert scene.check() == []


def test_answers_that_were_cut_short_have_a_size_but_neither_fail_nor_succeed(scene):
    scene.history()
    scene.add(20, ago=10, status="incomplete", size=0)
    scene.add(20, ago=10, status="incomplete", size=None, total_latency_ms=30_000)
    scene.add(6, ago=40, error="boom")
    assert scene.check() == ["error_rate", "output_size"]
    assert any("6 of the last 6" in incident.message for incident in scene.incidents)


def test_a_brief_outage_that_is_over_is_left_alone(scene):
    scene.history(200)
    scene.add(60, ago=6)
    scene.add(8, ago=5, every=0.05, error="503")
    scene.add(3)
    assert scene.check() == []


def test_an_action_that_varies_widely_needs_a_second_outlier(scene):
    for latency in (1000, 2000, 4000):
        scene.history(total_latency_ms=latency)
    scene.add(ago=2, total_latency_ms=30_000)
    assert scene.check() == []
    scene.add(total_latency_ms=30_000)
    assert scene.check() == ["latency"]


def test_tiny_figures_are_not_worth_an_alert(either):
    either.add(10, agent="quick", ago=10, size=2, total_latency_ms=0.2)
    either.add(5, agent="quick", size=30, total_latency_ms=15)
    assert either.check() == []


def test_agents_and_actions_are_judged_apart(scene):
    scene.add(40, agent="mail", metadata={"heeler.action": "read"})
    scene.add(40, metadata={"heeler.action": "send"}, total_latency_ms=30_000)
    scene.add(6, agent="mail", ago=50, metadata={"heeler.action": "send"}, error="boom")
    assert scene.check() == ["error_rate"]
    assert scene.incidents[0].topic[:3] == ("mail", "send", False)


@pytest.mark.parametrize(
    ("earlier", "size", "alerts"), [(1, 40, 1), (1, 200, 0), (3, 120, 1), (3, 300, 0)]
)
def test_the_same_input_giving_another_size(scene, earlier, size, alerts):
    scene.add(earlier, ago=10, ask="Summarise it.", size=480 if earlier == 1 else 500)
    scene.add(ask="Summarise it.", size=size)
    assert scene.check() == ["same_input"] * alerts


def test_sizes_that_swap_between_inputs_are_seen_though_none_is_unusual(scene):
    for ask, size in (("long", 1500), ("short", 150), ("middling", 500)):
        scene.history(10, ask=ask, size=size)
    scene.add(ask="long", size=150)
    assert scene.check() == ["same_input"]
    assert "gave 1,500 characters now gave 150" in scene.incidents[0].message


def test_a_short_refusal_is_news_only_the_first_time(scene):
    for agent in ("support", "mail"):
        for ask, size in (("long", 1500), ("short", 150), ("middling", 500)):
            scene.history(10, agent=agent, ask=ask, size=size)
        scene.add(agent=agent, ask="long", size=25)
    scene.add(ago=500, size=30)
    assert scene.check() == ["same_input"]
    assert scene.incidents[0].agent == "mail"


def test_one_call_retried_47_times_among_many_that_work(scene):
    scene.add(400, every=0.03)
    scene.add(47, every=10 / 46, ask="Send it.", error="401")
    assert scene.check() == ["repeated_failure"]
    assert "failed 47 times in a row, in 10 minutes" in scene.incidents[0].message


def test_a_tool_call_retried_within_a_run_that_ends_well(scene):
    scene.add(tool_calls=[call("search"), *[failed("send", to="a")] * 47])
    assert scene.check() == ["error_rate", "repeated_failure"]
    assert {incident.topic[:3] for incident in scene.incidents} == {("support", "send", True)}


def test_failures_that_are_not_one_call_in_a_row(scene):
    unknown = ToolCall("send", None, error="timeout")
    for number in range(6):
        calls = [failed("get", id=1), *[call("get", id=1)] * 4, unknown, *[call("send")] * 4]
        scene.add(ago=10 - number, tool_calls=calls)
    assert scene.check() == []


def test_a_slow_tool_and_one_that_keeps_finding_nothing(scene):
    def search(ago, seconds, found):
        start = scene.now - timedelta(minutes=ago)
        times = {"started_at": start, "ended_at": start + timedelta(seconds=seconds)}
        scene.add(ago=ago, tool_calls=[ToolCall("search", {"q": ago}, found, **times)])

    for ago in range(20, 30):
        search(ago, 0.3, "x" * 400)
    search(10, 9, "")
    assert scene.check() == ["latency"]
    for ago in (6, 5, 4, 3, 2, 1):
        search(ago, 0.3, "")
    assert scene.check() == ["output_size"]


@pytest.mark.parametrize("every", [60, 24 * 60])
def test_a_rare_action_that_keeps_failing_on_new_inputs(scene, every):
    scene.add(10, ago=6 * every, every=every)
    scene.add(5, ago=1, every=every, error="boom")
    assert scene.check() == []
    scene.wait(minutes=every)
    scene.add(error="boom")
    assert scene.check() == ["error_rate"]
    assert scene.incidents[0].message.startswith("6 of the last 6 calls failed (100%, against 0%")
    for _ in range(3):
        scene.wait(minutes=every)
        scene.add()
    assert scene.check() == []
    scene.wait(minutes=every)
    scene.add(error="boom")
    assert scene.check() == []


def test_a_burst_of_failures_is_no_news_as_it_leaves_the_window(scene):
    scene.add(8, ago=119.9, every=0.1, error="boom")
    assert scene.check() == []


@pytest.mark.parametrize(("tokens", "kinds"), [(50_000, ["tokens"]), (10, [])])
def test_what_a_run_spent_counts_though_it_failed(either, tokens, kinds):
    def add(runs, tokens, **fields):
        either.add(runs, total_tokens=tokens, total_cost_usd=tokens / 100_000, **fields)

    add(30, 1000, ago=10)
    add(3, tokens, error="too many turns")
    assert either.check() == kinds
    either.wait(minutes=10)
    add(4, 10, error="refused")
    assert set(kinds) <= set(either.check()), "failing early is no recovery"
    either.wait(minutes=40)
    add(30, 1000)
    assert either.check() == []
