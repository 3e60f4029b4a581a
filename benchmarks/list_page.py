"""Time the web UI's pages from ``heeler serve``, with 100,000 runs stored and with 1,000.

Usage: python benchmarks/list_page.py [FOLDER]    (keeps the stores there, for the next time)
"""

import random
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from workload import TOOLS, WORDS

from heeler import AgentTrace, ToolCall
from heeler_monitor import open_store

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.serving import serving
from helpers.ui_runs import long_run

SIZES, TRIES, MOST_MS = (1_000, 100_000), 15, 100
AGENTS = {"support": 70, "billing": 20, "mailer": 9.9, "audit": 0.1}
END = datetime(2026, 3, 1, tzinfo=UTC)
LISTS = {
    "the newest": "/",
    "a deep page": "/?before=2026-02-02_0",
    "a rare agent": "/?agent=audit",
    "errors": "/?status=error",
    "a rare agent's errors": "/?agent=audit&status=error",
    "a rare agent's successes": "/?agent=audit&status=ok",
    "a busy agent, no match": "/?agent=support&status=paused",
    "an action, no match": "/?agent=support&action=none",
    "one day": "/?since=2026-02-10&until=2026-02-11",
    "a common finding": "/?finding=tool_failure",
    "a rare finding": "/?finding=empty_answer",
    "a finding and an agent": "/?finding=tool_failure&agent=audit",
    "a finding, no match": "/?finding=tool_loop&status=ok",
    "a common word": "/?search=parcel",
    "an absent word": "/?search=zeppelin",
    "an absent word and a finding": "/?search=zeppelin&finding=tool_failure",
}
OTHERS = {
    "an absent word, in all runs": "/?search=zeppelin&all=1",
    "the busiest agent's month": "/agents/support?period=30d&until=2026-02-28",
    "a run": "/runs/sample",
    "a run of 3,000 calls": "/runs/long",
}


def runs(count):
    """Over 28 days. A call fails in a fifth of them, 3% end in an error, and 0.1% say nothing."""
    rng = random.Random(0)
    for number in range(count):
        calls = [ToolCall(name, {"order": 7}, "done") for name in TOOLS]
        if rng.random() < 0.2:
            calls[1] = ToolCall(TOOLS[1], {"order": 7}, error="the bank is down")
        yield AgentTrace(
            f"Order 7: {' '.join(rng.choices(WORDS, k=20))}",
            " ".join(rng.choices(WORDS, k=80)) if rng.random() > 0.001 else "",
            calls,
            total_tokens=rng.randint(3000, 7000),
            total_cost_usd=rng.uniform(0.01, 0.03),
            total_latency_ms=rng.lognormvariate(8, 0.5),
            id="sample" if number == count - 1 else rng.randbytes(16).hex(),
            name=rng.choices(list(AGENTS), AGENTS.values())[0],
            error="timed out" if rng.random() < 0.03 else None,
            started_at=END - timedelta(days=28) * (1 - number / count),
        )


def filled(path, count):
    with open_store(path) as store:
        if not store.list_traces(name="reader"):
            store.save(runs(count))
            store.save(long_run(3000))
        store.list_traces(finding="tool_loop")  # derives the findings, as the server would
    return path


def milliseconds(connection, token, path):
    began = time.perf_counter()
    connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
    with connection.getresponse() as response:
        if response.status != 200 or b"</html>" not in response.read():
            sys.exit(f"{path} gave {response.status}")
    return 1000 * (time.perf_counter() - began)


def main(folder):
    slowest = 0
    with ExitStack() as stack:
        stores = [filled(folder / f"{count}.db", count) for count in SIZES]
        started = [stack.enter_context(serving(store)) for store in stores]
        servers = [(HTTPConnection("127.0.0.1", one.port), one.token) for one in started]
        print(f"{'Median ms':28} {SIZES[0]:>7,} {SIZES[1]:>8,}    ratio")
        for title, path in (LISTS | OTHERS).items():
            count = TRIES if title in LISTS else 3
            # Alternately, so that both meet the same noise.
            tries = [[milliseconds(*server, path) for server in servers] for _ in range(count)]
            small, large = map(median, zip(*tries, strict=True))
            slowest = max(slowest, large if title in LISTS else 0)
            print(f"{title:28} {small:7.1f} {large:8.1f} {large / small:8.1f}", flush=True)
    print(f"The slowest list took {slowest:.0f} ms; the most allowed is {MOST_MS}.")
    return slowest > MOST_MS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()))
