"""Check the CPU time that ``heeler.analyze`` takes for an ordinary run.

Each run is analysed once, so nothing is gained by remembering its texts. The first hundred are not
timed, since they pay for imports and for compiling patterns. The runs are those of ``workload``,
or else those of the given trace file.

Usage: python benchmarks/analysis_speed.py [TRACES]
"""

import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from workload import write_traces

import heeler

UNTIMED = 100
TIMED = 500
MOST_MILLISECONDS = 2


def read_and_analyse(path):
    """Return the CPU milliseconds a run of reading a file, and of analysing its runs."""
    traces = iter(heeler.load(path))
    for trace in islice(traces, UNTIMED):
        heeler.analyze(trace)
    began = time.process_time()
    timed = list(islice(traces, TIMED))
    if not timed:
        sys.exit(f"{path} has no more than {UNTIMED} runs")
    read = time.process_time()
    for trace in timed:
        if errors := heeler.analyze(trace).errors:
            sys.exit(f"a rule broke: {errors}")
    analysed = time.process_time()
    return 1000 * (read - began) / len(timed), 1000 * (analysed - read) / len(timed)


def main():
    with tempfile.TemporaryDirectory() as folder:
        if len(sys.argv) > 1:
            path = Path(sys.argv[1])
        else:
            path = Path(folder, "traces.jsonl")
            write_traces(path, UNTIMED + TIMED)
        reading, analysing = read_and_analyse(path)
    print(f"{analysing:.2f} ms a run ({analysing / reading:.1f} times reading it)")
    return analysing > MOST_MILLISECONDS


if __name__ == "__main__":
    sys.exit(main())
