"""Time `heeler watch` on a store of 100,000 runs, each with a tool call.

Usage: python benchmarks/watch_pass.py [DAYS]

The runs are of 20 agents, spread over the last DAYS (14). The yardstick is a plain read of the
`actions` and `tool_calls` views with Python's sqlite3.
"""

import random
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from heeler import AgentTrace, ToolCall
from heeler_monitor import open_store
from heeler_monitor._watchdog.inspection import Inspector

RUNS, AGENTS, TARGET = 100_000, 20, 2.0


def traces(days):
    chance, now = random.Random(0), datetime.now(UTC)
    for number in range(RUNS):
        start = now - timedelta(days=days * (1 - number / RUNS))
        end = start + timedelta(seconds=0.3 * chance.lognormvariate(0, 0.7))
        tool = chance.choice(["search", "fetch"])
        yield AgentTrace(
            f"Question {int(chance.paretovariate(0.3))}",
            "x" * round(300 * chance.lognormvariate(0, 0.7)),
            [ToolCall(tool, {"q": number}, "found", started_at=start, ended_at=end)],
            total_tokens=round(1500 * chance.lognormvariate(0, 0.5)),
            total_latency_ms=2000 * chance.lognormvariate(0, 0.7),
            id=f"{chance.getrandbits(128):032x}",
            name=f"agent-{chance.randrange(AGENTS)}",
            status="error" if chance.random() < 0.03 else "ok",
            started_at=start,
        )


def seconds(work):
    """Return the median CPU time of five tries, children included, and the median time taken."""

    def clocks():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime, time.perf_counter()

    taken = []
    for _ in range(5):
        before = clocks()
        work()
        taken.append([after - start for start, after in zip(before, clocks(), strict=True)])
    return [median(clock) for clock in zip(*taken, strict=True)]


def read_views(path):
    with closing(sqlite3.connect(path)) as connection:
        for view in ("actions", "tool_calls"):
            connection.execute(f"SELECT * FROM {view}").fetchall()


def command(path):
    watch = [sys.executable, "-m", "heeler", "watch", "--db", path]
    done = subprocess.run(watch, capture_output=True, text=True, check=False)
    assert done.returncode < 2, done.stderr


def main(days=14):
    with tempfile.TemporaryDirectory() as folder, open_store(path := Path(folder, "a.db")) as store:
        store.save(traces(float(days)))
        inspector, now = Inspector(store._database), datetime.now(UTC)
        seen = inspector.inspect(now)
        times = {
            "reading both views": seconds(lambda: read_views(path)),
            "a pass": seconds(lambda: inspector.inspect(now)),
            "heeler watch, with start-up": seconds(lambda: command(path)),
        }
    print(f"{RUNS:,} runs stored, {seen.runs:,} of them in the window")
    for name, (cpu, wall) in times.items():
        ratio = cpu / times["reading both views"][0]
        print(f"{name:28} {cpu:5.2f} s of CPU ({ratio:.1f} times), {wall:5.2f} s in all")
    return times["a pass"][0] > TARGET


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
