from datetime import UTC, datetime, timedelta

import pytest

import heeler
from heeler import HeelerError, TestCase, UsedTools
from heeler_monitor._store.receiving import receive
from heeler_monitor._watchdog.incidents import accept
from heeler_monitor._watchdog.scoring import Suite
from helpers.stored_runs import OTLP, entries, one_request_per_span, recorded, together
from helpers.traces import LOST_STEPS, call

SEARCH = [call("search")]


def searches(**case):
    return Suite([TestCase("searches", [UsedTools(["search"])], **case)])


def test_each_run_is_scored_once_and_a_case_alerts_once(scene):
    suite = searches()
    scene.add(3, tool_calls=SEARCH)
    assert (scene.check(suite=suite), scene.seen.scored.runs) == ([], 3)
    assert (scene.check(suite=searches()), scene.seen.scored.runs) == ([], 0)
    example = scene.add()
    assert (scene.check(suite=suite), scene.seen.scored.runs) == (["suite"], 1)
    [incident] = scene.incidents
    assert incident.message.startswith('1 of 4 new runs did not pass "searches": used_tools: fail')
    assert incident.trace_id == example

    scene.add()
    scene.add(5, tool_calls=SEARCH)
    assert scene.check(suite=suite) == scene.check(suite=suite) == scene.check() == ["suite"]
    for still_open in (["suite"], ["suite"], []):
        scene.add(tool_calls=SEARCH)
        assert scene.check(suite=suite) == still_open
        scene.wait(minutes=50)
    assert scene.check(suite=suite) == []
    assert len(scene.incidents) == 1


def test_inconclusive_does_not_pass(scene):
    scene.add(gaps=LOST_STEPS)
    assert scene.check(suite=searches()) == ["suite"]
    assert "used_tools: inconclusive" in scene.incidents[0].message


def test_a_case_takes_only_the_runs_that_it_selects(scene):
    scene.add(2, agent="mail")
    scene.add(tool_calls=SEARCH)
    assert scene.check(suite=searches(select={"name": "support"})) == []
    assert scene.seen.scored == (3, 2)
    assert scene.check(suite=searches()) == ["suite"], "a changed suite scores them again"


def test_a_case_that_takes_no_run_alerts_once_and_recovers_when_it_takes_one(scene):
    suite = searches(select={"name": "suport"})
    scene.add(3, tool_calls=SEARCH)
    assert scene.check(suite=suite) == scene.check(suite=suite) == ["suite"]
    [incident] = scene.incidents
    assert incident.message == (
        'the case "searches" has checked nothing: no trace matches select: {name: "suport"}'
    )
    assert scene.check(suite=searches(select={"name": "support"})) == []


def test_a_case_for_a_rare_agent_is_not_idle(scene):
    scene.add(agent="monthly")
    scene.wait(days=30)
    scene.add(30)
    assert scene.check(suite=searches(select={"name": "monthly"})) == []
    assert scene.seen.scored.runs == 0


def test_an_idle_case_that_is_accepted_stays_quiet_until_it_is_changed(scene):
    scene.add()
    scene.check(suite=(suite := searches(select={"name": "planned"})))
    accept(scene.database, scene.incidents[0].id, scene.now)
    assert scene.check(suite=suite) == []
    assert scene.check(suite=searches(select={"name": "planed"})) == ["suite"]


def test_a_pass_threshold_allows_failures_but_none_that_is_critical(scene):
    scene.add(200, ago=10, every=0.1, tool_calls=SEARCH)
    scene.add(2, tool_calls=[call("wipe")])
    lenient = searches(pass_threshold=0.8)
    assert scene.check(suite=lenient) == []
    scene.add(8, every=0.1)
    assert scene.check(suite=lenient) == ["suite"]
    safe = TestCase("safe", [heeler.AvoidedTools(["wipe"])], pass_threshold=0.8)
    assert scene.check(suite=Suite([safe])) == ["suite", "suite"]


def test_runs_that_came_while_nobody_watched_are_scored(scene):
    scene.add(tool_calls=SEARCH)
    scene.check(suite=searches())
    scene.add()
    scene.wait(days=2)
    assert scene.check(suite=searches()) == ["suite"]
    assert scene.seen.scored.runs == 1


def test_a_run_that_came_by_otlp_gets_a_quiet_period_and_may_get_late_spans(scene):
    [whole] = heeler.load(OTLP / "openai_standard.json.gz")
    late = whole.tool_calls[0].span_id
    suite = Suite([TestCase("ran", [UsedTools([whole.tool_calls[0].name])])])
    requests = one_request_per_span(recorded("openai_standard"))
    is_late = [next(iter(entries(one))).span.id == late for one in requests]
    early = [one for one, withheld in zip(requests, is_late, strict=True) if not withheld]
    assert len(early) == len(requests) - 1

    receive(scene.database, entries(together(early)))
    scene.now = datetime.now(UTC)
    assert (scene.check(suite=suite), scene.seen.scored.runs) == ([], 0)
    scene.wait(seconds=20)
    assert (scene.check(suite=suite), scene.seen.scored.runs) == (["suite"], 1)
    receive(scene.database, entries(together(requests)))
    scene.wait(seconds=60)
    assert (scene.check(suite=suite), scene.seen.scored.runs) == ([], 1)


def test_a_damaged_run_does_not_pass_and_holds_up_no_other(scene, sql):
    scene.add(2, tool_calls=SEARCH)
    sql("UPDATE traces SET body = substr(body, 1, 9) WHERE trace_id = 'run-0'")
    assert (scene.check(suite=searches()), scene.seen.scored.runs) == (["suite"], 2)
    assert "run-0 cannot be read" in scene.incidents[0].message


def test_a_secret_in_a_failure_is_masked(scene):
    scene.add(error="bad key sk-proj-" + "a1B2" * 12)
    scene.check(suite=searches())
    assert scene.incidents[0].message.endswith('an error: "bad key [masked]"')


def test_a_case_on_conversations_is_refused():
    with pytest.raises(HeelerError, match="'searches' checks whole conversations"):
        searches(scope="session")


def test_the_failures_of_a_rare_agent_add_up_against_a_pass_threshold(scene):
    for still_open in ([], [], ["suite"]):
        scene.wait(minutes=4)
        scene.add()
        scene.add(agent="mail", tool_calls=SEARCH)
        suite = searches(pass_threshold=0.8)
        assert scene.check(suite=suite, window=timedelta(minutes=2)) == still_open
    assert scene.incidents[0].message.startswith("3 of 3 new runs did not pass")


def test_a_selection_that_runs_out_of_time_alerts_and_does_not_end_the_pass(scene, monkeypatch):
    monkeypatch.setattr("heeler._patterns._LIMIT", (0.01, 0))
    scene.add(agent="Refunds are accepted within thirty days of the delivery of your order!")
    slow = searches(select={"name": {"$regex": r"^(\w|\w\w|\s)+$"}})
    assert "suite" in scene.check(suite=slow)
    assert any("ran out of time" in incident.message for incident in scene.incidents)
