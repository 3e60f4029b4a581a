"""Gemini's payloads as its own SDK defines and dumps them. A type that it adds fails here."""

import json

import httpx
import pytest
from google import genai
from google.genai import types

from heeler._assembly.assemble import assemble
from heeler._assembly.finish_reasons import ending_of
from heeler.plugin import Run, Span
from heeler_payloads import gemini, read_messages, read_reply, tool_names
from heeler_payloads.providers import KEYED

USAGE = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
DUMPS = {
    "wire": lambda value: value.model_dump(mode="json", by_alias=True, exclude_none=True),
    "json": lambda value: value.model_dump(mode="json"),
    "python": lambda value: value.model_dump(),
}


@pytest.fixture(params=DUMPS)
def read(request):
    """Gives the trace of a response, or of a stream's pieces, dumped in each of the SDK's ways."""

    def dump(response):
        return DUMPS[request.param](types.GenerateContentResponse.model_validate(response))

    def trace_of(*pieces):
        call = Span(id="call", kind="llm", name="chat")
        steps = read_reply(call, list(map(dump, pieces)) if pieces[1:] else dump(pieces[0]))
        return assemble(Run(id="run", spans=[call, *steps]))

    return trace_of


def response(*parts, finish="STOP", **candidate):
    content = {"role": "model", "parts": list(parts)}
    candidates = [{"content": content, "finishReason": finish, **candidate}]
    return {"candidates": candidates, "usageMetadata": USAGE, "modelVersion": "gemini-2.5-flash"}


def calls(trace):
    return [(call.name, call.arguments, call.status) for call in trace.tool_calls]


def test_every_field_of_a_part_has_a_reader():
    assert set(types.Part.model_fields) - set(KEYED) == set()


def test_every_field_of_a_response_is_read_or_known_to_hold_no_step():
    read = {
        "candidates", "model_version", "prompt_feedback", "response_id", "usage_metadata",
        "automatic_function_calling_history", "content", "finish_reason", "grounding_metadata",
        "index", "url_context_metadata", "grounding_chunks", "grounding_supports",
        "web_search_queries", "image_search_queries", "retrieval_queries",
    }  # fmt: skip
    no_steps = {
        "sdk_http_response", "create_time", "model_status", "parsed", "citation_metadata",
        "finish_message", "token_count", "avg_logprobs", "logprobs_result", "safety_ratings",
        "continuation_token", "retrieval_metadata", "search_entry_point", "source_flagging_uris",
        "google_maps_widget_context_token",
    }  # fmt: skip
    holders = (types.GenerateContentResponse, types.Candidate, types.GroundingMetadata)
    assert {name for holder in holders for name in holder.model_fields} - read - no_steps == set()


@pytest.mark.parametrize("reason", types.FinishReason)
def test_every_finish_reason_has_a_meaning(reason, read):
    trace = read(response({"text": "Hello."}, finish=reason))
    is_unset = reason.name == "FINISH_REASON_UNSPECIFIED"
    assert is_unset or ending_of(trace.spans[0]) is not None
    assert (trace.status == "ok") == (is_unset or reason.name in ("STOP", "OTHER"))


@pytest.mark.parametrize("reason", types.BlockedReason)
def test_a_blocked_prompt_is_no_finished_run(reason, read):
    trace = read({"promptFeedback": {"blockReason": reason}})
    assert (trace.status, trace.output) == ("incomplete", None)


@pytest.mark.parametrize("field", types.Tool.model_fields)
def test_every_kind_of_tool_is_offered_by_name(field):
    # An MCP server's tools are not in the request.
    given, names = {
        "function_declarations": ([{"name": "refund"}], ["refund"]),
        "mcp_servers": ([{"name": "shop"}], []),
    }.get(field, ({}, [field]))
    for dump in DUMPS.values():
        assert tool_names([dump(types.Tool(**{field: given}))]) == names


