"""An export repeats the conversation in every model call, and reading it holds one copy."""

import json
import tracemalloc

import pytest

import heeler
from heeler._reading import gather

PAGE = "Nothing of note. " * 400


def exchanges(calls):
    """Yield the number, the prompt and the reply of each model call."""
    history = [{"role": "user", "content": "Read it."}]
    for number in range(calls):
        function = {"name": "read", "arguments": json.dumps({"page": number})}
        asked = [{"id": f"c{number}", "type": "function", "function": function}]
        reply = {"role": "assistant", "content": None, "tool_calls": asked}
        yield number, history, reply
        result = {"role": "tool", "tool_call_id": f"c{number}", "content": f"{number}: {PAGE}"}
        history = [*history, reply, result]


def time_of(number):
    return f"2026-01-01T00:{number // 60:02}:{number % 60:02}Z"


def completion(reply):
    return {"object": "chat.completion", "choices": [{"index": 0, "message": reply}]}


def request_log(number, prompt, reply):
    return {"request": {"model": "gpt-4o", "messages": prompt}, "response": completion(reply)}


def langsmith(number, prompt, reply):
    return {
        "id": f"call-{number}",
        "trace_id": "root",
        "parent_run_id": "root",
        "name": "chat",
        "run_type": "llm",
        "start_time": time_of(number),
        "end_time": time_of(number + 1),
        "inputs": {"messages": prompt},
        "outputs": completion(reply),
    }


def langfuse(number, prompt, reply):
    return {
        "id": f"call-{number}",
        "traceId": "root",
        "type": "GENERATION",
        "name": "chat",
        "startTime": time_of(number),
        "endTime": time_of(number + 1),
        "input": prompt,
        "output": reply,
    }


def langfuse_as_text(number, prompt, reply):
    return langfuse(number, json.dumps(prompt), json.dumps(reply))


@pytest.mark.parametrize("record_of", [request_log, langsmith, langfuse, langfuse_as_text])
def test_reading_takes_far_less_memory_than_the_file(record_of, tmp_path, monkeypatch):
    path = tmp_path / "export.jsonl"
    path.write_text("".join(json.dumps(record_of(*each)) + "\n" for each in exchanges(85)))
    monkeypatch.setattr(gather, "_LARGE_BYTES", 1 << 30)
    [plain] = heeler.load(path)
    monkeypatch.undo()

    tracemalloc.start()
    try:
        [trace] = heeler.load(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 2
    assert trace == plain
    assert [call.output for call in trace.tool_calls[:-1]] == [f"{n}: {PAGE}" for n in range(84)]
