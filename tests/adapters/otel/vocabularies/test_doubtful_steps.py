"""Steps that failed or went unrecorded, though each span by itself looks well."""

import gzip
import json

import pytest

import heeler
from adapters.otel.vocabularies.test_synthetic_vocabularies import (
    ASKS,
    CHAT,
    TOOL,
    calls,
    read,
    saying,
    span,
)
from helpers.traces import ROOT

USED = {"gen_ai.usage.input_tokens": 5, "gen_ai.usage.output_tokens": 1}
AGENT = {"gen_ai.operation.name": "invoke_agent"}
TOOL_SPANS = {
    "genai": lambda result: TOOL | {"gen_ai.tool.call.result": result},
    "strands": lambda result: (
        TOOL | {"gen_ai.system": "strands-agents", "gen_ai.tool.call.result": result}
    ),
    "openinference": lambda result: {"openinference.span.kind": "TOOL", "output.value": result},
    "llamaindex": lambda result: {
        "openinference.span.kind": "TOOL",
        "output.value": {"blocks": [], "raw_output": result, "is_error": False},
    },
    "openllmetry": lambda result: {
        "traceloop.span.kind": "tool",
        "traceloop.entity.output": result,
    },
    "adk": lambda result: (
        TOOL
        | {"gcp.vertex.agent.tool_call_args": {"n": 1}, "gcp.vertex.agent.tool_response": result}
    ),
    "vercel": lambda result: {"ai.operationId": "ai.toolCall", "ai.toolCall.result": result},
    "logfire": lambda result: {
        "gen_ai.system": "openai",
        "logfire.msg_template": "Function: {name}",
        "output": result,
    },
}
MCP_RESULTS = {
    "json": lambda flag: {"content": [{"type": "text", "text": "9"}], "isError": flag},
    "snake case": lambda flag: {"content": [], "is_error": flag},
    "printed": lambda flag: f"meta=None content=[TextContent(text='9')] isError={flag}",
}


def inference(kind, attributes=None):
    return {"openinference.span.kind": kind} | (attributes or {})


def is_whole(trace):
    return "steps" not in trace.gaps


@pytest.mark.parametrize("vocabulary", TOOL_SPANS)
@pytest.mark.parametrize("form", MCP_RESULTS)
@pytest.mark.parametrize(("flag", "status"), [(True, "error"), (False, "ok")])
def test_mcps_flag_says_how_a_call_ended(vocabulary, form, flag, status):
    [call] = read(span(TOOL_SPANS[vocabulary](MCP_RESULTS[form](flag)))).tool_calls
    assert call.status == status


class TestSubAgents:
    @staticmethod
    def delegating(agent, *inside):
        steps = [span(saying("Hi") | USED, 2, 1), span(TOOL, 4, 1), span(AGENT | agent, 5, 4)]
        return read(span(AGENT), *steps, *inside)

    @pytest.mark.parametrize("agent", [USED, {"server.address": "agents.example"}])
    def test_one_that_worked_needs_steps_of_its_own(self, agent):
        assert not is_whole(self.delegating(agent))
        assert is_whole(self.delegating(agent, span(saying("Hi"), 6, 5)))

    def test_one_that_used_no_model_needs_none(self):
        assert is_whole(self.delegating({}))

    def test_the_claude_agent_sdks_total_leaves_them_out(self):
        used = {"llm.token_count.prompt": 5, "llm.token_count.completion": 1}
        query = span(inference("AGENT", used), name="ClaudeAgentSDK.query")
        scout = span(inference("AGENT"), 3, 2, name="ClaudeAgentSDK.Agent")
        alone = [query, span(inference("TOOL"), 2, 1)]
        assert heeler.UnderTokenLimit(10).score(read(*alone)).status == "pass"
        assert heeler.UnderTokenLimit(10).score(read(*alone, scout)).status == "inconclusive"

    @pytest.mark.parametrize(
        ("request_", "whole"), [("sessions.events.send", False), ("files.list", True)]
    )
    def test_anthropics_hosted_agents_leave_no_spans(self, request_, whole):
        sent = span({"http.request.method": "POST"}, 3, 1, name=f"anthropic.{request_}")
        assert is_whole(read(span({}), span(saying("Hi"), 2, 1), sent)) == whole


