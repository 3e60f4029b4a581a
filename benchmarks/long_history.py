"""Check that ten times the model calls cost about ten times as much, by each road. Linux only.

Usage: python benchmarks/long_history.py [SHORT LONG]
With the default of 300 and 3,000 calls, it takes four minutes and 2 GB of disk.

Each prompt repeats the conversation so far, so the input itself grows with the square of the calls.
One bare pass over it is timed in the same run: json.loads of an export and of the prompts in it, or
json.dumps of each live prompt, as a client does. Each figure is less that of a three-call run.
"""

import json
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from workload import cpu_of, each_span, request_line

import heeler
from heeler_monitor import flush, open_store, watched

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.serving import serving

MOST_GROWTH = 2
"""Times that of the calls, as in long_run.py. A cost that went with their square would give 10."""
MOST_PASSES = 3
"""What reading the input may cost besides, in bare passes over it."""
BATCH_BYTES = 2 << 20


class Cost(NamedTuple):
    seconds: float
    peak_mib: float
    stored_mib: float
    bare_seconds: float
    """Of one pass over the input, where that repeats itself."""


def agent(calls):
    history = [{"role": "user", "content": "Fix it."}]
    for number in range(calls):
        with heeler.span("chat", kind="llm") as span:
            span.set_input(history)
            span.set_output(reply := f"Step {number}")
        with heeler.span("read", kind="tool") as span:
            span.set_input({"page": number})
            span.set_output(result := f"Line {number} of the file.\n" * 80)
        history += [{"role": "assistant", "content": reply}, {"role": "user", "content": result}]
    return history


def encoding_seconds(calls):
    history, began = agent(calls), time.process_time()
    json.dumps(history)
    return (time.process_time() - began) * calls / 2  # the mean prompt is half of the last


def captured(calls, folder):
    with heeler.capture() as capture:
        agent(calls)
    capture.save(folder / "run.jsonl")


def loaded(calls, folder):
    [trace] = heeler.load(folder / "run.jsonl")
    assert heeler.MaxToolCalls(calls).score(trace).passed
    assert len(trace.spans[-2].input_messages) == 2 * calls - 1


def recorded(calls, folder):
    watched("coder", store=folder / "recorded.db")(lambda: len(agent(calls)))()
    assert flush().stored


def imported(calls, folder):
    with open_store(folder / "imported.db") as store:
        store.save(heeler.load(folder / "export.jsonl"))
        assert len(store.list_traces()[0].tool_calls) == calls


ROADS = {
    "capture and save": (captured, "run.jsonl"),
    "load the saved run": (loaded, "run.jsonl"),
    "@watched": (recorded, "recorded.db"),
    "import OTLP": (imported, "imported.db"),
}


def peak_mib(pid="self"):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def size_mib(path):
    """Count a database as it is once its log has been written back."""
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return path.stat().st_size / 2**20


def in_a_process(road, calls, folder, bare_seconds):
    command = [sys.executable, __file__, "--road", road, str(calls), folder]
    seconds, peak = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return Cost(seconds, peak, size_mib(folder / ROADS[road][1]), bare_seconds)


def served(calls, folder, bare_seconds):
    with serving(database := folder / "served.db") as server:
        with (folder / "export.jsonl").open("rb") as export:
            for batch in export:
                assert server.ask("/v1/traces", batch).status == 200
        with closing(sqlite3.connect(database)) as stored:
            while stored.execute("SELECT 1 FROM runs WHERE pending > 0").fetchone():
                time.sleep(0.2)
            assert stored.execute("SELECT count(*) FROM tool_calls").fetchone() == (calls,)
        seconds, peak = cpu_of(server.process), peak_mib(server.process.pid)
    return Cost(seconds, peak, size_mib(database), bare_seconds)


def write_export(calls, path):
    """Write a run's spans in batches, and return the seconds that json.loads takes to read them."""
    batch, size, seconds = [], 0, 0
    with path.open("w", encoding="utf-8") as export:
        for span in each_span(random.Random(0), ["read"] * calls, result_words=(10, 30)):
            batch.append(span)
            size += sum(len(str(pair["value"].get("stringValue"))) for pair in span["attributes"])
            if size > BATCH_BYTES or not span["parentSpanId"]:
                export.write(line := request_line(batch))
                seconds += decoding_seconds(line)
                batch, size = [], 0
    return seconds


def decoding_seconds(line):
    began = time.process_time()
    for span in json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for pair in span["attributes"]:
            if pair["key"] == "gen_ai.input.messages":
                json.loads(pair["value"]["stringValue"])
    return time.process_time() - began


def costs(calls):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        decoding, encoding = write_export(calls, folder / "export.jsonl"), encoding_seconds(calls)
        bare = dict(zip(ROADS, (encoding, 0, encoding, decoding), strict=True))
        found = {road: in_a_process(road, calls, folder, bare[road]) for road in ROADS}
        return found | {"serve, in batches": served(calls, folder, decoding)}


def main(short=300, long=3000):
    least, few, many = costs(3), costs(short), costs(long)
    allowed, is_met = MOST_GROWTH * long / short, True
    for road, base in least.items():
        small, large = (
            Cost(*(figure - fixed for figure, fixed in zip(run[road], base, strict=True)))
            for run in (few, many)
        )
        print(road)
        for name, one, other in zip(Cost._fields, small, large, strict=True):
            if one:
                print(f"  {name:14}{one:8.2f}{other:8.2f}{other / one:6.0f} times")
        is_met &= large.seconds <= allowed * small.seconds + MOST_PASSES * large.bare_seconds
        is_met &= large.peak_mib <= allowed * small.peak_mib
        is_met &= large.stored_mib <= allowed * small.stored_mib
    return not is_met


if __name__ == "__main__":
    if sys.argv[1:2] == ["--road"]:
        ROADS[sys.argv[2]][0](int(sys.argv[3]), Path(sys.argv[4]))
        print(json.dumps([time.process_time(), peak_mib()]))
    else:
        sys.exit(main(*map(int, sys.argv[1:])))
