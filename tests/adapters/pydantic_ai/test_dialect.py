"""What Pydantic AI adds to the GenAI conventions, where no recording shows it."""

import json

import pytest

from heeler.plugin import Event, Span, translate

RUN = {"pydantic_ai.all_messages": "[]"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}


def translated(attributes, **fields):
    span = Span(id="a", kind="custom", name="step", attributes=dict(attributes), **fields)
    assert translate(span)
    assert not span.gaps
    return span


def test_a_deferred_tool_is_paused_even_if_marked_as_failed():
    span = translated(TOOL | {"pydantic_ai.tool.deferral.name": "ApprovalRequired"}, error="raised")
    assert (span.status, span.error) == ("paused", None)


@pytest.mark.parametrize(("decided", "approved"), [("mine", True), ("another", None)])
def test_an_approval_holds_only_for_its_own_call(decided, approved):
    decision = {"gen_ai.tool.call.id": decided, "pydantic_ai.approval.approved": True}
    events = [Event("pydantic_ai.approval.decision", decision)]
    assert translated(TOOL | {"gen_ai.tool.call.id": "mine"}, events=events).approved is approved


def test_a_scrubbed_result_is_no_answer():
    assert translated(RUN | {"final_result": "[Scrubbed due to 'auth']"}).output_messages is None


def test_an_answer_that_only_shares_keys_with_a_deferral_is_an_answer():
    answer = '{"calls": 12, "approvals": 3}'
    span = translated(RUN | {"final_result": answer})
    assert (span.status, span.output_messages[0].content) == ("ok", answer)


def test_a_real_call_beside_the_output_tool_is_kept():
    parts = [{"type": "tool_call", "name": name, "arguments": "{}"} for name in ("pay", "result")]
    span = translated(
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]),
            "model_request_parameters": json.dumps({"output_tools": [{"name": "result"}]}),
        }
    )
    assert [call.name for call in span.output_messages[0].tool_calls] == ["pay"]
