"""A long run's spans share their text in the store, and each is read by its dialect only once."""

import json
import random
from datetime import timedelta

import pytest

import heeler
from heeler._reading import gather
from heeler_monitor._store import fetching, indexing
from heeler_monitor._store.receiving import receive
from heeler_otel.otlp import LongRun, span_id_of
from helpers.long_runs import otlp_spans, request_of
from helpers.stored_runs import entries

TABLES = ("spans", "chunks", "translations")


def send(database, spans, size=40):
    for start in range(0, len(spans), size):
        receive(database, entries(request_of(spans[start : start + size])))
        indexing.index(database)


def from_a_file(spans):
    [trace] = heeler.convert(request_of(spans))
    return trace


@pytest.fixture
def stored_bytes(sql):
    return lambda: sum(sql(f"SELECT sum(length(body)) FROM {t}")[0][0] or 0 for t in TABLES)


@pytest.fixture
def translated(monkeypatch):
    """The id of each span that a dialect is given, for a long run."""
    ids = []
    add = LongRun.add

    def noting(spans):
        for records in spans:
            ids.append(span_id_of(records[0]))
            yield records

    def add_and_note(run, new, everything):
        add(run, noting(new), lambda: noting(everything()))

    monkeypatch.setattr(LongRun, "add", add_and_note)
    return ids


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_batches_give_the_trace_of_one_file(store, database, is_shuffled):
    spans = otlp_spans(80)
    expected = from_a_file(spans)
    if is_shuffled:
        random.Random(0).shuffle(spans := spans + spans[::7])
    send(database, spans)
    assert store.list_traces() == [expected]
    assert len(expected.spans[-2].input_messages) == 159


def test_three_times_the_calls_take_at_most_four_times_the_room(database, stored_bytes):
    send(database, otlp_spans(70))
    short = stored_bytes()
    send(database, otlp_spans(210, "cd" * 16))
    assert stored_bytes() - short < 4 * short


def test_a_span_is_not_translated_again_for_each_batch(store, database, translated):
    send(database, spans := otlp_spans(120))
    assert len(translated) < 1.5 * len(spans)
    del translated[:]
    assert len(store.list_traces()[0].tool_calls) == 120
    assert len(translated) < 20


def test_a_fuller_copy_replaces_a_span_that_was_translated(store, database):
    spans = otlp_spans(80)
    unended = [span | {"endTimeUnixNano": "0"} for span in spans]
    send(database, unended)
    send(database, spans)
    assert store.list_traces() == [from_a_file(spans)]


def test_a_limit_that_shows_late_is_applied_to_all_spans(store, database):
    spans = otlp_spans(80, limit=60_000)
    send(database, spans)
    assert store.list_traces() == [expected := from_a_file(spans)]
    assert "cut off" in expected.gaps["input"]


def test_a_damaged_translation_is_made_again(store, database, sql):
    send(database, spans := otlp_spans(80))
    sql("UPDATE translations SET body = substr(body, 1, 99)")
    assert store.list_traces() == [from_a_file(spans)]


def test_an_upgrade_reads_every_span_anew(store, database, translated, monkeypatch):
    send(database, spans := otlp_spans(80))
    upgraded = dict.fromkeys(fetching._installed_dialects(), "99.0")
    monkeypatch.setattr(fetching, "_installed_dialects", lambda: upgraded)
    del translated[:]
    store.get_trace("ab" * 16)
    assert len(set(translated)) == len(spans)


def test_a_lost_chunk_is_an_error_and_not_a_shorter_prompt(store, database, sql):
    send(database, otlp_spans(80))
    sql("DELETE FROM translations")
    sql("DELETE FROM chunks WHERE digest IN (SELECT digest FROM chunks LIMIT 9)")
    with pytest.raises(heeler.HeelerError, match="a part of its text is missing"):
        store.get_trace("ab" * 16)


@pytest.mark.parametrize("way", ["prune", "replace"])
def test_no_text_outlives_its_run(store, database, sql, stored_bytes, way):
    send(database, otlp_spans(80))
    assert all(sql(f"SELECT count(*) FROM {table}") != [(0,)] for table in TABLES)
    if way == "prune":
        sql("UPDATE runs SET time = '2020-01-01 00:00:00.000000'")
        store.prune(timedelta(0))
    else:
        store.save(heeler.AgentTrace("Hi", "Hello", id="ab" * 16), replace=True)
    assert stored_bytes() == 0


@pytest.mark.parametrize("workers", [1, 2])
def test_a_large_export_is_read_a_part_at_a_time(tmp_path, monkeypatch, translated, workers):
    spans = otlp_spans(50)
    lines = [json.dumps(request_of([span])) for span in spans + spans[:9]]
    random.Random(0).shuffle(lines)
    (path := tmp_path / "export.jsonl").write_text("\n".join(lines))
    expected = from_a_file(spans)
    monkeypatch.setattr(gather, "_LARGE_BYTES", 100_000)
    case = heeler.TestCase("a", [heeler.MaxToolCalls(49)])
    assert not heeler.run_suite([case], traces=path, workers=workers).passed
    assert len(translated) == len(spans)
    assert list(heeler.load(path)) == [expected]


def test_a_bad_span_in_a_large_export_costs_only_itself(tmp_path, monkeypatch):
    spans = otlp_spans(50)
    spans[11]["attributes"] = 7
    path = tmp_path / "export.jsonl"
    path.write_text("\n".join(json.dumps(request_of([span])) for span in spans))
    [expected] = heeler.load(path, skip_bad=True)
    monkeypatch.setattr(gather, "_LARGE_BYTES", 100_000)
    assert list(heeler.load(path, skip_bad=True)) == [expected]
    assert "steps" in expected.gaps
