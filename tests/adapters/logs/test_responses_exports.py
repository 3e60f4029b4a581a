"""Responses, requests and lists of items. fixtures/recorder/openai_runs.py made the files."""

import json

import pytest

import heeler as h
from helpers.traces import ROOT, says, user

EXPORTS = ROOT / "fixtures/openai/exports"
ASKS = {"type": "function_call", "call_id": "c", "name": "book", "arguments": '{"to": "Rome"}'}
RESULT = {"type": "function_call_output", "call_id": "c", "output": "AZ1"}
ITEMS = [user("Book it."), ASKS, RESULT, {"type": "message", **says("Booked.")}]


def log(name):
    return [json.loads(line) for line in (EXPORTS / name).read_text().splitlines()]


def calls(trace):
    return [(call.name, call.status, call.iteration) for call in trace.tool_calls]


def response(*output, **fields):
    usage = {"input_tokens": 100, "output_tokens": 10}
    return {"object": "response", "id": "resp_1", "output": list(output), "usage": usage} | fields


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("responses_chained.jsonl", 1508),
        ("responses_replayed.jsonl", 1508),
        ("chat_streams.jsonl", 1508),
        ("input_list.json", None),
        ("session_rows.jsonl", None),
    ],
)
def test_every_form_gives_the_same_run(name, tokens):
    [trace] = h.load(EXPORTS / name)
    assert calls(trace) == [
        ("get_time", "ok", 0),
        ("search_flights", "ok", 1),
        ("search_flights", "error", 1),
        ("search_flights", "ok", 2),
    ]
    assert [call.output for call in trace.tool_calls[:2]] == ["09:30", "TP761, 129 euros"]
    assert trace.input == "What is the cheapest flight from Oslo to Lisbon or Porto today?"
    assert trace.output == "The cheapest is TP761 to Lisbon, at 129 euros."
    assert (trace.status, trace.total_tokens, trace.history) == ("ok", tokens, [])
    assert trace.gaps.keys() <= {"cost", "usage", "timing", "tool_errors"}


@pytest.mark.parametrize(
    "record",
    [
        ITEMS,
        {"model": "m", "instructions": "Be brief.", "input": ITEMS},
        {"input": "Book it.", "new_items": ITEMS[1:]},
        {"object": "list", "data": ITEMS[::-1], "has_more": False},
        {"request": {"input": "Book it."}, "response": response(*ITEMS[1:])},
        {"items": ITEMS, "last_response": response(ITEMS[3])},
        {"history": ITEMS, "tools_called": ["book"]},
        [
            ITEMS[0],
            {"type": "function_call", "callId": "c", "name": "book", "arguments": "{}"},
            {
                "type": "function_call_result",
                "callId": "c",
                "output": {"type": "text", "text": "AZ1"},
            },
            ITEMS[3],
        ],
    ],
)
def test_items_may_sit_under_any_key(record):
    [trace] = h.convert(record)
    assert (trace.input, trace.output, trace.status) == ("Book it.", "Booked.", "ok")
    assert (calls(trace), trace.tool_calls[0].output) == ([("book", "ok", 0)], "AZ1")
    assert (sum(span.kind == "llm" for span in trace.spans), trace.gaps.get("steps")) == (2, None)


def test_hosted_tools_give_calls_documents_and_citations():
    [trace] = h.load(EXPORTS / "hosted.jsonl")
    assert calls(trace) == [("file_search", "ok", 0), ("web_search", "ok", 0)]
    assert trace.retrieved_context == ["A cabin bag may weigh up to 8 kg."]
    cited = [(citation.source, citation.id) for citation in trace.citations]
    assert cited == [("bags.md", "file-1"), ("https://example.com/bags", None)]


def test_a_chat_message_may_cite_a_page():
    note = {"type": "url_citation", "url_citation": {"url": "https://example.com", "title": "A"}}
    [trace] = h.convert([user("Why?"), says("So.") | {"annotations": [note]}])
    assert [citation.source for citation in trace.citations] == ["https://example.com"]


