"""Mocks for tools and for model calls, alone and beside a cassette."""

import asyncio
import time

import pytest

import heeler
from heeler.plugin import STAND_IN
from helpers.stand_ins import Model, marked, run_loop


class TryAgain(Exception):  # noqa: N818
    def __init__(self, message):
        super().__init__(message)
        self.message = message


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(ran):
    @heeler.span("refund", kind="tool")
    def refund(order, reason="faulty"):
        ran.append(order)
        return "Refunded"

    return refund


def test_a_mock_takes_only_matching_calls_and_is_marked(refund, ran):
    with (
        heeler.mock("refund", when={"order": 1042}, returns={"success": False}),
        heeler.capture() as captured,
    ):
        results = [refund(1042), refund("1042"), refund(7)]
    assert results == [{"success": False}, {"success": False}, "Refunded"]
    assert ran == [7]
    assert [call.status for call in captured.trace.tool_calls] == ["error", "error", "ok"]
    marks = [span.attributes.get(STAND_IN) for span in captured.trace.spans[1:]]
    assert marks == ["mocked", "mocked", None]


def test_when_takes_matchers_and_sees_defaults(refund):
    when = {"order": heeler.Range(min=1000), "reason": "faulty"}
    with heeler.mock("refund", when=when, returns=None):
        assert [refund(1042), refund(1042, "late"), refund(7)] == [None, "Refunded", "Refunded"]


def test_the_inner_mock_goes_first_until_it_is_used_up(refund):
    with heeler.mock("refund", returns="outer"), heeler.mock("refund", returns="inner", times=1):
        assert [refund(1), refund(1)] == ["inner", "outer"]


def test_each_call_gets_its_own_copy(refund):
    with heeler.mock("refund", returns=[]):
        refund(1).append("changed")
        assert refund(1) == []


@pytest.mark.parametrize(
    ("raises", "kind", "text"),
    [
        (KeyError, KeyError, ""),
        (TimeoutError("slow"), TimeoutError, "slow"),
        ("TimeoutError: slow", TimeoutError, "slow"),
        ("TimeoutError", TimeoutError, ""),
        ("CardError: expired", Exception, "expired"),
        ("TryAgain: later", TryAgain, "later"),
        (TryAgain, TryAgain, ""),
        ("Bank says: no", RuntimeError, "Bank says: no"),
    ],
)
def test_a_mock_raises(refund, raises, kind, text):
    with heeler.mock("refund", raises=raises), pytest.raises(kind) as raised:
        refund(1)
    assert str(raised.value) == text


