"""Time `heeler run` with eight checks on OTLP, beside a bare json.loads of each line.

Usage: python benchmarks/throughput.py [TRACES] [OPTION]...    (options go to `heeler run`)
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from workload import measure, write_traces

MOST_TIMES = 4
ROUNDS = 3
BARE = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
SUITE = """
id: refund
asserts:
  - {kind: contains_answer, required: [refunded]}
  - {kind: used_tools, required: [check_terms, refund_order]}
  - {kind: tool_call_order, ordered: [check_terms, refund_order]}
  - {kind: tool_arg_equals, tool: check_terms, arg: order, expected: 7}
  - {kind: avoided_tools, forbidden: [close_account]}
  - {kind: max_tool_calls, max_calls: 4}
  - {kind: under_token_limit, max_tokens: 9000}
  - {kind: under_latency_limit, max_latency_ms: 30000}
"""


def main(traces="10000", *options):
    with tempfile.TemporaryDirectory() as folder:
        data, suite, report = (Path(folder, name) for name in ("otlp", "suite.yaml", "report"))
        good = write_traces(data, int(traces))
        suite.write_text(SUITE)
        print(f"{int(traces):,} traces, {data.stat().st_size / 1e6:.0f} MB")
        ratios, peak = [], 0
        for _ in range(ROUNDS):
            bare, _ = measure("-c", BARE, data)
            began = time.perf_counter()
            command = "run", suite, "--traces", data, "--json-out", report, *options
            cpu, mib = measure("-m", "heeler", *command)
            waited = time.perf_counter() - began
            print(f"{cpu:.1f} s of CPU, {waited:.1f} s in all; json.loads {bare:.1f} s")
            ratios.append(cpu / bare)
            peak = max(peak, mib)
        with report.open() as lines:
            found = next(line for line in lines if '"passing_runs"' in line)
    if json.loads(found.split(":")[1].strip(" ,\n")) != good:
        return f"wrong: {found.strip()} but {good} runs are good"
    ratio = statistics.median(ratios)
    print(f"{ratio:.1f} times json.loads, {peak:.0f} MiB")
    return ratio > MOST_TIMES or peak > (150 if int(traces) <= 10_000 else 400)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
