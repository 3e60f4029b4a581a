"""Hooks that meet a tool after a framework's has, or that know of it before the block."""

import json
from types import SimpleNamespace

import pytest

import heeler
from heeler._capture import hooks
from heeler.plugin import ToolUse, current_stand_in, mark_as_tool
from helpers.stand_ins import Model

ORDER = {"order": 7}


def ask_server(ran):
    use = ToolUse("repay", ORDER, may_be_renamed=True)
    return current_stand_in().run_tool(use, lambda: ran.append("repay"))


def ask_framework(name, ran, function=None):
    current_stand_in().cover([name, "repay"])
    use = ToolUse(name, ORDER, function=function)
    return current_stand_in().run_tool(use, lambda: ask_server(ran))


@pytest.mark.parametrize("name", ["repay", "shop_repay", "give_back"])
def test_a_renamed_call_is_recorded_once_and_may_be_live(tmp_path, name):
    path = tmp_path / "tape.json"
    ran = []
    with heeler.cassette(path, "record"):
        ask_framework(name, ran)
    [call] = json.loads(path.read_text())["calls"]
    assert (call["tool"], "calls" in call) == (name, False)
    with heeler.cassette(path, live_tools=[name]):
        ask_framework(name, ran)
    assert ran == ["repay", "repay"]


def test_a_mock_reaches_the_call_that_a_users_function_makes():
    ran = []
    with heeler.mock("repay", returns="Declined"):
        assert ask_framework("safe_repay", ran, function=ask_server) == "Declined"
    assert not ran


def test_a_mock_under_the_servers_own_name_is_an_error(tmp_path):
    path = tmp_path / "tape.json"
    ran = []
    with (
        pytest.raises(heeler.HeelerError, match="knows that tool as shop_repay"),
        heeler.mock("repay", returns="Declined"),
    ):
        ask_framework("shop_repay", ran)
    assert not ran
    with heeler.cassette(path, "record"):
        ask_framework("shop_repay", ran)
    with (
        pytest.raises(heeler.HeelerError, match="did you mean 'shop_repay'"),
        heeler.mock("repay", returns="Declined"),
        heeler.cassette(path),
    ):
        ask_framework("shop_repay", ran)


def test_a_hook_covers_what_it_knew_before_the_block(monkeypatch):
    model = Model(("send_cash", {}), tools=["send_cash"])
    hook = SimpleNamespace(covered_tools=lambda: ["send_cash"])
    monkeypatch.setattr(hooks, "in_use", lambda: [hook])
    with heeler.mock("send_cash", returns="Sent"):
        assert model.ask("Pay")["tool"] == "send_cash"


def test_a_hook_can_ask_what_is_covered_or_marked():
    def send_card():
        pass

    mark_as_tool(send_card, "send_card")
    with heeler.mock("send_card", returns="Sent"):
        stand_in = current_stand_in()
        stand_in.cover(["send_gift"])
        answers = [stand_in.covers(name) for name in ("send_card", "send_gift", "send_fax")]
    assert (answers, stand_in.is_replaying) == ([True, True, False], False)
