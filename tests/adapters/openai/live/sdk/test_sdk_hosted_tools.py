"""Tools that the provider runs, which only the items of a response show."""

import pytest

import heeler
from heeler.testing import Reply

SOURCES = [{"type": "url", "url": "https://example.com/fares"}]
WEB = {"type": "web_search_call", "id": "ws", "action": {"type": "search", "query": "fares"}}
FOUND = {"file_id": "f1", "filename": "a.md", "text": "One bag.", "attributes": {"year": 2026}}
FILES = {"type": "file_search_call", "id": "fs", "queries": ["bags"], "results": [FOUND]}
CODE = {"type": "code_interpreter_call", "id": "ci", "code": "1/0", "status": "failed"}
MCP = {"server_label": "crm", "name": "refund", "arguments": '{"order": 7}'}
ASKS = {"type": "mcp_approval_request", "id": "ask", **MCP}
RUNS = {"type": "mcp_call", "id": "mcp", "approval_request_id": "ask", "output": "done", **MCP}


def calls(trace):
    return [(call.name, call.arguments, call.status, call.approved) for call in trace.tool_calls]


@pytest.mark.parametrize("stream", [False, True])
def test_hosted_tools_are_calls(client_for, stream):
    items = [
        {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "Hm."}]},
        WEB | {"action": WEB["action"] | {"sources": SOURCES}},
        FILES,
        CODE,
        {"type": "mcp_call", "id": "mcp", "error": "no such order", **MCP},
    ]
    with heeler.capture() as captured:
        create = client_for(Reply("One bag.", items=items)).responses.create
        list(create(model="m", input="Bags?", stream=stream))
    trace = captured.trace
    assert calls(trace) == [
        ("web_search", {"type": "search", "query": "fares"}, "ok", None),
        ("file_search", {"queries": ["bags"]}, "ok", None),
        ("code_interpreter", {"code": "1/0"}, "error", None),
        ("refund", {"order": 7}, "error", None),
    ]
    assert [(d.id, d.content, d.metadata) for d in trace.documents] == [
        ("f1", "One bag.", {"filename": "a.md", "year": 2026})
    ]
    assert (trace.status, trace.output, set(trace.gaps)) == ("ok", "One bag.", {"cost"})
    assert trace.messages[1].thinking == "Hm."


@pytest.mark.parametrize("stream", [False, True])
def test_annotations_are_citations(client_for, stream):
    notes = [
        {"type": "url_citation", "url": SOURCES[0]["url"], "title": "Fares"},
        {"type": "file_citation", "file_id": "f1", "filename": "a.md"},
    ]
    content = [{"type": "output_text", "text": "One bag.", "annotations": notes}]
    message = {"type": "message", "id": "msg", "role": "assistant", "content": content}
    with heeler.capture() as captured:
        create = client_for(Reply(items=[message])).responses.create
        list(create(model="m", input="Bags?", stream=stream))
    cited = [(citation.source, citation.id) for citation in captured.trace.citations]
    assert cited == [(SOURCES[0]["url"], None), ("a.md", "f1")]


def test_replayed_hosted_calls_count_once(client_for):
    create = client_for(Reply("One bag.", items=[FILES]), Reply("Yes.")).responses.create
    asked = [{"role": "user", "content": "Bags?"}]
    with heeler.capture() as captured:
        first = create(model="m", input=asked)
        create(model="m", input=[*asked, *first.output, {"role": "user", "content": "Sure?"}])
    trace = captured.trace
    assert (len(trace.tool_calls), len(trace.documents), trace.history) == (1, 1, [])


def test_a_result_that_was_left_out_is_a_gap(client_for):
    with heeler.capture() as captured:
        client_for(Reply("89", items=[WEB])).responses.create(model="m", input="Fares?")
    assert "web_search_call.action.sources" in captured.trace.gaps["results"]


@pytest.mark.parametrize(("kind", "is_gap"), [("teleport_call", True), ("watermark", False)])
def test_an_unknown_item_is_a_gap_if_it_may_be_a_call(client_for, kind, is_gap):
    with heeler.capture() as captured:
        client = client_for(Reply("Hello", items=[{"type": kind, "id": "x"}]))
        client.responses.create(model="m", input="Hi")
    assert (kind in captured.trace.gaps.get("steps", "")) is is_gap
    assert captured.trace.output == "Hello"


@pytest.mark.parametrize("chained", [True, False])
@pytest.mark.parametrize(("approve", "status"), [(True, "ok"), (False, "denied")])
def test_an_mcp_approval(client_for, approve, status, chained):
    last = Reply("Done.", items=[RUNS] * approve)
    asked = [{"role": "user", "content": "Refund 7"}]
    decision = {"type": "mcp_approval_response", "approval_request_id": "ask", "approve": approve}
    with heeler.capture() as whole:
        with heeler.capture() as first:
            client = client_for(Reply(items=[ASKS]), last)
            paused = client.responses.create(model="m", input=asked)
        with heeler.capture() as second:
            if chained:
                client.responses.create(model="m", input=[decision], previous_response_id=paused.id)
            else:
                replayed = [*asked, *paused.output, decision]
                client_for(last, last).responses.create(model="m", input=replayed)
    assert first.trace.status == "paused"
    assert calls(first.trace) == [("refund", {"order": 7}, "pending", None)]
    assert calls(second.trace) == [("refund", {"order": 7}, "ok", True)] * approve
    for trace in (whole.trace, heeler.join([first.trace, second.trace])):
        assert calls(trace) == [("refund", {"order": 7}, status, approve)]
        assert (trace.status, trace.output) == ("ok", "Done.")


def test_a_conversation_is_the_session(client_for):
    with heeler.capture() as captured:
        create = client_for(Reply("Hello")).responses.create
        for _ in range(2):
            create(model="m", input="Yes", extra_body={"conversation": "conv_1"})
    assert captured.trace.session_id == "conv_1"
    assert [message.content for message in captured.trace.messages] == ["Yes", "Hello"] * 2