@pytest.mark.parametrize("framework", ["langchain", "llamaindex"])
def test_an_unknown_tool_beside_a_real_one_shows_even_with_content_hidden(framework):
    path = ROOT / "fixtures" / "otel" / f"{framework}_no_content.json.gz"
    export = json.loads(gzip.decompress(path.read_bytes()))
    assert is_whole(*heeler.convert(export))
    # The second reply asks for two calls. Remove the tool span of one, and keep its tool node.
    [scope] = export["resourceSpans"][0]["scopeSpans"]
    tools = [raw for raw in scope["spans"] if '"stringValue": "TOOL"' in json.dumps(raw)]
    scope["spans"].remove(tools[1])
    [trace] = heeler.convert(export)
    assert "did not run" in trace.gaps["steps"]


class TestHostedTools:
    @pytest.mark.parametrize(
        ("tool", "whole"),
        [
            ({"type": "function", "name": "shell"}, True),
            ({"type": "bash_20250124", "name": "bash"}, True),
            ({"type": "web_search", "name": "web_search"}, True),
            ({"type": "shell", "name": "shell"}, False),
            ({"type": "mcp", "server_label": "git"}, False),
        ],
    )
    def test_one_that_was_offered_must_be_of_a_kind_that_is_written(self, tool, whole):
        assert is_whole(read(span(saying("Hi") | {"gen_ai.tool.definitions": [tool]}))) == whole

    def test_one_may_have_run_in_a_reply_that_is_hidden(self):
        search = {"type": "web_search", "name": "web_search"}
        ended = CHAT | {"gen_ai.response.finish_reasons": ["stop"]}
        assert is_whole(read(span(ended)))
        assert not is_whole(read(span(ended | {"gen_ai.tool.definitions": [search]})))

    def test_openinference_needs_the_raw_reply_for_them(self):
        numbered = {
            "llm.tools.0.tool.json_schema": {"type": "shell"},
            "llm.output_messages.0.message.content": "Hi",
        }
        assert not is_whole(read(span(inference("LLM", numbered))))

    def test_a_structured_answer_is_no_raw_reply(self):
        answer = '{"candidates": [{"name": "Ada"}]}'
        values = {"llm.output_messages.0.message.content": answer, "output.value": answer}
        assert read(span(inference("LLM", values))).output == answer


class TestFetchedResponses:
    @staticmethod
    def fetching(reply):
        fetch = {"gen_ai.operation.name": "fetch_response", "gen_ai.response.id": "r"}
        return span(reply | fetch, 3, 1)

    def test_a_background_call_gets_its_reply(self):
        started = span(CHAT | USED | {"gen_ai.response.id": "r"}, 2, 1)
        trace = read(span({}), started, self.fetching(saying("Hi")))
        assert (trace.output, trace.total_tokens, is_whole(trace)) == ("Hi", 6, True)

    def test_a_reply_that_is_fetched_again_counts_once(self):
        asking = CHAT | {"gen_ai.output.messages": [ASKS], "gen_ai.response.id": "r"}
        trace = read(span({}), span(asking, 2, 1), self.fetching(asking))
        assert (calls(trace), is_whole(trace)) == ([("pay", None, "requested")], True)

    def test_calls_in_another_runs_reply_are_a_gap(self):
        fetched = self.fetching({"gen_ai.output.messages": [ASKS]})
        assert not is_whole(read(span({}), span(saying("Hi"), 2, 1), fetched))


@pytest.mark.parametrize(("inside", "status"), [({}, "requested"), (saying("Hi"), "ok")])
def test_a_function_with_steps_inside_it_was_not_blocked(inside, status):
    function = TOOL_SPANS["logfire"]("Ask a colleague about that airline.")
    assert calls(read(span({}), span(function, 2, 1), span(inside, 3, 2)))[0][2] == status


def test_a_decision_model_uses_tokens_but_gives_no_answer():
    used = {"decision.token_count.input": 90, "decision.token_count.output": 4}
    trace = read(span({}), span(saying("Hi") | USED, 2, 1), span(inference("DECISION", used), 3, 1))
    assert (trace.output, trace.total_tokens) == ("Hi", 100)


def test_an_unknown_kind_of_openinference_span_is_a_gap():
    assert not is_whole(read(span({}), span(saying("Hi"), 2, 1), span(inference("ROBOT"), 3, 1)))