def test_a_delay_alone_lets_the_call_go_on(refund, ran, monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    with heeler.mock("refund", delay=30):
        assert refund(1) == "Refunded"
    assert (slept, ran) == ([30], [1])


def test_a_delay_does_not_block_the_loop_so_a_timeout_works():
    @heeler.span("search", kind="tool")
    async def search():
        return "found"

    async def run():
        return await asyncio.wait_for(search(), 0.01)

    with heeler.mock("search", delay=600), pytest.raises(TimeoutError):
        asyncio.run(run())


def test_the_name_retriever_means_any(ran):
    index = marked("policy index", ["30 days"], ran, kind="retrieval")
    with heeler.mock("retriever", returns=[]):
        assert index(query="refunds") == []
    assert ran == []


@pytest.mark.parametrize("name", ["refnud", "REFUND", "issue_refund_now"])
def test_a_misspelt_name_stops_the_real_tool(refund, ran, name):
    with (
        pytest.raises(heeler.HeelerError, match=r"does not have.*refund"),
        heeler.mock(name, returns="no"),
    ):
        refund(1)
    assert ran == []


def test_the_functions_name_in_place_of_the_tools_stops_it_too(ran):
    @heeler.span("pay back", kind="tool")
    def send_money():
        ran.append("sent")

    with pytest.raises(heeler.HeelerError, match="pay back"), heeler.mock("send_money", returns=1):
        send_money()
    assert ran == []


def test_a_tool_that_the_agent_does_not_have_is_an_error(refund):
    with (
        pytest.raises(heeler.HeelerError, match=r"does not have.*choices are: refund"),
        heeler.mock("launch_rocket", returns="no"),
    ):
        refund(1)


def test_a_tool_that_is_offered_or_defined_need_not_be_called(refund):
    refunds = marked("refunds", "none", [])
    with heeler.mock("cancel", returns="no"), heeler.mock("refund", returns="no"):
        assert Model("Hello", tools=["cancel"]).ask("Hi") == {"text": "Hello"}
        assert refunds() == "none"


def test_another_agents_tool_does_not_excuse_a_misspelt_name(refund):
    tools = {"refunds": marked("refunds", "Paid", [])}
    model = Model(("refunds", {}), "Done", tools=list(tools))
    with (
        pytest.raises(heeler.HeelerError, match="did you mean 'refunds'"),
        heeler.mock("refund", returns="no"),
    ):
        run_loop(model, tools, "Pay")


def test_another_agents_tool_does_not_let_the_mocked_function_run_under_a_new_name(refund, ran):
    pay = heeler.span("pay", kind="tool")(refund.__wrapped__)
    with pytest.raises(heeler.HeelerError, match="pay"), heeler.mock("refund", returns="no"):
        pay(1)
    assert ran == []


def test_a_misspelt_argument_stops_the_real_tool(refund, ran):
    with (
        pytest.raises(heeler.HeelerError, match="did you mean 'order'"),
        heeler.mock("refund", when={"ordre": 1}, returns="no"),
    ):
        refund(1)
    assert ran == []


@pytest.mark.parametrize("name", ["order", "ordre_id"])
def test_a_misspelt_argument_stops_a_tool_whose_parameters_are_unknown(ran, name):
    pay = marked("pay", "Paid", ran)
    with (
        pytest.raises(heeler.HeelerError, match="order_id"),
        heeler.mock("pay", when={name: 1}, returns="no"),
    ):
        pay(order_id=1)
    assert ran == []
    with heeler.mock("pay", when={"force": True}, returns="no"):
        assert pay(order_id=1) == "Paid"


def test_a_tool_that_is_not_marked_is_stopped_and_others_run(ran):
    tools = {"look": lambda: ran.append("look"), "pay": lambda: ran.append("pay")}
    model = Model(("look", {}), ("pay", {}), "Done", tools=list(tools))
    with pytest.raises(heeler.HeelerError, match=r"heeler\.span"), heeler.mock("pay", returns="no"):
        run_loop(model, tools, "Pay")
    assert ran == ["look"]


def test_a_tool_that_the_provider_runs_cannot_be_mocked():
    model = Model("Found", hosted_tools=["web_search"])
    with pytest.raises(heeler.HeelerError, match="provider"), heeler.mock("web_search", returns=[]):
        model.ask("Search")
    assert model.sent == []


@pytest.mark.parametrize("mock_is_outer", [True, False])
def test_a_mock_goes_before_a_cassette_and_is_not_recorded(tmp_path, refund, ran, mock_is_outer):
    for mode in ("record", "replay"):
        blocks = [
            heeler.mock("refund", returns="Declined", times=1),
            heeler.cassette(tmp_path / "a.json", mode),
        ]
        outer, inner = blocks if mock_is_outer else reversed(blocks)
        with outer, inner:
            assert [refund(1), refund(1)] == ["Declined", "Refunded"]
    assert ran == [1]
    assert "Declined" not in (tmp_path / "a.json").read_text()


def test_a_mock_is_not_skipped_inside_a_replayed_tool(tmp_path, refund):
    desk = marked("desk", lambda: refund(1), [])
    with heeler.cassette(tmp_path / "a.json", "record"):
        desk()
    with (
        pytest.raises(heeler.HeelerError, match="list desk in live_tools"),
        heeler.cassette(tmp_path / "a.json"),
        heeler.mock("refund", returns="Declined"),
    ):
        desk()


def test_a_mock_for_every_retriever_is_not_skipped_inside_a_replayed_tool(tmp_path):
    index = marked("index", ["One bag."], [], kind="retrieval")
    search = marked("search", lambda: index(query="bags"), [])
    with heeler.cassette(tmp_path / "a.json", "record"):
        search()
    with (
        pytest.raises(heeler.HeelerError, match="list search in live_tools"),
        heeler.cassette(tmp_path / "a.json"),
        heeler.mock("retriever", returns=[]),
    ):
        search()


def test_a_model_call_fails_with_its_retries():
    model = Model("Hello")
    with heeler.mock_model(status=429, call=2):
        replies = [model.ask(text) for text in ("one", "two", "two", "three")]
    assert replies == [{"text": "Hello"}, 429, 429, {"text": "Hello"}]
    assert len(model.sent) == 2


def test_a_retry_succeeds_once_the_failures_are_used_up():
    model = Model("Hello")
    with heeler.mock_model(status=503, times=1):
        assert [model.ask("one"), model.ask("one")] == [503, {"text": "Hello"}]


def test_a_cut_is_made_after_recording(tmp_path):
    model = Model("Hello")
    for mode in ("record", "replay"):
        with heeler.cassette(tmp_path / "a.json", mode), heeler.mock_model(cut_off=True):
            assert model.ask("Hi") == {"text": "Hel"}
    with heeler.cassette(tmp_path / "a.json"):
        assert model.ask("Hi") == {"text": "Hello"}


def test_a_failure_that_never_came_is_an_error():
    with (
        pytest.raises(heeler.HeelerError, match=r"model call 3 fail.*made 1 model call"),
        heeler.mock_model(status=429, call=3),
    ):
        Model("Hello").ask("Hi")


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: heeler.mock("refund"), "would do nothing"),
        (lambda: heeler.mock("refund", returns=1, raises="x"), "not both"),
        (lambda: heeler.mock("refund", returns=1, times=0), "times"),
        (lambda: heeler.mock("refund", delay=-1), "delay"),
        (lambda: heeler.mock("refund", returns=1, when=[1]), "when"),
        (lambda: heeler.mock("refund", returns=lambda order: 1), "the result itself"),
        (lambda: heeler.mock("refund", returns=KeyError()), "use raises"),
        (lambda: heeler.mock(print, returns=1), "tool"),
        (lambda: heeler.mock_model(), "one of status and cut_off"),
        (lambda: heeler.mock_model(status=429, cut_off=True), "one of status and cut_off"),
        (lambda: heeler.mock_model(status=200), "400 to 599"),
    ],
)
def test_a_mock_that_makes_no_sense_is_refused(make, problem):
    with pytest.raises(heeler.HeelerError, match=problem):
        make()
