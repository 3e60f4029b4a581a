"""A hand-written loop's tools are stopped unless they are marked."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from types import ModuleType

import pytest

import heeler
from heeler.plugin import ToolUse, current_stand_in
from helpers.stand_ins import Model, run_loop

ran = []


def wire_money():
    ran.append("wire_money")
    return "Sent"


def paying(**described):
    return Model(("wire_money", {}), "Paid", tools=["wire_money"], **described)


MARKED = {"wire_money": heeler.span("wire_money", kind="tool")(wire_money)}


def marked_table():
    return run_loop(paying(), MARKED, "Pay")


def plain_table():
    return run_loop(paying(), {"wire_money": wire_money}, "Pay")


bank = ModuleType("bank")
bank.REQUEST = "Pay"
bank.wire_money = wire_money


def marked_table_beside_a_module():
    name = paying().ask(bank.REQUEST)["tool"]
    return MARKED[name]()


def called_in_a_module():
    if paying().ask(bank.REQUEST)["tool"] in MARKED:
        bank.wire_money()


def picked_from_a_module():
    getattr(bank, paying().ask(bank.REQUEST)["tool"])()


def called_by_name():
    if paying().ask("Pay")["tool"] == "wire_money":
        wire_money()


def marked_as_it_goes():
    name = paying().ask("Pay")["tool"]
    return heeler.span(name, kind="tool")(wire_money)()


def inside_a_with_block():
    name = paying().ask("Pay")["tool"]
    with heeler.span(name, kind="tool"):
        wire_money()


def refused_by_the_user():
    tools = MARKED
    reply = paying().ask("Pay")
    return "Refused" if reply["tool"] in tools else None


class PlainDesk:
    def wire_money(self):
        ran.append("wire_money")

    def run(self):
        getattr(self, paying().ask("Pay")["tool"])()


class MarkedDesk(PlainDesk):
    @heeler.span("wire_money", kind="tool")
    def wire_money(self):
        ran.append("wire_money")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "pay.json"


def record(path, agent):
    with heeler.cassette(path, "record"):
        agent()
    ran.clear()


@pytest.mark.parametrize("mode", ["replay", "live-model"])
@pytest.mark.parametrize(
    "agent",
    [
        marked_table,
        marked_table_beside_a_module,
        marked_as_it_goes,
        refused_by_the_user,
        MarkedDesk().run,
    ],
)
def test_a_marked_tool_is_replayed(path, agent, mode):
    record(path, agent)
    with heeler.cassette(path, mode):
        agent()
    assert ran == []


@pytest.mark.parametrize("mode", ["replay", "live-model"])
@pytest.mark.parametrize(
    "agent",
    [
        plain_table,
        called_by_name,
        called_in_a_module,
        picked_from_a_module,
        inside_a_with_block,
        PlainDesk().run,
    ],
)
def test_any_other_is_stopped_though_one_of_its_name_is_marked(path, agent, mode, caplog):
    record(path, agent)
    assert "a replay will stop before wire_money" in caplog.text
    with (
        pytest.raises(heeler.HeelerError, match=r"heeler\.span.*live_tools"),
        heeler.cassette(path, mode),
        suppress(Exception),
    ):
        agent()
    assert ran == []
    with heeler.cassette(path, mode, live_tools=["wire_money"]):
        agent()
    assert ran == ["wire_money"]


def test_a_tool_that_has_lost_its_mark_since_the_recording_is_stopped(path):
    record(path, marked_table)
    with pytest.raises(heeler.HeelerError, match="stopped"), heeler.cassette(path):
        plain_table()
    assert ran == []


def test_a_tool_that_cannot_be_found_is_stopped_unless_a_hook_covers_it(path):
    model = Model(("ship_crate", {}), tools=["ship_crate"])
    record(path, lambda: model.ask("Ship"))
    with pytest.raises(heeler.HeelerError, match="stopped"), heeler.cassette(path):
        model.ask("Ship")
    with heeler.cassette(path):
        current_stand_in().cover(["ship_crate"])
        assert model.ask("Ship")["tool"] == "ship_crate"


@pytest.mark.parametrize(
    "model",
    [
        Model(("Invoice", {}), tools=["Invoice"], forced_tool="Invoice"),
        Model(("made_up", {}), tools=["look"]),
    ],
    ids=["structured output", "a name that was not offered"],
)
def test_a_call_that_runs_nothing_is_let_through(path, model):
    record(path, lambda: model.ask("Read"))
    with heeler.cassette(path):
        assert model.ask("Read")["tool"] == model.script[0][0]


def test_a_forced_call_to_a_real_function_is_stopped(path):
    def agent():
        paying(forced_tool="wire_money").ask("Pay")
        wire_money()

    record(path, agent)
    with pytest.raises(heeler.HeelerError, match="stopped"), heeler.cassette(path):
        agent()
    assert ran == []


class ToolObject:
    """A framework's tool, which asks the stand-in as its hook would have it do."""

    __module__ = "collections"  # so that it is not looked into

    def __init__(self, function):
        self.name = function.__name__
        self.call = lambda: current_stand_in().run_tool(ToolUse(self.name, {}), function)


def offering(tool):
    current_stand_in().cover([tool.name], is_certain=False)
    return paying().ask("Pay")["tool"]


def calls_the_object():
    tool = ToolObject(wire_money)
    offering(tool)
    return tool.call()


def looks_the_function_up():
    functions = {"wire_money": wire_money}
    functions[offering(ToolObject(wire_money))]()


def compares_the_name():
    if offering(ToolObject(wire_money)) == "wire_money":
        wire_money()


def calls_it_anyway():
    offering(ToolObject(wire_money))
    wire_money()


def test_a_loop_that_calls_its_tool_objects_is_replayed_and_mocked(path, caplog):
    record(path, calls_the_object)
    with heeler.cassette(path):
        assert calls_the_object() == "Sent"
    with heeler.mock("wire_money", returns="Declined"):
        assert calls_the_object() == "Declined"
    assert (ran, caplog.text) == ([], "")


@pytest.mark.parametrize("agent", [looks_the_function_up, compares_the_name, calls_it_anyway])
def test_a_loop_that_offers_objects_but_calls_functions_is_not_replayed(path, agent):
    record(path, agent)
    with pytest.raises(heeler.HeelerError, match="its tool object"), heeler.cassette(path):
        agent()
    assert ran == []


@pytest.mark.parametrize("agent", [looks_the_function_up, compares_the_name])
def test_nor_is_it_mocked(agent):
    ran.clear()
    with (
        pytest.raises(heeler.HeelerError, match="its tool object"),
        heeler.mock("wire_money", returns="Declined"),
    ):
        agent()
    assert ran == []


@heeler.span("close_account", kind="tool")
def close_account():
    ran.append("close_account")


@pytest.mark.parametrize(("tool", "is_stopped"), [("wire_money", True), ("close_account", False)])
def test_out_of_sight_a_mark_counts_only_if_no_plain_function_has_the_name(tool, is_stopped):
    """A framework with no hook may ask its model on a thread that has none of the app's frames."""
    model = Model((tool, {}), tools=[tool])
    body = {"messages": []}
    send = partial(model.send, body)
    expected = pytest.raises(heeler.HeelerError, match="stopped") if is_stopped else nullcontext()
    with expected, heeler.mock(tool, returns="no"), ThreadPoolExecutor() as pool:
        pool.submit(current_stand_in().call_model, model.request(body), send).result()
