"""How an export is cut up, ordered, repeated or stored changes nothing."""

import gzip
import json
import random
from pathlib import Path

import pytest

import heeler
from heeler._schema.stored import to_line

FIXTURES = Path(__file__).parents[3] / "fixtures"
EXPORTS = sorted([*FIXTURES.glob("otel/*.json.gz"), *FIXTURES.glob("pydantic_ai/*.json.gz")])
each_export = pytest.mark.parametrize("path", EXPORTS, ids=lambda p: f"{p.parent.name}/{p.name}")


def by_id(path):
    return {trace.id: trace for trace in heeler.load(path)}


@each_export
def test_shuffling_splitting_and_repeating_spans(path, tmp_path):
    [group] = json.loads(gzip.decompress(path.read_bytes()))["resourceSpans"]
    spans = [span for scope in group["scopeSpans"] for span in scope["spans"]]
    chance = random.Random(path.name)
    spans += chance.choices(spans, k=len(spans) // 2)
    chance.shuffle(spans)
    while spans:
        size = chance.randint(1, 4)
        batch = spans[:size]
        spans = spans[size:]
        request = {"resourceSpans": [group | {"scopeSpans": [{"spans": batch}]}]}
        with (tmp_path / f"{chance.randrange(3)}.jsonl").open("a") as file:
            print(json.dumps(request), file=file)
    assert by_id(tmp_path) == by_id(path)


@each_export
def test_the_stored_form_round_trips_and_joins_alike(path, tmp_path):
    traces = list(heeler.load(path))
    (tmp_path / "stored.jsonl").write_bytes(b"".join(map(to_line, traces)))
    stored = list(heeler.load(tmp_path))
    assert stored == traces
    assert heeler.join(stored) == heeler.join(traces)