@pytest.mark.parametrize(("name", "status"), [("granted", "ok"), ("denied", "denied")])
@pytest.mark.parametrize("form", ["log", "items"])
def test_an_mcp_approval(name, status, form):
    first, second = records = log(f"mcp_{name}.jsonl")
    if form == "items":
        replies = first["response"]["output"], second["response"]["output"]
        records = [user("Book it."), *replies[0], *second["request"]["input"], *replies[1]]
    [trace] = h.convert(records)
    assert [(c.status, c.approved) for c in trace.tool_calls] == [(status, name == "granted")]
    assert (trace.status, h.convert(first)[0].status) == ("ok", "paused")


@pytest.mark.parametrize(
    ("item", "name"),
    [
        ({"type": "custom_tool_call", "name": "sql", "input": "DROP"}, "sql"),
        ({"type": "shell_call", "action": {"commands": ["ls"]}}, "shell"),
        ({"type": "local_shell_call", "action": {"command": ["ls"]}}, "local_shell"),
        ({"type": "computer_call", "action": {"type": "click"}}, "computer"),
        ({"type": "apply_patch_call", "operation": {"path": "a"}}, "apply_patch"),
        ({"type": "video_read_call", "file_id": "f"}, "video_read"),
    ],
)
def test_every_kind_of_call_item_is_read(item, name):
    answer = {"type": f"{item['type']}_output", "call_id": "c", "output": "done"}
    [trace] = h.convert([user("Go"), item | {"call_id": "c"}, answer, says("Done.")])
    assert (calls(trace), "steps" in trace.gaps) == ([(name, "ok", 0)], False)


@pytest.mark.parametrize(
    "record",
    [
        [user("Go"), {"type": "teleport"}, says("Done.")],
        [user("Go"), {"type": "item_reference", "id": "fc_1"}, says("Done.")],
        [user("Go"), {"type": "compaction", "encrypted_content": "x"}, says("Done.")],
        {"object": "list", "data": [user("Go"), says("Done.")], "has_more": True},
        {"previous_response_id": "resp_0", "input": [RESULT, says("Done.")]},
        response({"type": "teleport"}, ITEMS[3]),
        response(status="in_progress"),
        response(ITEMS[3], previous_response_id="resp_0"),
    ],
)
def test_steps_that_may_be_hidden_cannot_clear_a_tool(record):
    [trace] = h.convert(record)
    assert h.AvoidedTools(["book"]).score(trace).status == "inconclusive"


def test_a_failed_request_ends_its_run():
    [trace] = h.load(EXPORTS / "responses_crash.jsonl")
    assert (trace.status, trace.error) == ("error", "scripted failure")
    assert calls(trace) == [("get_time", "ok", 0)]


def test_each_turn_of_a_user_is_a_run_of_one_session():
    first, second = h.load(EXPORTS / "responses_two_turns.jsonl")
    assert (second.input, calls(second)) == ("And what time is it now?", [("get_time", "ok", 0)])
    assert first.session_id == second.session_id is not None
    assert h.join([first, second]).total_tokens == 440


def test_responses_without_their_requests_are_chained():
    records = log("responses_chained.jsonl")
    pointers = [{"previous_response_id": r["request"].get("previous_response_id")} for r in records]
    [trace] = h.convert([r["response"] | p for r, p in zip(records, pointers, strict=True)])
    assert [call.status for call in trace.tool_calls] == ["requested"] * 4
    assert trace.total_tokens == 1508


def test_a_conversation_chains_requests():
    exchanges = [("Book it.", ASKS), ([RESULT], ITEMS[3])]
    records = [
        {"request": {"input": given, "conversation": name}, "response": response(reply)}
        for given, reply in exchanges
        for name in ("conv_a", "conv_b")
    ]
    found = [(t.session_id, calls(t), t.total_tokens) for t in h.convert(records)]
    assert found == [(name, [("book", "ok", 0)], 220) for name in ("conv_a", "conv_b")]


def test_a_whole_loop_in_one_response_cannot_meet_a_budget():
    [trace] = h.convert({"input": ITEMS[:1], "response": response(*ITEMS[1:])})
    assert h.UnderTokenLimit(1000).score(trace).status == "inconclusive"


def test_base64_image():
    image = [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]
    [trace] = h.convert([user(image), ASKS, RESULT | {"output": image}, says("Done.")])
    assert (trace.input, trace.tool_calls[0].output) == ("(an image)", "(an image)")
