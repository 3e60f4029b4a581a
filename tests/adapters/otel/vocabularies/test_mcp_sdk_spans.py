"""The MCP SDK's client traces each request, and has a tool's name only in the span's name."""

import heeler


def span(span_id, parent_id, name, attributes):
    times = {"start_time": "2026-01-01T00:00:00Z", "end_time": "2026-01-01T00:00:01Z"}
    ids = {"trace_id": "a" * 32, "span_id": span_id * 16, "parent_id": parent_id and parent_id * 16}
    return {**ids, **times, "name": name, "attributes": attributes}


def request(parent_id):
    return span("2", parent_id, "MCP send tools/call refund", {"mcp.method.name": "tools/call"})


def test_a_request_is_a_call_to_its_tool():
    [trace] = heeler.convert([request(None)], format="otel")
    assert heeler.AvoidedTools(["refund"]).score(trace).status == "fail"


def test_a_request_inside_its_tool_s_span_is_no_second_call():
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
    spans = [span("1", None, "execute_tool refund", tool), request("1")]
    [trace] = heeler.convert(spans, format="otel")
    assert [call.name for call in trace.tool_calls] == ["refund"]
