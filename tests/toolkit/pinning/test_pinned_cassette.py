from datetime import UTC, datetime

import pytest

import heeler
from heeler import ToolCall
from heeler_toolkit._cassettes import file
from heeler_toolkit._pinning.situation import arguments_to_match, cassette_of
from helpers.stand_ins import marked
from helpers.traces import call, trace


class SoldOutError(Exception):
    pass


@pytest.fixture
def replaying(tmp_path):
    def block(run):
        contents = cassette_of(run)
        file.write(tmp_path / "a.json", contents, [run])
        match = arguments_to_match(contents)
        return heeler.cassette(tmp_path / "a.json", mode="live-model", match=match)

    return block


def test_results_and_errors_are_given_again_and_nothing_runs(replaying):
    ran = []
    stock = marked("stock", {"left": 0}, ran)
    buy = marked("buy", SoldOutError("none left"), ran)
    with heeler.capture() as incident:
        stock(item="pen")
        with pytest.raises(SoldOutError):
            buy(item="pen")
    ran.clear()
    with replaying(incident.trace):
        assert stock(item="pen") == {"left": 0}
        with pytest.raises(SoldOutError, match="none left"):
            buy(item="pen")
    assert not ran


def test_a_tool_keeps_the_retrieval_and_the_calls_inside_it(replaying):
    ran = []
    inner = marked("get_policy", "14 days", ran)

    @heeler.span("research", kind="tool")
    def research(topic):
        with heeler.span("index", kind="retrieval") as span:
            span.set_input(topic)
            span.set_output([{"content": "Keep it.", "id": "a"}])
        return inner(topic=topic)

    with heeler.capture() as incident:
        research(topic="returns")
    [entry] = cassette_of(incident.trace).calls
    assert {(each.name, str(each.returns)) for each in entry.calls} == {
        ("get_policy", "14 days"),
        ("index", "[{'content': 'Keep it.', 'id': 'a'}]"),
    }
    with replaying(incident.trace), heeler.capture() as again:
        research(topic="returns")
    assert again.trace.retrieved_context == ["Keep it."]
    assert [each.name for each in again.trace.tool_calls] == ["research", "get_policy"]
    assert ran == ["get_policy"]


def test_a_result_that_was_not_recorded_is_not_made_up(replaying):
    ran = []
    refund = marked("refund", "ok", ran)
    refused = pytest.raises(heeler.HeelerError, match="the trace that was pinned does not have it")
    with refused, replaying(trace(ToolCall("refund", {"order": 1}))):
        refund(order=1)
    assert not ran


def test_calls_that_never_ran_are_left_out():
    run = trace(
        call("refund", "The user said no.", status="denied", order=1),
        call("cancel", None, status="pending", order=1),
        ToolCall("refnud", {"order": 1}, error="Error: refnud is not a valid tool"),
        ToolCall("get_order", None, "found"),
    )
    assert cassette_of(run).calls == []


def test_a_failure_of_no_known_class_is_returned_and_is_still_a_failure(replaying):
    refund = marked("refund", "ok", [])
    run = trace(call("refund", "Try the other card", status="error", order=1))
    with replaying(run), heeler.capture() as again:
        assert refund(order=1)["error"] == "Try the other card"
    assert again.trace.tool_calls[0].status == "error"


def test_prose_may_be_reworded_but_ids_and_code_may_not():
    run = trace(
        call("search", query="return policy", shop=3),
        call("send_email", to="a@example.com", text="Your refund is on its way to you now."),
        call("run_query", query="SELECT total FROM orders"),
        call("get_order", order=1042),
    )
    assert arguments_to_match(cassette_of(run)) == {"search": ["shop"], "send_email": ["to"]}


def test_the_date_of_the_incident_stands_for_today(replaying):
    then = datetime(2024, 3, 5, 12, tzinfo=UTC)
    agenda = marked("agenda", "real", [])
    with replaying(trace(call("agenda", "free", day="2024-03-05"), started_at=then)):
        assert agenda(day=f"{datetime.now(UTC):%Y-%m-%d}") == "free"
