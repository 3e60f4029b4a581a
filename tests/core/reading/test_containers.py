"""Files as people have them: what wraps the JSON, what surrounds it, and what breaks it."""

import csv
import gzip
import io
import json
import os
import threading
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st
from pyarrow import parquet

import heeler as h
from heeler._reading import documents, limits
from heeler._reading.sources import File
from helpers.traces import asks, result, says, user

CHATS = [{"messages": [user("Hi"), says(word)]} for word in ("one", "two", "three")]
ONE, TWO, THREE = map(json.dumps, CHATS)
PRETTY = [json.dumps(chat, indent=2) for chat in CHATS]


def read(path, **options):
    """Return the answers that were read, and the lines of the error that followed them."""
    answers = []
    try:
        answers.extend(trace.output for trace in h.load(path, **options))
    except h.HeelerError as error:
        return answers, str(error).splitlines()
    return answers, []


@pytest.mark.parametrize(
    "content",
    [
        f"Starting up\n{ONE}\n[INFO] using {{name}} = {{'a': 1}}\n{TWO}\n42\n{THREE}\nDone.",
        "".join(f"2026-01-02 10:00:00,123 INFO run={line}\n" for line in (ONE, TWO, THREE)),
        f"\x1b[32mready\x1b[0m\n{PRETTY[0]}\nretrying {{\nlater\n{PRETTY[1]} (2 ms)\n{PRETTY[2]}",
        f'{{"level": "info", "msg": "up"}}\n{ONE}\n{TWO}\n{{"level": 3, "event": "x"}}\n{THREE}',
        f"{ONE},\n{TWO},\n{THREE},\n",
        f"\x1e{ONE}\n\x1e{TWO}\n\x1e{THREE}\n",
        f"\ufeff{ONE}\n\ufeff{TWO}\n{THREE}",
        f"[{ONE}]\n[{TWO},{THREE}]",
        f"{ONE}\r\n{TWO}\r\n{THREE}".encode("utf-16-le"),
        f"{ONE}\r\n{TWO}\r\n{THREE}".encode("utf-16-be"),
        gzip.compress(f"{ONE}\n".encode()) + gzip.compress(f"{TWO}\n{THREE}".encode()),
        gzip.compress("\r\n".join(PRETTY).encode("utf-16")),
    ],
    ids=[
        "log lines", "log prefixes", "among indented documents", "structured log lines", "commas",
        "json-seq", "files joined with their marks", "arrays", "utf-16 with no mark",
        "big-endian utf-16", "gzip members", "utf-16 in gzip",
    ],
)  # fmt: skip
def test_what_surrounds_the_json_is_passed_over(write, content):
    assert read(write("runs.log", content)) == (["one", "two", "three"], [])


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (f"{ONE}\n{TWO[:30]}\n{THREE}\n", "2: not valid JSON: it is cut off"),
        (f'{ONE}\n{{"messages": [\n{THREE}\n', "2: not valid JSON: it is cut off"),
        (f"{ONE}\n{TWO[:30]}{THREE}\n", "2: not valid JSON"),
        (f"{ONE}\n{TWO[17:]}\n{THREE}\n", "2: not valid JSON: its start is missing"),
        (f"{ONE}\n{TWO.replace(':', '', 1)}\n{THREE}\n", "2: not valid JSON: Expecting ':'"),
        (f"{ONE}\n\0\0\0\0\n{THREE}\n", "2: not valid JSON"),
        (f"INFO {ONE}\nINFO {TWO[:30]}\nINFO {THREE}\n", "2: not valid JSON: it is cut off"),
        (f'{ONE}\n{{"answer": "two"}}\n{THREE}\n', "2: "),
        (f"{PRETTY[0]}\n{PRETTY[1][:60]}\n{PRETTY[2]}\n", "17: not valid JSON: it is cut off"),
        (f"[\n{ONE},\n{TWO[:30]},\n{THREE}\n]\n", "3: not valid JSON"),
        (json.dumps(CHATS, indent=2).replace('"two"', "two"), "22: not valid JSON"),
        (f"[{ONE}, {THREE}, {TWO[:30]}", "1: not valid JSON: it is cut off"),
        (f'{ONE}\n{{"a": {"[" * 300}{"]" * 300}}}\n{THREE}', "2: the JSON is nested too deeply"),
    ],
    ids=[
        "cut in a string", "cut between values", "appended to after a crash", "no start",
        "corrupt", "zeros", "cut after a prefix", "foreign", "cut document", "item of an array",
        "item of an indented array", "cut array", "too deep",
    ],
)  # fmt: skip
def test_a_bad_record_costs_only_itself(write, content, error):
    answers, [line] = read(write("runs.log", content))
    assert answers == ["one", "three"]
    assert line.startswith(f"runs.log:{error}")


