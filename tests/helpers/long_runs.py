"""Agents whose every prompt repeats the conversation, in each way that real ones change it."""

import json

import heeler

SYSTEM = {"role": "system", "content": "Be careful."}
ASK = {"role": "user", "content": "Fix it."}


def page(number):
    return f"<page {number}> " + f"Line {number} of the file. " * 10


def with_cleared_results(history, step):
    old = [m | {"content": "[cleared]"} if m["role"] == "user" else m for m in history[2:-20]]
    return history[:2] + old + history[2:][-20:]


STYLES = {
    "growing": lambda history, step: history,
    "changing instructions": lambda history, step: [
        {"role": "system", "content": f"It is step {step}."},
        *history[1:],
    ],
    "reminder": lambda history, step: [*history, {"role": "user", "content": f"{step} used."}],
    "window": lambda history, step: history[:2] + history[2:][-80:],
    "cleared results": with_cleared_results,
}


def agent(calls, style="growing", result=page):
    """Return the prompts that it sent."""
    history, prompts = [SYSTEM, ASK], []
    for step in range(calls):
        prompts.append(prompt := STYLES[style](history, step))
        with heeler.span("chat", kind="llm") as span:
            span.set_input(prompt)
            span.set_output(f"Step {step}")
        with heeler.span("read", kind="tool") as span:
            span.set_input({"page": step})
            span.set_output(text := result(step))
        reply = {"role": "assistant", "content": f"Step {step}"}
        history = [*history, reply, {"role": "user", "content": text}]
    return prompts


def otlp_spans(calls, trace_id="ab" * 16, limit=None):
    """Return such a run as GenAI spans, the root last. ``limit`` cuts their values."""

    def span(number, operation, **attributes):
        values = {"gen_ai.operation.name": operation} | {
            f"gen_ai.{key.replace('_', '.')}": json.dumps(value)[:limit]
            for key, value in attributes.items()
        }
        return {
            "traceId": trace_id,
            "spanId": f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}",  # in no order, as real ones
            "parentSpanId": "9e3779b97f4a7c15" if number > 1 else "",
            "name": "execute_tool read" if operation == "execute_tool" else operation,
            "startTimeUnixNano": str((1_800_000_000 + number) * 10**9),
            "endTimeUnixNano": str((1_800_000_001 + (number if number > 1 else 9999)) * 10**9),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in values.items()],
        }

    history, spans = [{"role": "user", "parts": [{"type": "text", "content": "Fix it."}]}], []
    for step in range(calls):
        asked = {"type": "tool_call", "id": f"c{step}", "name": "read", "arguments": {"page": step}}
        reply = {"role": "assistant", "parts": [asked]}
        spans += [
            span(2 * step + 2, "chat", input_messages=history, output_messages=[reply]),
            span(2 * step + 3, "execute_tool", tool_call_result=page(step) * 4),
        ]
        result = {"type": "tool_call_response", "id": f"c{step}", "response": page(step) * 4}
        history += [reply, {"role": "tool", "parts": [result]}]
    return [*spans, span(1, "invoke_agent")]


def request_of(spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": spans}]}]}
