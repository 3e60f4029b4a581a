"""OpenAI's payloads as its own SDK defines them. A type that it adds fails here."""

import pytest
from openai.types import CompletionChoice, beta, chat, conversations, responses
from openai.types.chat.chat_completion import Choice
from openai.types.chat.chat_completion_chunk import Choice as ChunkChoice, ChoiceDelta
from openai.types.responses.response import IncompleteDetails

from heeler_payloads import ROLES, openai_responses, stream_provider_of
from heeler_payloads.providers import TYPED
from helpers.sdk_types import field, members, trace_of, types_in, unknown_endings

OUTPUT_ITEMS = (responses.ResponseOutputItem, beta.BetaResponseOutputItem)
ITEMS = (
    *OUTPUT_ITEMS,
    responses.ResponseInputItemParam,
    responses.ResponseItem,
    beta.BetaResponseInputItemParam,
    beta.BetaResponseItem,
    conversations.ConversationItem,
)
CALLS = sorted(kind for kind in types_in(*OUTPUT_ITEMS) if kind.endswith("_call"))
NAMED_CALLS = ("function_call", "custom_tool_call", "mcp_call")


def test_every_item_has_a_reader():
    assert types_in(*ITEMS) - set(openai_responses.PARTS) == {"message"}


@pytest.mark.parametrize("kind", CALLS)
def test_every_item_that_is_a_call_gives_one(kind):
    item = {"type": kind, "id": "1", "name": "pay" if kind in NAMED_CALLS else None}
    trace = trace_of({"object": "response", "output": [item]})
    assert [call.name for call in trace.tool_calls] == [item["name"] or kind.removesuffix("_call")]


def test_every_part_of_a_message_has_a_reader():
    parts = types_in(
        responses.ResponseInputContent,
        responses.ResponseUserInputContent,
        responses.ResponseReturnedInputContent,
        responses.ResponseFunctionCallOutputItem,
        field(responses.ResponseOutputMessage, "content"),
        field(beta.BetaResponseOutputMessage, "content"),
        beta.BetaResponseReturnedInputContent,
        chat.ChatCompletionContentPartParam,
        field(chat.ChatCompletionAssistantMessageParam, "content"),
    )
    assert parts - set(TYPED) == set()


def test_every_role_is_known():
    messages = members(chat.ChatCompletionMessageParam)
    assert {role for message in messages for role in members(field(message, "role"))} <= set(ROLES)


def test_every_field_of_a_chat_reply_is_read():
    read = {"role", "content", "refusal", "audio", "annotations", "function_call", "tool_calls"}
    assert set(chat.ChatCompletionMessage.model_fields) == read
    assert set(ChoiceDelta.model_fields) <= read
    assert types_in(chat.ChatCompletionMessageToolCallUnion) == {"function", "custom"}


def test_every_annotation_is_a_citation_or_a_link_to_a_file():
    assert types_in(field(responses.ResponseOutputText, "annotations")) == {
        "file_citation",
        "url_citation",
        "container_file_citation",
        "file_path",
    }


def test_every_event_is_a_piece_and_those_that_end_a_response_are_known():
    unions = (responses.ResponseStreamEvent, beta.BetaResponseStreamEvent)
    events = [{"type": kind, "sequence_number": 1} for kind in types_in(*unions)]
    assert {stream_provider_of(event) for event in events} == {openai_responses}
    # Any other event is about one item, which "response.output_item.done" then repeats whole.
    about_the_response = {e["type"] for e in events if e["type"].count(".") < 2}
    last = {event["type"] for event in events if openai_responses.is_last_piece(event)}
    assert about_the_response - last == {
        "response.created",
        "response.queued",
        "response.in_progress",
    }


@pytest.mark.parametrize("status", members(responses.ResponseStatus))
def test_only_a_completed_response_is_ok(status):
    said = {"type": "message", "role": "assistant", "content": "Done."}
    trace = trace_of({"object": "response", "status": status, "output": [said]})
    assert (trace.status == "ok") == (status == "completed")


def test_every_finish_reason_is_known():
    reasons = [field(choice, "finish_reason") for choice in (Choice, ChunkChoice, CompletionChoice)]
    reasons.append(field(IncompleteDetails, "reason"))
    reasons.append(field(members(field(beta.BetaResponse, "incomplete_details"))[0], "reason"))
    assert unknown_endings(*reasons) == set()
