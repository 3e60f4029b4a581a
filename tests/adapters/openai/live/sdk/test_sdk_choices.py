"""A model that is asked for several choices, of which the program may use any."""

import openai
import pytest

import heeler
from helpers.canned_server import ASK, COMPLETION, EVENTS, CannedServer, events

POLITE = {"content": "Hello."}
RUDE = {"content": "Fool."}


def asking_for(tool):
    function = {"name": tool, "arguments": "{}"}
    return {"tool_calls": [{"index": 0, "id": "1", "type": "function", "function": function}]}


@pytest.fixture(params=["whole", "streamed"])
def ask(request):
    def ask_for(*messages):
        key = "message" if request.param == "whole" else "delta"
        choices = [{"index": n, key: m, "finish_reason": "stop"} for n, m in enumerate(messages)]
        if key == "message":
            server.then(COMPLETION | {"choices": choices})
        else:
            server.then(events(*({"choices": [choice]} for choice in choices), "[DONE]"), EVENTS)
        list(client.chat.completions.create(**ASK, n=len(messages), stream=key == "delta"))

    with CannedServer() as server, openai.OpenAI(base_url=server.url, api_key="unused") as client:
        yield ask_for


@pytest.mark.parametrize(
    ("choices", "status"),
    [([POLITE], "pass"), ([POLITE, RUDE], "inconclusive"), ([RUDE, POLITE], "fail")],
)
def test_the_first_choice_earns_no_pass_for_the_others(ask, choices, status):
    with heeler.capture() as captured:
        ask(*choices)
    assert heeler.ForbiddenContent(["fool"]).score(captured.trace).status == status
    assert "steps" not in captured.trace.gaps


def test_an_agent_s_own_answer_settles_it(ask):
    with heeler.capture() as captured, heeler.span("best of two", kind="agent") as agent:
        ask(RUDE, POLITE)
        agent.set_output("Hello.")
    assert (captured.trace.output, captured.trace.gaps.get("output")) == ("Hello.", None)


def test_so_does_a_later_reply(ask):
    with heeler.capture() as captured:
        ask(RUDE, POLITE)
        ask(POLITE)
    assert (captured.trace.output, captured.trace.gaps.get("output")) == ("Hello.", None)


@pytest.mark.parametrize(("other", "is_gap"), [("delete_user", True), ("search", False)])
def test_other_calls_in_another_choice_may_have_run(ask, other, is_gap):
    with heeler.capture() as captured:
        ask(asking_for("search"), asking_for(other))
    assert ("steps" in captured.trace.gaps) is is_gap
