"""Time what @watched adds to a call, beside a logging call to a file.

Usage: python benchmarks/watched_overhead.py [MODULE]...    (frameworks to import first)

The writer shares the GIL, so its own CPU time for each call is given too.
"""

import logging
import statistics
import sys
import tempfile
import time
from importlib import import_module

from heeler_monitor import flush, watched

MOST_MICROSECONDS, CALLS = 100, 5000
TEXT = "Please summarise the thread about the delayed parcel. " * 10


def summarise(text):
    return text[:200]


def median_microseconds(function):
    times = []
    for _ in range(CALLS):
        began = time.perf_counter()
        function(TEXT)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e6


def main(*modules):
    for module in modules:
        import_module(module)
    with tempfile.TemporaryDirectory() as folder:
        logger = logging.getLogger("baseline")
        logger.addHandler(logging.FileHandler(f"{folder}/log"))
        recorded = watched("email-agent", store=f"{folder}/db")(summarise)
        recorded(TEXT)
        flush()
        logged = median_microseconds(logger.warning)
        elsewhere = time.process_time() - time.thread_time()
        added = median_microseconds(recorded) - median_microseconds(summarise)
        tally = flush()
        elsewhere = time.process_time() - time.thread_time() - elsewhere
    print(f"@watched adds {added:.0f} µs, {added / logged:.1f} times a line of logging")
    print(f"the writer spends {elsewhere / CALLS * 1e6:.0f} µs on each call; {tally}")
    return added > MOST_MICROSECONDS or tally.stored != CALLS + 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