def test_skipping_warns_and_still_needs_something_to_read(write, caplog):
    assert read(write("a.jsonl", f"{ONE}\n{TWO[:9]}"), skip_bad=True) == (["one"], [])
    assert "skipped a.jsonl:2" in caplog.text
    assert read(write("b.jsonl", TWO[:9]), skip_bad=True)[1] == [
        "b.jsonl:1: not valid JSON: it is cut off"
    ]


def test_cut_off_gzip_gives_what_came_before(write):
    lines = "".join(
        json.dumps({"messages": [says(os.urandom(64).hex())]}) + "\n" for _ in range(99)
    )
    answers, errors = read(write("runs.gz", gzip.compress(lines.encode())[:-500]))
    assert 80 < len(answers) < 99
    assert "the gzip data is cut off" in errors[-1]


@pytest.mark.parametrize("as_array", [False, True])
def test_a_run_that_lost_a_message_never_passes_for_whole(write, as_array):
    lines = [json.dumps(m) for m in (user("Hi"), asks("wipe"), result("wipe"), says("Done."))]
    lines[1] = lines[1][:25]
    content = "[\n" + ",\n".join(lines) + "\n]" if as_array else "\n".join(lines)
    path = write("runs/chat.jsonl", content)
    write("runs/other.json", ONE)
    verdicts = {
        t.output: h.AvoidedTools(["wipe"]).score(t) for t in h.load(path.parent, skip_bad=True)
    }
    assert verdicts.pop("one").passed
    assert not any(verdicts.values())


def test_limits_are_refused_by_name(write, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 1000)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100_000)
    long = {"messages": [says("x" * 50)] * 2000}
    for indent in (None, 1):
        answers, [error] = read(write("big.json", f"{ONE}\n{json.dumps(long, indent=indent)}"))
        assert answers == ["one"]
        assert error.startswith("big.json:2: the record is larger than")
    [error] = read(write("bomb.gz", gzip.compress(b"\n" * 5_000_000)))[1]
    assert error.startswith("bomb.gz: it unpacks to more than")


def test_brackets_in_text_are_not_nesting(write):
    assert read(write("run.json", {"messages": [says("[" * 500)]})) == (["[" * 500], [])


def test_a_folder_may_hold_unrelated_files(write, caplog):
    write("runs/a.json", ONE)
    unrelated = {
        "package.json": {"name": "app", "version": "1.0"},
        "README.md": f"A run looks like this:\n\n{TWO}\n",
        "logo.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        "prices.csv": "city,price,currency\nRome,120,EUR\n",
        "make.py": 'CONFIG = {"role": role}\n',
        "notes.txt": "",
        "none.json": "[]",
    }
    for name, content in unrelated.items():
        write(f"runs/{name}", content)
    assert read("runs") == (["one"], [])
    assert all(f"{name}: skipped" in caplog.text for name in unrelated)


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("b.json", "", "it is empty"),
        ("b.txt", '{"tool": "wipe"}', "unknown format"),
        ("b.txt", '{"mess', "it is cut off"),
        ("b.zip", b"PK\x03\x04", "packed with zip"),
    ],
)
def test_a_file_that_may_hold_runs_is_not_passed_over(write, name, content, error):
    write("runs/a.json", ONE)
    write(f"runs/{name}", content)
    answers, [line] = read("runs")
    assert answers == ["one"]
    assert error in line


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_like_a_file(write):
    os.mkfifo(pipe := write("pipe", "").with_suffix(".fifo"))
    (writer := threading.Thread(target=pipe.write_text, args=[ONE])).start()
    assert read(pipe) == (["one"], [])
    writer.join()


