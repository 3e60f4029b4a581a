"""Which requests are model calls, which are gaps, and which are neither. Only urllib is needed."""

import gzip
import json
import queue
import threading
from contextlib import suppress
from urllib.error import URLError
from urllib.request import Request, urlopen

import pytest
from genai_prices.data_snapshot import get_snapshot

import heeler
from heeler._schema.stored import to_line
from heeler_http._routes import route_of
from helpers.canned_server import ASK, CHUNKS, COMPLETION, EVENTS, events
from helpers.tool_loops import model_calls

SAID = [{"role": "user", "content": "Hi"}]
CALL = {"function": {"name": "refund", "arguments": {"order": 7}}}
COHERE = {"finish_reason": "TOOL_CALL", "message": {"role": "assistant", "tool_calls": [CALL]}}
A2A = {"message": {"role": "user", "parts": [{"text": "Refund 7"}]}}


def post(url, body, **headers):
    with suppress(URLError), urlopen(Request(url, json.dumps(body).encode(), headers)) as response:
        return response.read()
    return None


def after_a_model_call(canned, path, body, *reply):
    """Return the trace of an ordinary model call followed by another request."""
    with heeler.capture() as captured:
        post(canned.then(COMPLETION) + "/v1/chat/completions", ASK)
        post(canned.then(*reply) + path, body)
    return captured.trace


