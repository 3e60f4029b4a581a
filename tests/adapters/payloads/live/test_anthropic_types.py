"""Anthropic's payloads as its own SDK defines them. A type that it adds fails here."""

import pytest
from anthropic import types
from anthropic.lib import streaming
from anthropic.types import beta

from heeler_payloads import ROLES, anthropic
from heeler_payloads.providers import TYPED
from helpers.sdk_types import field, members, trace_of, types_in, unknown_endings

REPLY_BLOCKS = (types.ContentBlock, beta.BetaContentBlock)
HOSTED_RESULTS = [
    block for block in members(beta.BetaContentBlock) if "tool_use_id" in block.model_fields
]
# The type of each hosted tool's result, with that of its content when it has failed.
FAILURES = sorted(
    (kind, failure)
    for block in HOSTED_RESULTS
    for kind in types_in(block)
    for failure in types_in(field(block, "content"))
    if "error" in failure
)


def response(*content):
    return {"role": "assistant", "content": list(content), "stop_reason": "end_turn"}


def test_every_block_has_a_reader():
    blocks = types_in(*REPLY_BLOCKS, types.ContentBlockParam, beta.BetaContentBlockParam)
    assert blocks - set(TYPED) == set()


@pytest.mark.parametrize(
    "block",
    [b for union in REPLY_BLOCKS for b in members(union) if "input" in b.model_fields],
)
def test_every_block_with_an_input_is_a_call(block):
    [kind] = types_in(block)
    trace = trace_of(response({"type": kind, "id": "1", "name": "pay", "input": {"euros": 5}}))
    assert [(call.name, call.arguments) for call in trace.tool_calls] == [("pay", {"euros": 5})]


@pytest.mark.parametrize(("kind", "failure"), FAILURES)
def test_every_hosted_tools_failure_is_an_error(kind, failure):
    call = {"type": "server_tool_use", "id": "1", "name": "hosted", "input": {}}
    result = {"type": kind, "tool_use_id": "1", "content": {"type": failure}}
    assert [call.status for call in trace_of(response(call, result)).tool_calls] == ["error"]


def test_every_role_and_status_of_a_result_is_known():
    messages = members(beta.BetaMessageParam)
    assert {role for message in messages for role in members(field(message, "role"))} <= set(ROLES)
    statuses = members(field(beta.BetaToolResultBlockParam, "status"))
    assert set(statuses) == {"running", "completed", "failed"}


def test_every_event_is_a_piece_or_repeats_one():
    raw = types_in(types.RawMessageStreamEvent, beta.BetaRawMessageStreamEvent)
    assert [kind for kind in raw if not anthropic.is_piece({"type": kind})] == []
    helpers = types_in(streaming.ParsedMessageStreamEvent, streaming.ParsedBetaMessageStreamEvent)
    assert [kind for kind in helpers - raw if not anthropic.is_echo({"type": kind})] == []


def test_every_delta_is_joined_or_holds_no_step():
    joined = {"text_delta", "thinking_delta", "input_json_delta", "citations_delta"}
    deltas = types_in(types.RawContentBlockDelta, beta.BetaRawContentBlockDelta)
    assert deltas - joined == {"signature_delta", "compaction_delta"}


@pytest.mark.parametrize("kind", sorted(types_in(beta.BetaIncompleteContentBlock)))
def test_only_a_call_that_was_left_unfinished_is_a_gap(kind):
    trace = trace_of(response() | {"incomplete_content": [{"type": kind}]})
    assert ("steps" in trace.gaps) == (kind not in ("incomplete_text", "incomplete_thinking"))


def test_every_stop_reason_is_known():
    assert unknown_endings(types.StopReason, beta.BetaStopReason) == set()
