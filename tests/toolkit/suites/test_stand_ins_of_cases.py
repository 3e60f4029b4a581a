"""How a case's mocks, cassette and user are read, from Python and from data files."""

import pytest

import heeler
from heeler_toolkit._cassettes.mocks import ModelMock, ToolMock
from heeler_toolkit._suites.fingerprint import input_hash, suite_hash

CASE = "id: refund\ninput: Refund 1042\nasserts: [{kind: max_tool_calls, max_calls: 3}]\n"


def load(tmp_path, more):
    path = tmp_path / "suite.yaml"
    path.write_text(CASE + more)
    (case,) = heeler.load_suite(path)
    return case


def case_with(**fields):
    return heeler.TestCase("refund", [heeler.MaxToolCalls(3)], input="Refund 1042", **fields)


def test_a_file_and_python_give_the_same_mocks(tmp_path):
    from_file = load(
        tmp_path,
        "mocks:\n"
        "  - {tool: refund, when: {order: 1042}, returns: null, times: 1}\n"
        "  - {model: {status: 429, call: 2}}\n",
    )
    from_python = case_with(
        mocks=[
            heeler.mock("refund", when={"order": 1042}, returns=None, times=1),
            {"model": {"status": 429, "call": 2}},
        ]
    )
    expected = [
        ToolMock("refund", when={"order": 1042}, returns=None, times=1),
        ModelMock(status=429, call=2),
    ]
    assert from_file.mocks == from_python.mocks == expected


def test_a_result_from_a_file_has_pythons_own_types(tmp_path):
    returns = load(tmp_path, "mocks: [{tool: t, returns: {a: [007, 1.50]}}]").mocks[0].returns
    assert type(returns) is dict
    assert [(type(value), str(value)) for value in returns["a"]] == [(int, "7"), (float, "1.5")]


def test_a_goal_in_braces_keeps_its_commas(tmp_path):
    user = load(tmp_path, "user: {goal: Get a refund, or credit, today, max_turns: 3}").user
    assert (user.goal, user.max_turns) == ("Get a refund, or credit, today", 3)


@pytest.mark.parametrize("slip", ["max_turns 3", "max_turns:3", "turns: 3"])
def test_a_mistyped_key_is_not_taken_for_the_rest_of_a_goal(tmp_path, slip):
    with pytest.raises(heeler.HeelerError, match="user: unknown key"):
        load(tmp_path, f"user: {{goal: Get a refund, {slip}}}")


@pytest.mark.parametrize("written", ["tapes/a.json", "{path: tapes/a.json, live_tools: [add]}"])
def test_a_cassettes_path_is_relative_to_the_suite(tmp_path, written):
    assert load(tmp_path, f"cassette: {written}").cassette.path == tmp_path / "tapes/a.json"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("mocks:\n- tool: t\n  return: 1", r":6: mocks: unknown key 'return'.*returns"),
        ("mocks:\n- {tool: t, returns: 1}\n- returns: 1", r":6: mocks: it needs a tool"),
        ("mocks:\n- tool: t", r":5: mocks: returns: give returns, raises or delay"),
        ("mocks:\n- tool: t\n  delay: soon", r":6: mocks: delay: expected a number"),
        ("mocks:\n- model:\n    status: 200", r":6: mocks: status: expected an HTTP status"),
        ("mocks:\n- model: 429", r":5: mocks: model: expected a mapping"),
        ("mocks:\n- model: {status: 429}\n  times: 1", r":6: mocks: .* takes no 'times'"),
        ("mocks: [refund]", r":4: mocks: expected a mock"),
        ("mocks: {tool: t}", r":4: mocks: expected a list"),
        ("cassette:\n  path: a.json\n  live_tool: [a]", r":6: cassette: unknown key 'live_tool'"),
        ("cassette:\n  ignore: ['(']", r":5: cassette: ignore: not a valid regular"),
        ("cassette: true", r":4: cassette: expected a path"),
        ("cassette:", r":4: cassette: expected a path"),
        ("user:\n  max_turns: 3", r":5: user: it needs a goal"),
        ("user: Get a refund", r":4: user: expected a mapping"),
    ],
)
def test_a_mistake_is_reported_on_its_line(tmp_path, more, message):
    with pytest.raises(heeler.HeelerError, match=message):
        load(tmp_path, more)


def test_a_mistake_in_python_names_the_argument():
    with pytest.raises(heeler.HeelerError, match="TestCase: mocks: unknown key 'return'"):
        case_with(mocks=[{"tool": "refund", "return": 1}])


def test_mocks_and_a_user_change_the_hashes_and_a_cassette_does_not():
    def hashes(**fields):
        case = case_with(**fields)
        return input_hash(case), suite_hash([case])

    assert hashes() == ("1ba33325", "7c2b4d140270")  # baselines and reports have stored these
    assert hashes(cassette="a.json", mocks=[]) == hashes()
    assert set(hashes(mocks=[{"tool": "refund", "returns": 1}])).isdisjoint(hashes())
    assert set(hashes(user={"goal": "Get a refund"})).isdisjoint(hashes())
