"""Bedrock's payloads as botocore's model of the service defines them. A new type fails here."""

import botocore.session
import pytest

from heeler._assembly.finish_reasons import ending_of
from heeler.plugin import Span
from heeler_payloads import (
    bedrock,
    join_stream,
    read_messages,
    read_reply,
    read_usage,
    result_text,
    tool_names,
)
from heeler_payloads.providers import KEYED
from heeler_payloads.values import snake_case

SERVICE = botocore.session.get_session().get_service_model("bedrock-runtime")
IMAGE = {"format": "png", "source": {"bytes": "iVBORw0KGgo="}}
FOUND = {"source": "fares.md", "title": "Fares", "content": [{"text": "One bag."}]}


def members(shape):
    return list(SERVICE.shape_for(shape).members)


def streamed(*events):
    call = Span(id="call", kind="llm", name="converse")
    read_reply(call, join_stream([{"messageStart": {"role": "assistant"}}, *events]))
    return call


def delta(index, **fields):
    return {"contentBlockDelta": {"contentBlockIndex": index, "delta": fields}}


def start(index, **fields):
    return {"contentBlockStart": {"contentBlockIndex": index, "start": fields}}


@pytest.mark.parametrize("shape", ["ContentBlock", "SystemContentBlock"])
def test_every_block_has_a_reader(shape):
    assert {snake_case(name) for name in members(shape)} - set(KEYED) == set()


def test_every_block_of_a_result_is_read_without_its_bytes():
    blocks = {
        "json": {"eur": 89},
        "text": "One bag.",
        "image": IMAGE,
        "document": IMAGE | {"name": "a", "format": "pdf"},
        "video": IMAGE | {"format": "mp4"},
        "searchResult": FOUND,
    }
    assert list(blocks) == members("ToolResultContentBlock")
    assert [result_text([{kind: block}]) for kind, block in blocks.items()] == [
        '{"eur":89}',
        "One bag.",
        "(an image)",
        "(a document)",
        "(a video)",
        "One bag.",
    ]


@pytest.mark.parametrize("status", SERVICE.shape_for("ToolResultStatus").enum)
def test_every_status_of_a_result_is_known(status):
    result = {"toolResult": {"toolUseId": "c", "content": [], "status": status}}
    [message] = read_messages([{"role": "user", "content": [result]}]).messages
    assert message.status == {"success": "ok", "error": "error"}[status]


@pytest.mark.parametrize("reason", SERVICE.shape_for("StopReason").enum)
def test_every_stop_reason_is_known(reason):
    assert ending_of(streamed({"messageStop": {"stopReason": reason}})) is not None


@pytest.mark.parametrize("event", members("ConverseStreamOutput"))
def test_every_event_is_a_piece_or_a_failure(event):
    if event.endswith("Exception"):
        assert streamed({event: {"message": "no"}}).error == f"{event}: no"
    else:
        assert bedrock.is_piece({event: {"usage": {}}})


def test_every_delta_is_joined():
    assert members("ContentBlockStart") == ["toolUse", "toolResult", "image"]
    assert members("ContentBlockDelta") == [
        "text", "toolUse", "toolResult", "reasoningContent", "citation", "image",
    ]  # fmt: skip
    call = streamed(
        delta(0, reasoningContent={"text": "H"}),
        delta(0, reasoningContent={"text": "m."}),
        start(1, toolUse={"toolUseId": "c", "name": "nova_grounding", "type": "server_tool_use"}),
        delta(1, toolUse={"input": '{"query": '}),
        delta(1, toolUse={"input": '"bags"}'}),
        start(2, toolResult={"toolUseId": "c", "status": "success"}),
        delta(2, toolResult=[{"text": "One bag."}]),
        start(3, image={"format": "png"}),
        delta(3, image={"source": IMAGE["source"]}),
        delta(4, text="One "),
        delta(4, text="bag."),
        delta(4, citation={"location": {"web": {"url": "https://example.com"}}}),
        {"messageStop": {"stopReason": "end_turn"}},
    )
    asked, result, answer = call.output_messages
    assert (asked.thinking, asked.tool_calls[0].arguments) == ("Hm.", {"query": "bags"})
    assert (result.content, result.status) == ("One bag.", "ok")
    assert (answer.content, answer.citations[0].source) == ("One bag.", "https://example.com")
    assert call.gaps == {}


def test_every_count_of_tokens_is_read():
    stated = {
        "inputTokens": 1,
        "outputTokens": 2,
        "totalTokens": 12,
        "cacheReadInputTokens": 4,
        "cacheWriteInputTokens": 5,
        "cacheDetails": [{"ttl": "1h", "inputTokens": 5}],
    }
    assert list(stated) == members("TokenUsage")
    usage = read_usage(stated)
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (1, 2, 12)
    assert (usage.cache_read_tokens, usage.cache_write_tokens) == (4, 5)
    assert (usage.billed, usage.input_excludes_cache) == ({"cache_write_1h_tokens": 5}, True)


def test_every_kind_of_tool_has_its_name():
    tools = {"toolSpec": {"name": "book"}, "systemTool": {"name": "nova_grounding"}}
    tools["cachePoint"] = {"type": "default"}
    assert list(tools) == members("Tool")
    assert tool_names([{kind: tool} for kind, tool in tools.items()]) == ["book", "nova_grounding"]