@pytest.mark.parametrize("delimiter", ",;\t")
def test_csv_rows_are_records(write, delimiter):
    rows = [["id", "a b", "c"], ["1", '{\n"x": "y"}', ""], [], ["2"], ["3", "z" * 200_000, "é"]]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    file = File(write("table", text.getvalue().encode("utf-8-sig")))
    assert [(record.place, record.value) for record in file.records()] == [
        (2, {"id": "1", "a b": '{\n"x": "y"}', "c": None}),
        (6, {"id": "3", "a b": "z" * 200_000, "c": "é"}),
    ]
    assert [bad.where for bad in file.tracker.losses.records] == ["table:5"]


@pytest.mark.parametrize(
    "content",
    [
        'id, answer, ms\n1, "Yes, twice", 5\n',
        'id ,answer ,ms\n1,"Yes, twice",5\n  \n',
        'id,answer,ms,\n1,"Yes, twice",5,\n',
        "sep=;\r\nid;answer;ms\r\n1;Yes, twice;5\r\n",
        'id,answer,ms\r1,"Yes, twice",5\r',
        'id,answer\n1,"Yes, twice"\n',
        '#,Cost ($),id,answer\n0,2,1,"Yes, twice"\n',
    ],
)
def test_csv_as_people_and_spreadsheets_write_it(write, content):
    file = File(write("log.csv", content))
    assert [(r.value["id"], r.value["answer"]) for r in file.records()] == [("1", "Yes, twice")]
    assert not file.tracker.losses.records


def test_json_lines_may_be_misnamed_as_csv(write):
    assert read(write("log.csv", f"{ONE}\n{TWO}\n")) == (["one", "two"], [])


def test_parquet_rows_are_records(write):
    times = pa.array([1_700_000_000_000_001_999], pa.timestamp("ns", "UTC"))
    parquet.write_table(pa.table({"at": times, "tags": [["a"]]}), path := write("table", ""))
    [record] = File(path).records()
    assert record.value == {"at": datetime(2023, 11, 14, 22, 13, 20, 1, UTC), "tags": ["a"]}
    assert "cut off or corrupt" in read(write("cut", path.read_bytes()[:-20]))[1][0]


@settings(max_examples=150)
@given(
    st.sampled_from(["\n".join(PRETTY), f"{ONE}\n{TWO}\n{THREE}", json.dumps(CHATS, indent=1)]),
    st.data(),
)
def test_a_mutated_file_gives_true_answers_or_an_error(tmp_path_factory, text, data):
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, min(len(text), start + 40)))
    junk = data.draw(st.text('{}[]",:\\\n\0 ', max_size=3))
    path = tmp_path_factory.getbasetemp() / "mutated.json"
    path.write_text(text[:start] + junk + text[end:])
    answers, errors = read(path)
    assert errors or len(answers) >= 3 or '"messages"' in text[max(0, start - 10) : end + 10]


def test_json_that_was_encoded_twice_is_read(write):
    assert read(write("runs.jsonl", f"{json.dumps(ONE)}\n{TWO}")) == (["one", "two"], [])


def test_zeros_at_the_start_of_a_log_cost_only_their_line(write):
    answers, [line] = read(write("runs.log", f"\0\0\0\0\n{ONE}\n{TWO}"))
    assert answers == ["one", "two"]
    assert line.startswith("runs.log:1: not valid JSON")


def test_an_item_of_a_cut_array_is_not_read_twice(write):
    answers, _ = read(write("runs.json", f"[{ONE},\n{TWO},\n{THREE[:30]}"))
    assert answers == ["one", "two"]


@pytest.mark.parametrize("indent", [0, 2])
def test_a_document_is_whole_wherever_a_window_ends(write, monkeypatch, indent):
    chat = {"ok": True, "cost": -1.5e-07, "messages": [says("café 🐕")]}
    path = write("run.json", json.dumps(chat, indent=indent))
    for size in range(1, path.stat().st_size + 2):
        monkeypatch.setattr(documents, "_FIRST_WINDOW", size)
        assert read(path) == (["café 🐕"], []), size


def test_a_bad_byte_costs_only_its_row(write):
    file = File(write("log.csv", b"id,answer\n1,caf\xe9\n2,tea\n"))
    assert [record.value["id"] for record in file.records()] == ["2"]
    assert str(file.tracker.losses.latest()).startswith("log.csv:2: not UTF-8")