@pytest.mark.parametrize("kind", types.ToolType)
def test_every_hosted_tool_has_its_name(kind, read):
    names = {
        "GOOGLE_SEARCH_WEB": "google_search",
        "GOOGLE_SEARCH_IMAGE": "google_search",
        "URL_CONTEXT": "url_context",
        "GOOGLE_MAPS": "google_maps",
        "FILE_SEARCH": "file_search",
        "MEDIA_PROCESSING": "media_processing",
        "TOOL_TYPE_UNSPECIFIED": "tool_type_unspecified",
    }
    trace = read(
        response(
            {"toolCall": {"id": "1", "toolType": kind, "args": {"queries": ["Porto"]}}},
            {"toolResponse": {"id": "1", "toolType": kind, "response": {"found": 1}}},
            {"text": "Sunny."},
            groundingMetadata={"webSearchQueries": ["Porto"]},
        )
    )
    assert calls(trace) == [(names[kind.name], {"queries": ["Porto"]}, "ok")]
    assert trace.output == "Sunny."


@pytest.mark.parametrize("outcome", types.Outcome)
def test_every_outcome_of_code(outcome, read):
    failed = {
        "OUTCOME_UNSPECIFIED": False,
        "OUTCOME_OK": False,
        "OUTCOME_FAILED": True,
        "OUTCOME_DEADLINE_EXCEEDED": True,
    }[outcome.name]
    code = {"executableCode": {"code": "print(2)", "language": "PYTHON"}}
    trace = read(response(code, {"codeExecutionResult": {"outcome": outcome, "output": "2"}}))
    assert calls(trace) == [("code_execution", {"code": "print(2)"}, "error" if failed else "ok")]


@pytest.mark.parametrize("status", types.UrlRetrievalStatus)
def test_every_outcome_of_fetching_a_page(status, read):
    page = {"retrievedUrl": "https://example.com", "urlRetrievalStatus": status}
    [call] = read(response({"text": "Hm."}, urlContextMetadata={"urlMetadata": [page]})).tool_calls
    assert (call.name, call.status == "ok") == ("url_context", status.name.endswith("SUCCESS"))


GROUNDINGS = {
    "web": ("google_search", "webSearchQueries", {"uri": "u"}),
    "image": ("google_search", "imageSearchQueries", {"sourceUri": "u"}),
    "maps": ("google_maps", "webSearchQueries", {"uri": "u"}),
    "retrieved_context": ("retrieval", "retrievalQueries", {"uri": "u"}),
}


@pytest.mark.parametrize("kind", types.GroundingChunk.model_fields)
def test_every_kind_of_grounding_is_a_call_with_its_sources(kind, read):
    name, queries, source = GROUNDINGS[kind]
    grounding = {
        queries: ["Porto"],
        "groundingChunks": [{kind: source}],
        "groundingSupports": [{"groundingChunkIndices": [0]}],
    }
    trace = read(response({"text": "Sunny."}, groundingMetadata=grounding))
    assert calls(trace) == [(name, {"queries": ["Porto"]}, "ok")]
    assert [d.id for d in trace.documents] == [c.source for c in trace.citations] == ["u"]
    assert trace.output == "Sunny."


def test_two_tools_that_ground_one_reply_are_two_calls(read):
    file = {"retrievedContext": {"title": "bags", "text": "8 kg", "fileSearchStore": "rules"}}
    grounding = {"webSearchQueries": ["bags"], "groundingChunks": [file]}
    trace = read(response({"text": "8 kg."}, groundingMetadata=grounding))
    assert [call.name for call in trace.tool_calls] == ["google_search", "file_search"]
    assert trace.retrieved_context == ["8 kg"]


@pytest.mark.parametrize(("model", "billed"), [("gemini-2.5-flash", 1), ("gemini-3-flash", 2)])
def test_searches_are_billed_by_the_prompt_or_by_the_query(model, billed, read):
    grounded = response({"text": "Sunny."}, groundingMetadata={"webSearchQueries": ["a", "b", ""]})
    call = read(grounded | {"modelVersion": model}).spans[0]
    assert call.usage.billed == {"web_searches": billed}


