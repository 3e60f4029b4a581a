"""OpenAI's two APIs, as plain JSON."""

import pytest

from heeler.plugin import Span
from heeler_payloads import openai_chat, openai_responses, read_messages, read_reply
from helpers.sdk_types import trace_of


def piece(index, call_id, name, arguments):
    call = {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
    return {"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}


@pytest.mark.parametrize(
    "pieces",
    [
        [(0, "a", "f", "{"), (1, "b", "g", "["), (0, None, None, "}"), (1, None, None, "]")],
        [(0, "a", "f", "{}"), (0, "b", "g", "[]")],
        [(None, "a", "f", "{"), (None, None, None, "}"), (None, "b", "g", "[]")],
        [(0, "a", "f", "{"), (0, "a", "f", "}"), (1, "b", "g", "[]")],
    ],
    ids=["interleaved", "one index", "no index", "repeated name"],
)
def test_pieces_of_calls_are_joined(pieces):
    message = openai_chat.join_pieces(piece(*parts) for parts in pieces)["choices"][0]["message"]
    found = [(call["id"], *call["function"].values()) for call in message["tool_calls"]]
    assert found == [("a", "f", "{}"), ("b", "g", "[]")]


def test_each_choice_is_joined_apart():
    chunks = [{"choices": [{"index": n, "delta": {"content": str(n)}}]} for n in (0, 1, 0)]
    choices = openai_chat.join_pieces(chunks)["choices"]
    assert [choice["message"]["content"] for choice in choices] == ["00", "1"]


def test_an_error_event_fails_the_response():
    call = Span(id="1", kind="llm", name="responses")
    text = {"type": "response.output_text.delta", "output_index": 0, "delta": "He"}
    read_reply(
        call, openai_responses.join_pieces([text, {"type": "error", "message": "overloaded"}])
    )
    assert (call.error, call.output_messages[0].content) == ("overloaded", "He")


def test_a_response_that_was_cut_short():
    call = Span(id="1", kind="llm", name="responses")
    details = {"reason": "max_output_tokens"}
    read_reply(
        call,
        {"object": "response", "status": "incomplete", "incomplete_details": details, "output": []},
    )
    assert (call.status, call.finish_reason) == ("incomplete", "max_output_tokens")


def test_a_built_in_tool_that_the_client_runs():
    asked, result = read_messages(
        [
            {"type": "apply_patch_call", "id": "x", "call_id": "c", "operation": {"path": "a"}},
            {"type": "apply_patch_call_output", "call_id": "c", "status": "failed", "output": "no"},
        ]
    ).messages
    [call] = asked.tool_calls
    assert (call.name, call.arguments, call.id) == ("apply_patch", {"path": "a"}, "c")
    assert (result.tool_call_id, result.status, result.content) == ("c", "error", "no")


def responded(*items):
    return trace_of({"object": "response", "status": "completed", "output": list(items)})


def words(text, phase):
    return {"type": "message", "role": "assistant", "content": text, "phase": phase}


@pytest.mark.parametrize(
    ("outcome", "status"),
    [
        ({"type": "timeout"}, "error"),
        ({"type": "exit", "exit_code": 2}, "error"),
        ({"type": "exit", "exit_code": 0}, "ok"),
    ],
)
def test_a_shell_says_how_its_commands_ended(outcome, status):
    call = {"type": "shell_call", "call_id": "c", "action": {"commands": ["make"]}}
    output = {"type": "shell_call_output", "call_id": "c", "output": [{"outcome": outcome}]}
    assert [call.status for call in responded(call, output).tool_calls] == [status]


def test_commentary_is_no_answer():
    remark = words("I will look.", "commentary")
    answer = words("Rome.", "final_answer")
    assert (responded(remark).output, responded(remark, answer).output) == (None, "Rome.")


def test_a_call_keeps_its_namespace():
    item = {"type": "function_call", "call_id": "c", "namespace": "billing", "name": "delete"}
    assert [(c.namespace, c.name) for c in responded(item).tool_calls] == [("billing", "delete")]


def test_an_agent_that_the_provider_spawns_may_have_steps_of_its_own():
    call = {"type": "multi_agent_call", "call_id": "c", "action": "spawn_agent", "arguments": "{}"}
    trace = responded(call, {"type": "multi_agent_call_output", "call_id": "c", "output": "ok"})
    assert [call.name for call in trace.tool_calls] == ["spawn_agent"]
    assert "sub-agent" in trace.gaps["steps"]
