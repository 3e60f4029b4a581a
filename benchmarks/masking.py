"""Time masking a recorded run, which a store's writer does, beside encoding the run as JSON.

Usage: python benchmarks/masking.py

Each call has a result of 2 kB, of prose, code or records. In the second run of each size, every
result also has a token of its own, which the next call is given.
"""

import inspect
import json
import random
import sys
import time
import uuid

import heeler
from heeler._capture.keeping import keeper
from heeler._schema.stored import to_line

MOST_GROWTH = 15
TEXT = "".join(map(inspect.getsource, (inspect, random, uuid)))


def result_of(call, chance):
    if call % 2:
        return TEXT[(start := chance.randrange(len(TEXT) - 2000)) : start + 2000]
    ids = (str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(14))
    row = {"status": "shipped", "created_at": "2031-04-02T10:15:00Z", "note": "Left at the door"}
    return json.dumps([{"id": id, "total": chance.random(), **row} for id in ids])


def recorded(calls, has_secrets):
    chance, token = random.Random(calls), None
    with heeler.capture() as captured:
        for call in range(calls):
            with heeler.span("read", "tool") as span:
                span.set_input({"number": call, "session": token})
                token = chance.randbytes(16).hex() if has_secrets else None
                span.set_output({"text": result_of(call, chance), "access_token": token})
    return captured.trace


def seconds(function, trace):
    began = time.process_time()
    function(trace)
    return time.process_time() - began


def main():
    mask, worst = keeper("redacted"), 0
    mask(recorded(10, True))
    for has_secrets in (False, True):
        times = []
        for calls in (300, 3000):
            trace = recorded(calls, has_secrets)
            times.append(seconds(mask, trace))
            ratio = times[-1] / seconds(to_line, trace)
            secrets = calls * has_secrets
            print(
                f"{calls:,} calls, {secrets:,} secrets: {times[-1]:.2f} s, {ratio:.0f} times JSON"
            )
        worst = max(worst, times[1] / times[0])
    print(f"ten times the calls take at most {worst:.1f} times as long")
    return worst > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
