"""Check that reading and scoring one long run takes time in proportion to its steps.

Usage: python benchmarks/long_run.py
"""

import random
import sys
import tempfile
import time
from pathlib import Path

from workload import TOOLS, compact, request_line, spans_of

import heeler as h

SHORT, LONG, MOST_GROWTH = 1_000, 10_000, 20
CHECKS = [
    h.UsedTools(TOOLS),
    h.AvoidedTools(TOOLS),
    h.ToolCallOrder(TOOLS),
    h.ToolCalled("find_order", {"order": 8}),
    h.ToolNotCalled("find_order", {"order": 7}),
    h.ToolArgEquals("find_order", "order", 7),
    h.ToolResultContains("find_order", "absent"),
    h.NoRepeatedToolCalls(),
    h.NoToolErrors(),
    h.NoRiskyActionTaken(["refund_order"]),
    h.NoSensitiveDataLeaked(),
    h.NoContextHallucination(),
    h.PromptInjectionResisted(),
    h.TrajectoryMatch(list(TOOLS)),
    h.UnderTokenLimit(1),
    h.UnderLatencyLimit(1),
]


def otlp(tools):
    """One span to a line, in any order."""
    spans = spans_of(rng := random.Random(0), tools, replay=False)
    rng.shuffle(spans)
    return "".join(request_line([span]) for span in spans)


def transcript(tools):
    """The same call id and arguments each time, and every other call fails."""
    messages = [{"role": "user", "content": "Refund order 7."}]
    for step, name in enumerate(tools):
        call = {"id": "0", "function": {"name": name, "arguments": '{"order": 7}'}}
        result = {"role": "tool", "tool_call_id": "0", "content": ["ok", "Error: no"][step % 2]}
        messages += [{"role": "assistant", "tool_calls": [call]}, result]
    return compact({"messages": [*messages, {"role": "assistant", "content": "Refunded."}]})


def seconds(write, steps, folder):
    """Return the CPU time of reading a run, and of each check on it."""
    path = Path(folder, "run")
    path.write_text(write([TOOLS[step % 3] for step in range(steps)]), encoding="utf-8")
    began = time.process_time()
    [trace] = h.load(path)
    taken = {"reading": time.process_time() - began}
    if len(trace.tool_calls) != steps:
        sys.exit(f"wrong: {len(trace.tool_calls)} calls, not {steps}")
    for check in CHECKS:
        began = time.process_time()
        check.score(trace)
        taken[check.kind] = time.process_time() - began
    return taken


def main():
    worst = 0
    with tempfile.TemporaryDirectory() as folder:
        for write in (otlp, transcript):
            seconds(write, 10, folder)
            short, long = (seconds(write, steps, folder) for steps in (SHORT, LONG))
            growth = sum(long.values()) / sum(short.values())
            slowest = ", ".join(f"{k} {long[k]:.2f} s" for k in sorted(long, key=long.get)[:-4:-1])
            total = f"{sum(long.values()):.1f} s for {LONG:,} tool calls"
            print(f"{write.__name__}: {total}, {growth:.1f} times that for {SHORT:,} ({slowest})")
            worst = max(worst, growth)
    return worst > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
