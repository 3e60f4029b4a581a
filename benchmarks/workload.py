"""Seeded OTLP traces of a support agent, as an SDK would export them, and a way to time a command.

Each prompt repeats the conversation so far, and the root repeats its children's usage.
"""

import json
import os
import random
import subprocess
import sys
from itertools import count
from pathlib import Path

SENTENCE = "the parcel left our depot in Malmö before noon and the courier has a signed receipt"
WORDS = SENTENCE.split()
TOOLS = ("find_order", "check_terms", "refund_order")
_SECOND = 10**9


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _attribute(key, value):
    if isinstance(value, int):
        return {"key": key, "value": {"intValue": str(value)}}
    text = value if isinstance(value, str) else compact(value)
    return {"key": key, "value": {"stringValue": text}}


def _text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def spans_of(rng, tools, *, replay=True):
    """Return one run's spans, root last. Without ``replay``, prompts are not recorded."""
    return list(each_span(rng, tools, replay=replay))


def each_span(rng, tools, *, replay=True, result_words=(70, 170)):
    trace_id, root_id, clock = rng.randbytes(16).hex(), rng.randbytes(8).hex(), count(1_800_000_000)
    began, history, used = next(clock), [_text("user", "Refund order 7, please.")], 0

    def span_of(operation, attributes, span_id=None, start=None):
        attributes = {f"gen_ai.{key}": value for key, value in attributes.items()}
        attributes["gen_ai.operation.name"] = operation
        return {
            "traceId": trace_id,
            "spanId": span_id or rng.randbytes(8).hex(),
            "parentSpanId": "" if span_id else root_id,
            "name": operation,
            "kind": 1,
            "startTimeUnixNano": str((start or next(clock)) * _SECOND),
            "endTimeUnixNano": str(next(clock) * _SECOND),
            "attributes": [_attribute(*pair) for pair in attributes.items()],
            "status": {},
        }

    def chat(reply, why):
        nonlocal used
        used += (tokens := rng.randint(1200, 1700))
        prompt = {"input.messages": history} if replay else {}
        model = {"provider.name": "openai", "request.model": "gpt-4o", "response.model": "gpt-4o"}
        usage = {"input_tokens": tokens, "output_tokens": 40, "cache_read.input_tokens": 1024}
        attributes = {
            **model,
            **prompt,
            **{f"usage.{name}": number for name, number in usage.items()},
            "request.max_tokens": 800,
            "response.id": f"chatcmpl-{rng.randbytes(12).hex()}",
            "system_instructions": [{"type": "text", "content": "Follow the refund terms. " * 4}],
            "output.messages": [{**reply, "finish_reason": why}],
        }
        span = span_of("chat", attributes)
        history.append(reply)
        return span

    for step, name in enumerate(tools):
        call_id, arguments = f"call_{rng.randbytes(10).hex()}", {"order": 7, "step": step}
        request = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
        yield chat({"role": "assistant", "parts": [request]}, "tool_call")
        result = {"note": " ".join(rng.choices(WORDS, k=rng.randint(*result_words)))}
        call = {"id": call_id, "arguments": arguments, "result": result}
        details = {f"tool.call.{key}": value for key, value in call.items()}
        yield span_of("execute_tool", {"tool.name": name, **details})
        response = {"type": "tool_call_response", "id": call_id, "response": result}
        history.append({"role": "tool", "parts": [response]})
    answer = _text("assistant", f"It is refunded: {' '.join(rng.choices(WORDS, k=80))}.")
    yield chat(answer, "stop")
    root = {"agent.name": "support", "input.messages": history[:1], "output.messages": [answer]}
    yield span_of("invoke_agent", {**root, "usage.input_tokens": used}, root_id, began)


def request_line(spans):
    resource = {"attributes": [_attribute("service.name", "support")]}
    group = {"resource": resource, "scopeSpans": [{"scope": {"name": "bench"}, "spans": spans}]}
    return compact({"resourceSpans": [group]}) + "\n"


def write_traces(path, traces):
    """Write a request per trace, and return how many runs are good.

    A tenth end on a forbidden tool, and half of every twentieth comes at the end of the file.
    """
    rng, late, good = random.Random(0), [], 0
    with path.open("w", encoding="utf-8") as file:
        for number in range(traces):
            good += (is_good := rng.random() >= 0.1)
            spans = spans_of(rng, TOOLS if is_good else (*TOOLS[:2], "close_account"))
            if number % 20 == 0:
                late.append(request_line(spans[:4]))
                del spans[:4]
            file.write(request_line(spans))
        file.writelines(late)
    return good


def measure(*arguments):
    """Run Python. Return the CPU seconds of all its processes, and the peak MiB of the largest."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, _, usage = os.wait4(process.pid, 0)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def cpu_of(process):
    """Return the CPU seconds that a running process has used. Linux only."""
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
