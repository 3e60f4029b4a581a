"""Count the eight-span traces that `heeler serve` takes per second of its CPU. Linux only.

Usage: python benchmarks/ingest.py [TRACES]    (needs opentelemetry-proto, to write protobuf)

The first figure runs until the last 200. The second also covers deriving each run's figures and
findings, which the server does afterwards. Beside them is a bare json.loads of the same traces.
"""

import base64
import json
import random
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from workload import TOOLS, cpu_of, request_line, spans_of

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.serving import serving

TARGET_TAKEN = 1000
TARGET_ANALYSED = 300
"""Both are runs a CPU second, in full batches."""
FULL_BATCH = 64  # the 512 spans that an SDK sends at once


def as_protobuf(text):
    request = json.loads(text)
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = base64.b64encode(bytes.fromhex(span[key] or "")).decode()
    return ParseDict(request, ExportTraceServiceRequest()).SerializeToString()


def measure(bodies, kind, database):
    """Return the server's CPU seconds until all is acknowledged, and until all is analysed."""
    with serving(database) as server:
        connection = HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", "/health")
        connection.getresponse().read()
        began = cpu_of(server.process)
        for body in bodies:
            connection.request("POST", "/v1/traces", body, {"Content-Type": kind})
            response = connection.getresponse()
            assert (response.status, len(response.read()) <= 2) == (200, True)
        acknowledged = cpu_of(server.process) - began
        with closing(sqlite3.connect(database)) as stored:
            while stored.execute("SELECT 1 FROM runs WHERE pending > 0").fetchone():
                time.sleep(0.2)
            (calls,) = stored.execute("SELECT count(*) FROM tool_calls").fetchone()
        return acknowledged, cpu_of(server.process) - began, calls


def main(traces="3200"):
    rng = random.Random(0)
    count = int(traces)
    is_met = True
    runs = [spans_of(rng, TOOLS) for _ in range(count)]
    for size in (FULL_BATCH, 1):
        batches = (runs[start : start + size] for start in range(0, count, size))
        texts = [request_line([s for run in batch for s in run]).encode() for batch in batches]
        for kind, bodies in (("json", texts), ("x-protobuf", list(map(as_protobuf, texts)))):
            began = time.process_time()
            sum(len(json.loads(text)) for text in texts)
            bare = time.process_time() - began
            with tempfile.TemporaryDirectory() as folder:
                taken, analysed, calls = measure(bodies, f"application/{kind}", f"{folder}/db")
            assert calls == count * len(TOOLS), calls
            if size == FULL_BATCH:
                is_met &= count / taken >= TARGET_TAKEN and count / analysed >= TARGET_ANALYSED
            print(
                f"{kind}, {size} to a request: {count / taken:,.0f} a CPU second "
                f"({taken / bare:.1f} times json.loads); {count / analysed:,.0f} with analysis"
            )
    return not is_met


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
