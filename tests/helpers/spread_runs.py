"""A folder of traces that are split across files, and a suite with code of the user's own."""

import json
import subprocess
import sys

TRACES = 700
SUITE = """
import heeler
from helper import is_polite

@heeler.scorer
def polite(trace):
    print("not part of the report")
    return is_polite(trace)

def evals():
    odd = heeler.Predicate(lambda number: number % 2 == 1)
    return [
        heeler.TestCase("each", [heeler.ToolArgEquals("book", "seat", odd), polite]),
        heeler.TestCase("talks", [heeler.MaxToolCalls(50)], scope="session"),
    ]
"""
HELPER = """
def is_polite(trace):
    return trace.output == "Booked."
"""


def span(trace, number, attributes):
    return {
        "traceId": f"{trace + 1:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{1:016x}" if number > 1 else "",
        "name": "step",
        "startTimeUnixNano": str((1_700_000_000 + trace * 10 + number) * 10**9),
        "endTimeUnixNano": str((1_700_000_009 + trace * 10 - number) * 10**9),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }


def write_all(write, helper=HELPER):
    answer = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "Booked."}]}])
    roots, tools = [], []
    for trace in range(TRACES):
        agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.output.messages": answer}
        roots.append(span(trace, 1, {**agent, "session.id": str(trace % 20)}))
        arguments = json.dumps({"seat": trace})
        tool = {"gen_ai.tool.name": "book", "gen_ai.tool.call.arguments": arguments}
        tools.append(span(trace, 2, tool))
    for name, spans in (("roots", roots), ("tools", tools[::-1])):
        requests = ({"resourceSpans": [{"scopeSpans": [{"spans": [s]}]}]} for s in spans)
        write(f"runs/{name}.jsonl", "\n".join(map(json.dumps, requests)))
    write("runs/chat.jsonl", '{"messages": [{"role": "assistant", "content": "Hi"}]}\n{"mess')
    write("evals/suite.py", SUITE)
    write("evals/helper.py", helper)


def command(*arguments):
    return [sys.executable, "-m", "heeler", *arguments]


RUN = "run", "--traces", "runs", "--json-out", "-"


def output_of(*arguments):
    done = subprocess.run(command(*arguments), capture_output=True, timeout=120, check=False)
    assert done.returncode == 2, done.stderr  # for the one bad record
    assert b"chat.jsonl:2" in done.stderr, done.stderr
    return done.stdout
