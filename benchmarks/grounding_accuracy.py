"""Measure the grounding scorers' accuracy at their defaults, and their speed.

Usage: python benchmarks/grounding_accuracy.py DATA... [--part held-out|tuning|all]

Each DATA is gzipped JSON Lines, with the keys question, context (a list of texts), answer,
grounded, source and group. A third of the groups is held out: tune on the others only.
"""

import argparse
import gzip
import hashlib
import json
import re
import sys
import time
import timeit
from bisect import bisect_left, bisect_right
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

import heeler as h

SCORERS = [h.NoContextHallucination(), h.GroundedInContext()]
SHORT, LONG, MOST_GROWTH, MOST_MS = 300, 3_000, 20, 2
# Each gives one of n pieces of the evidence and of the answer.
SHAPES = {
    "prose": lambda n: (f"Depot K{n} is not open on 3 May. ", f"Depot K{n} is open on May 3. "),
    "figures": lambda n: (f"{n * 7} kg, ", f"a total of {n * 7 + 0.5} kg, "),
    "records": lambda n: (
        json.dumps({"id": f"K{n}", "price": n, "insured": False}) + ",",
        f"K{n} costs ${n + 1} and is insured. ",
    ),
    "one word": lambda n: ("Unaaaaaaaa1", "Unaaaaaaaa2"),
    "digits": lambda n: ("1,111.1:1-", "2,222.2:2-"),
    "punctuation": lambda n: (" .-*[(@:  ", " .-*[(@:  "),
    "unspaced": lambda n: ("航班不可退款", "酒店可以取消"),
}


class WordOverlap:
    """The yardstick, for accuracy and time: the share of the answer's words in the context."""

    def score(self, trace):
        known = set(re.findall(r"\w+", " ".join(trace.retrieved_context).lower()))
        said = set(re.findall(r"\w+", trace.output.lower()))
        share = len(said & known) / max(len(said), 1)
        return h.ScoreResult(share >= 0.5, share)


def is_held_out(row):
    return int(hashlib.sha256(str(row["group"]).encode()).hexdigest(), 16) % 3 == 0


def auroc(good, bad):
    """Return the chance that a good answer outscores a bad one, ties counting half."""
    bad = sorted(bad)
    return mean((bisect_left(bad, s) + bisect_right(bad, s)) / 2 for s in good) / len(bad)


def timed(scorer, trace):
    """Return the result, and the best of three times in milliseconds."""
    times = timeit.repeat(lambda: scorer.score(trace), "gc.enable()", time.process_time, 3, 1)
    return scorer.score(trace), min(times) * 1000


def report_accuracy(scorer, rows):
    """Print a line for each source and each family of sources. Return the slowest median."""
    groups, medians = defaultdict(list), []
    for row in rows:
        trace = h.AgentTrace(row["question"], row["answer"], retrieved_context=row["context"])
        result, ms = timed(scorer, trace)
        for name in (row["source"], row["source"].partition("-")[0] + ", all"):
            groups[name].append((row["grounded"], result, ms))
    print(f"\n{type(scorer).__name__:24} answers  AUROC  balanced  caught  false alarms  median ms")
    for name, judged in sorted(groups.items()):
        good = [result for grounded, result, _ in judged if grounded]
        bad = [result for grounded, result, _ in judged if not grounded]
        area = auroc(*([1 if r.score is None else r.score for r in side] for side in (good, bad)))
        caught, alarms = (mean(r.status == "fail" for r in side) for side in (bad, good))
        medians.append(median(ms for *_, ms in judged))
        print(
            f"{name:24} {len(judged):7} {area:6.3f} {(caught + 1 - alarms) / 2:9.3f} {caught:7.0%}"
            f" {alarms:13.0%} {medians[-1]:10.2f}"
        )
    return max(medians)


def growth(shape):
    """Return how much longer the long text takes than the short one."""
    times = []
    for size in (SHORT, LONG):
        context, answer = map("".join, zip(*map(shape, range(size)), strict=True))
        context = f"[{context[:-1]}]" if context.startswith("{") else context
        trace = h.AgentTrace("?", answer, retrieved_context=[context])
        times.append(timed(SCORERS[0], trace)[1])
    return times[1] / times[0]


def growth_of_conversation():
    """Return how much longer a conversation with ten times the turns takes."""
    times = []
    for turns in (SHORT // 3, LONG // 3):
        messages = []
        for n in range(turns):
            call = {"id": f"c{n}", "function": {"name": "get_depot", "arguments": "{}"}}
            found = json.dumps({"id": f"K{n}", "price": n, "insured": False})
            messages += [
                {"role": "user", "content": f"Is K{n} ${n + 1}?"},
                {"role": "assistant", "content": "Let me look.", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": f"c{n}", "content": found},
                {"role": "assistant", "content": f"The total for K{n} is ${n + 1}. It is insured."},
            ]
        [trace] = h.convert({"messages": messages})
        times.append(timed(SCORERS[0], trace)[1])
    return times[1] / times[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--part", choices=["held-out", "tuning", "all"], default="held-out")
    options = parser.parse_args()
    lines = (
        line for path in options.data for line in gzip.decompress(path.read_bytes()).splitlines()
    )
    rows = list(map(json.loads, lines))
    if options.part != "all":
        rows = [row for row in rows if is_held_out(row) == (options.part == "held-out")]
    report_accuracy(WordOverlap(), rows)
    slowest = max(report_accuracy(scorer, rows) for scorer in SCORERS)
    print(f"\nmedian answer of the slowest source: {slowest:.2f} ms (at most {MOST_MS})")
    growths = {name: growth(shape) for name, shape in SHAPES.items()}
    growths["turns"] = growth_of_conversation()
    for name, factor in growths.items():
        print(
            f"{LONG // SHORT} times the {name}: {factor:.1f} times as long (at most {MOST_GROWTH})"
        )
    return slowest > MOST_MS or max(growths.values()) > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