def test_a_stream_is_joined_with_its_thoughts_apart(read):
    trace = read(
        {"usageMetadata": {"trafficType": "ON_DEMAND"}, "modelVersion": "gemini-2.5-flash"},
        response({"text": "Let me see.", "thought": True}, finish=None),
        response({"text": "It is "}, finish=None),
        response({"text": "sunny."}, {"text": "", "thoughtSignature": "c2ln"}),
    )
    assert (trace.status, trace.output, trace.total_tokens) == ("ok", "It is sunny.", 110)
    assert trace.messages[-1].thinking == "Let me see."
    assert "steps" not in trace.gaps


def test_a_stream_that_never_finishes_may_have_called_more(read):
    piece = response({"text": "I will "}, finish=None)
    assert "steps" in read(piece, piece).gaps


def test_streamed_arguments_are_put_together(read):
    def piece(*values, **call):
        part = {"functionCall": {"partialArgs": list(values), "willContinue": True, **call}}
        return response(part, finish=None)

    trace = read(
        piece(name="book"),
        piece({"jsonPath": "$.to", "stringValue": "Lis", "willContinue": True}),
        piece({"jsonPath": "$.to", "stringValue": "bon"}),
        piece({"jsonPath": "$.seats[0].row", "numberValue": 7}),
        piece({"jsonPath": "$['one way']", "boolValue": False}, willContinue=False),
        response({"functionCall": {"name": "get_time"}}),
    )
    booking = {"to": "Lisbon", "seats": [{"row": 7}], "one way": False}
    assert calls(trace) == [("book", booking, "requested"), ("get_time", {}, "requested")]


def refund(order: int) -> str:
    """Refund an order."""
    if order == 2:
        raise ValueError("no such order")
    return "refunded"


@pytest.mark.parametrize("streamed", [False, True])
def test_the_calls_that_the_sdk_makes_by_itself_are_read_once(streamed, read):
    asks = [response({"functionCall": {"name": "refund", "args": {"order": n}}}) for n in (1, 2)]
    replies = iter([*asks, response({"text": "One is refunded."})])

    def serve(request):
        body = json.dumps(next(replies))
        return httpx.Response(200, text=f"data: {body}\n\n" if streamed else body)

    options = {"httpx_client": httpx.Client(transport=httpx.MockTransport(serve))}
    earlier = [
        types.ModelContent(types.Part.from_function_call(name="refund", args={"order": 0})),
        types.UserContent(types.Part.from_function_response(name="refund", response={})),
    ]
    request = {"contents": [*earlier, "Refund both."], "config": {"tools": [refund]}}
    with genai.Client(api_key="none", http_options=options) as client:
        if streamed:
            trace = read(*client.models.generate_content_stream(model="gemini", **request))
        else:
            trace = read(client.models.generate_content(model="gemini", **request))
    assert calls(trace) == [("refund", {"order": 1}, "ok"), ("refund", {"order": 2}, "error")]
    assert (trace.output, trace.total_tokens) == ("One is refunded.", None)
    assert "automatic_function_calling" in trace.gaps["usage"]


def test_bare_parts_are_grouped_as_the_sdk_groups_them():
    picture = types.Part.from_bytes(data=b"png", mime_type="image/png").model_dump(mode="json")
    call = {"function_call": {"name": "look"}}
    contents = gemini.as_contents([picture, "What is this?", call, [{"text": "Go on."}]])
    said = [(m.role, m.content, len(m.tool_calls)) for m in read_messages(contents).messages]
    assert said == [("user", "What is this?", 0), ("assistant", None, 1), ("user", "Go on.", 0)]


def test_the_older_sdk_numbers_its_finish_reasons():
    for number, word in ((0, None), (1, "STOP"), (2, "MAX_TOKENS")):
        dumped = response({"text": "Hi"}, finish=number) | {"prompt_feedback": {"block_reason": 0}}
        assert gemini.reply_in(dumped).finish_reason == word