ORDINARY = {
    "a chat service": ("/v1/messages", {"messages": [{"to": "7", "text": "Hi"}]}, {"id": "m1"}),
    "a mail service": ("/v3.1/send", {"messages": SAID}, {"messages": [{"status": "sent"}]}),
    "a failing mail service": ("/send", {"messages": SAID}, {"error": "down"}, None, 500),
    "a store of chats": ("/conversations/1/messages", ASK, {"id": 1, **ASK}),
    "a survey": ("/responses", {"input": "Yes"}, {"id": "r1", "output": "thanks"}),
    "a survey of cars": ("/responses", {"model": "Corolla"}, {"id": "r1"}),
    "a poll": ("/polls", {"prompt": "Lunch?"}, {"choices": [{"text": "Soup"}]}),
    "a recruiter": ("/search", {"prompt": "Cooks"}, {"candidates": [{"name": "Ann"}]}),
    "a loan decision": ("/decisions", {"input": {"amount": 9}}, {"approved": True}),
    "a fraud model": ("/model/fraud/invoke", {"features": [1]}, {"score": 0.1}),
    "a job runner": ("/runs", {"input": "report"}, {"id": 1}),
    "a page": ("/search", {"input": "kettle"}, b"<html>", {"Content-Type": "text/html"}),
    "a feed": ("/watch", {"input": "AAPL"}, events({"price": 9}), EVENTS),
    "an MCP server": ("/mcp", {"jsonrpc": "2.0", "method": "tools/call"}, {"result": {}}),
    "a chat by RPC": ("/rpc", {"jsonrpc": "2.0", "method": "SendMessage", "params": {}}, {}),
    "embeddings": ("/v1/embeddings", {"model": "m", "input": "Hi"}, {"data": [{"index": 0}]}),
    "Ollama's embeddings": ("/api/embed", {"model": "m", "input": "Hi"}, {"embeddings": [[1]]}),
    "moderation": ("/v1/moderations", {"model": "m", "input": "Hi"}, {"results": [{}]}),
    "a guardrail": ("/v2/guard", ASK | {"tools": ["a"]}, {"flagged": False}),
    "counting tokens": ("/v1/messages/count_tokens", ASK | {"tools": []}, {"input_tokens": 8}),
    "counting input": ("/v1/responses/input_tokens", {"model": "m", "input": SAID}, {}),
    "a picture": (
        "/v1/images/generations",
        {"model": "m", "prompt": "A cat"},
        {"data": [{}], "usage": {"output_tokens": 272}},
    ),
    "speech": ("/say", {"model": "m", "input": "Hi"}, b"\0" * 40, {"Content-Type": "audio/wav"}),
    "LangSmith": ("/runs", {"run_type": "llm", "inputs": ASK, "outputs": COMPLETION}, {}),
    "LangSmith's batch": ("/runs/batch", {"post": [{"inputs": ASK}]}, {}),
    "Langfuse": ("/api/public/ingestion", {"batch": [{"body": ASK}]}, {"successes": []}),
    "OTLP": ("/v1/traces", {"resourceSpans": [ASK]}, {}),
    "a log that echoes": ("/record", ASK | {"response": COMPLETION}, COMPLETION),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_traffic_leaves_no_mark(canned, kind):
    trace = after_a_model_call(canned, *ORDINARY[kind])
    assert [span.kind for span in trace.spans] == ["custom", "llm"]
    assert (trace.status, trace.output, set(trace.gaps)) == ("ok", "Hello", {"cost"})


UNREAD = {
    "Cohere": ("/v2/chat", ASK, COHERE),
    "Cohere's stream": ("/v2/chat", ASK, events({"type": "message-start"}), EVENTS),
    "Cohere's older API": ("/v1/chat", {"message": "Hi"}, {"finish_reason": "COMPLETE"}),
    "Gemini's Interactions": ("/v1beta/interactions", {"model": "m", "input": "Hi"}, {"steps": []}),
    "text generation": ("/generate", {"inputs": "Hi"}, [{"generated_text": "Hello"}]),
    "DashScope": (
        "/api/v1/services/aigc/text-generation/generation",
        {"model": "m", "input": {"messages": SAID}},
        {"output": {"choices": [{"finish_reason": "stop"}]}},
    ),
    "a gateway's own form": ("/ask", ASK | {"tools": [CALL]}, {"answer": "Hello"}),
    "a gateway's own stream": ("/ask", ASK, events({"token": "He"}), EVENTS),
    "a page": ("/v1/chat/completions", ASK, b"<html>Sign in</html>"),
    "half a reply": ("/v1/chat/completions", ASK, json.dumps(COMPLETION).encode()[:50]),
    "an empty reply": ("/v1/chat/completions", ASK, b""),
    "a garbled piece": ("/v1/chat/completions", ASK, events(CHUNKS[0], "{", *CHUNKS[1:]), EVENTS),
    "a new event": (
        "/v1/messages",
        ASK,
        events({"type": "message_start", "message": {}}, {"type": "teleport"}),
        EVENTS,
    ),
}


@pytest.mark.parametrize("kind", UNREAD)
def test_a_model_call_that_is_not_understood_is_a_gap(canned, caplog, kind):
    trace = after_a_model_call(canned, *UNREAD[kind])
    assert "a model at 127.0.0.1 replied in a form that Heeler does not read" in trace.gaps["steps"]
    assert heeler.AvoidedTools(["refund"]).score(trace).status == "inconclusive"
    assert (len(model_calls(trace)), caplog.records) == (2, [])


def test_no_text_is_kept_of_a_service_that_only_replies_like_a_model(canned):
    with heeler.capture() as captured:
        for _ in range(2):
            url = canned.then({"hits": ["private"], "stop_reason": "limit"})
            post(url + "/search", {"input": "private"})
    assert "a form that Heeler does not read" in captured.trace.gaps["steps"]
    assert "private" not in str(to_line(captured.trace))


REMOTE = {
    "A2A": ("/", {"jsonrpc": "2.0", "method": "message/send", "params": A2A}),
    "A2A 1.0": ("/a2a", {"jsonrpc": "2.0", "method": "SendStreamingMessage", "params": A2A}),
    "A2A by REST": ("/v1/message:send", A2A),
    "LangGraph": ("/threads/t/runs/stream", {"assistant_id": "agent", "input": {}}),
    "LangGraph with no thread": ("/runs/wait", {"assistant_id": "agent"}),
    "ADK": ("/run_sse", {"appName": "shop", "newMessage": {"parts": []}}),
    "AG-UI": ("/agent", {"threadId": "t", "runId": "r", "messages": SAID}),
    "Agent Engine": ("/v1/projects/p/reasoningEngines/7:streamQuery", {"input": {}}),
    "AgentCore": ("/runtimes/arn%3Aaws/invocations", {"prompt": "Hi"}),
    "Mistral": ("/v1/conversations", {"agent_id": "a", "inputs": "Hi"}),
}


@pytest.mark.parametrize("kind", REMOTE)
def test_a_remote_agent_is_a_gap(canned, kind):
    trace = after_a_model_call(canned, *REMOTE[kind], {})
    assert "export that agent's own trace" in trace.gaps["steps"]
    assert len(model_calls(trace)) == 1


GEMINI = {"candidates": [{"content": {"parts": [{"text": "Hello"}]}, "finishReason": "STOP"}]}
OLLAMA = {"model": "m", "message": {"role": "assistant", "content": "He"}, "done": False}
OLLAMA_END = OLLAMA | {"message": {"content": "llo"}, "done": True, "done_reason": "stop"}
LINES = f"{json.dumps(OLLAMA)}\n{json.dumps(OLLAMA_END)}\n".encode()
STREAM = events(*CHUNKS)
FORMS = {
    "a completion": (COMPLETION,),
    "blank lines first": ((b"\n", b" \n", json.dumps(COMPLETION).encode()),),
    "a byte order mark": (json.dumps(COMPLETION).encode("utf-8-sig"),),
    "gzip": (gzip.compress(json.dumps(COMPLETION).encode()), {"Content-Encoding": "gzip"}),
    "events": (STREAM, EVENTS),
    "events of the wrong type": (STREAM,),
    "events with CRLF and comments": (b": wait\r\n\r\n" + STREAM.replace(b"\n", b"\r\n"), EVENTS),
    "events byte by byte": (tuple(bytes([byte]) for byte in STREAM), EVENTS),
    "events with no last blank line": (events(*CHUNKS[:2]).strip(), EVENTS),
    "Gemini": (GEMINI,),
    "Gemini's stream as an array": ([GEMINI],),
    "Ollama's lines": (LINES, {"Content-Type": "application/x-ndjson"}),
    "lines of the wrong type": (LINES,),
}


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/teams/7/llm"])
@pytest.mark.parametrize("form", FORMS)
def test_a_reply_is_read_at_any_path(canned, path, form):
    with (
        heeler.capture() as captured,
        urlopen(canned.then(*FORMS[form]) + path, json.dumps(ASK).encode()) as response,
    ):
        while response.read(3):
            pass
    trace = captured.trace
    assert (trace.input, trace.output, trace.status) == ("Hi", "Hello", "ok")
    assert ("steps" in trace.gaps, trace.tools_offered) == (False, [])


def test_a_gateway_may_serve_embeddings_at_the_same_path(canned):
    with heeler.capture() as captured:
        post(canned.then(COMPLETION) + "/llm", ASK)
        post(canned.then({"data": [{"embedding": [1]}]}) + "/llm", {"model": "m", "input": "Hi"})
    assert (len(model_calls(captured.trace)), set(captured.trace.gaps)) == (1, {"cost"})


def test_a_gateway_that_has_answered_once_may_then_fail(canned):
    with heeler.capture() as captured:
        post(canned.then(COMPLETION) + "/llm", ASK)
        post(canned.then({"error": {"message": "busy"}}, None, 503) + "/llm", ASK)
    assert [call.status for call in model_calls(captured.trace)] == ["ok", "error"]


@pytest.mark.parametrize(
    "reply",
    [
        (COMPLETION, {"Set-Cookie": "session=s3cret"}),
        ({"error": {"message": "Consumer 'api_key:s3cret' has been suspended"}}, None, 403),
        ({"error": "nothing at /v1/chat/completions?key=s3cret"},),
        (b"<html>s3cret</html>",),
        (b"", {"Content-Length": "9"}),
    ],
)
def test_no_credential_is_kept(canned, reply):
    mcp = {"type": "mcp", "server_url": "https://s3cret.test", "authorization": "s3cret"}
    url = canned.then(*reply) + "/s3cret/v1/chat/completions?key=s3cret"
    with suppress(Exception), heeler.capture() as captured:
        post(url, ASK | {"tools": [mcp], "api_key": "s3cret"}, Authorization="Bearer s3cret")
    assert len(model_calls(captured.trace)) == 1
    assert b"s3cret" not in to_line(captured.trace)


@pytest.mark.parametrize(("path", "is_gap"), [("/v1/chat/completions", True), ("/runs", False)])
def test_a_model_call_by_a_thread_outside_the_capture(canned, path, is_gap):
    jobs = queue.Queue()
    worker = threading.Thread(target=lambda: post(*jobs.get()))
    worker.start()
    with heeler.capture() as captured, heeler.span("search", kind="tool"):
        jobs.put((canned.then(COMPLETION) + path, ASK))
        worker.join()
    assert ("steps" in captured.trace.gaps, model_calls(captured.trace)) == (is_gap, [])


def test_a_long_run_shares_the_messages_that_its_prompts_repeat(canned):
    said = list(SAID)
    with heeler.capture() as captured:
        for number in range(4):
            post(canned.then(COMPLETION) + "/v1/chat/completions", ASK | {"messages": said})
            said += [COMPLETION["choices"][0]["message"], {"role": "user", "content": str(number)}]
        post(canned.then(COMPLETION) + "/v1/chat/completions", ASK | {"messages": said[2:]})
    prompts = [call.input_messages for call in model_calls(captured.trace)]
    assert [m.content for m in prompts[3]] == ["Hi", "Hello", "0", "Hello", "1", "Hello", "2"]
    assert prompts[3][2] is prompts[2][2]
    assert [m.content for m in prompts[4]] == ["0", "Hello", "1", "Hello", "2", "Hello", "3"]


@pytest.mark.parametrize(
    "host",
    [
        "api.anthropic.com",
        "api.deepseek.com",
        "api.groq.com",
        "api.mistral.ai",
        "api.openai.com",
        "api.x.ai",
        "bedrock-runtime.eu-west-1.amazonaws.com",
        "generativelanguage.googleapis.com",
        "openrouter.ai",
        "shop.openai.azure.com",
    ],
)
def test_a_provider_has_the_name_that_its_prices_go_by(host):
    priced = get_snapshot().find_provider(None, None, f"https://{host}/")
    assert route_of(host, "/v1/chat/completions", ASK, None).provider == priced.id
