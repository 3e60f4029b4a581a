"""A damaged file of any format gives traces or a HeelerError, and nothing else."""

import gzip
import json
import random
from contextlib import suppress

import pytest

import heeler
from heeler._schema.stored import from_stored, to_line
from helpers.traces import ROOT

FIXTURES = ROOT / "fixtures"
FILES = sorted(
    path
    for path in FIXTURES.glob("*/**/*.*")
    if {"recorder", "captured"}.isdisjoint(path.parts) and ".parquet" not in path.suffixes
)
ODD_VALUES = [None, "", "{", 0, -1, 1.5, 10**30, True, [], [None], [[]], {}, {"a": 1}]


def with_odd_bytes(data, chance):
    at = chance.randrange(len(data))
    rest = chance.choice([b"", data[at + 1 :], data[at + chance.randrange(200) :]])
    return data[:at] + chance.randbytes(1) + rest


def with_an_odd_value(data, chance):
    """Keep the JSON valid, so that the damage reaches the converter."""
    try:
        records = [json.loads(data)]
    except ValueError:
        records = [json.loads(line) for line in data.splitlines()]
    holders, slots = [records], []
    for holder in holders:
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            slots.append((holder, key))
            if isinstance(holder[key], dict | list):
                holders.append(holder[key])
    holder, key = chance.choice(slots)
    holder[key] = chance.choice(ODD_VALUES)
    return "\n".join(map(json.dumps, records)).encode()


@pytest.mark.parametrize("adapter", sorted({path.relative_to(FIXTURES).parts[0] for path in FILES}))
def test_a_mutated_file_gives_traces_that_can_be_stored_or_an_error(adapter, tmp_path):
    read = 0
    for path in (path for path in FILES if path.is_relative_to(FIXTURES / adapter)):
        chance, data = random.Random(path.name), path.read_bytes()
        data = gzip.decompress(data) if path.suffix == ".gz" else data
        mutants = [with_odd_bytes(data, chance)]
        with suppress(ValueError):  # protobuf, CSV and other text that is not JSON
            mutants.append(with_an_odd_value(data, chance))
        for mutant in mutants:
            (mutated := tmp_path / path.stem).write_bytes(mutant)
            traces = []
            try:
                traces.extend(heeler.load(mutated))
            except heeler.HeelerError as error:
                assert mutated.name in str(error)  # noqa: PT017 - an error is only one outcome
            for trace in traces:
                assert from_stored(json.loads(to_line(trace))).id == trace.id
            read += len(traces)
    assert read
