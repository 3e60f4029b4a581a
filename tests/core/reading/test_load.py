import gzip
import json

import pytest

import heeler as h
from helpers.traces import says, user

ONE, TWO = (json.dumps({"messages": [user("Hi"), says(text)]}) for text in ("caf\u00e9", "two"))
LINES = f"{ONE}\n{TWO}\n"


def answers(*paths, **options):
    return [trace.output for trace in h.load(*paths, **options)]


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        f"[{ONE}, {TWO}]",
        f"{ONE}{TWO}",
        f"\r\n{ONE}\r\n\r\n{TWO}",
        json.dumps(json.loads(ONE), indent=2) + "\n" + TWO,
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        gzip.compress(LINES.encode(), mtime=0),
    ],
    ids=["lines", "array", "back to back", "crlf", "indented", "bom", "utf-16", "gzip"],
)
def test_containers_are_told_by_content(write, content):
    assert answers(write("runs.txt", content)) == ["caf\u00e9", "two"]


def test_nan_and_half_an_emoji_are_accepted(write):
    text = '{"score": NaN, "messages": [{"role": "assistant", "content": "a\\ud83d"}]}'
    [trace] = h.load(write("run.json", text))
    assert (trace.output, trace.metadata) == ("a\ufffd", {"score": "NaN"})


def test_folders_and_globs_give_each_file_once(write, caplog):
    write("runs/a.json", ONE)
    write("runs/deep/b.json", TWO)
    write("runs/README.md", "Recorded runs.")
    write("runs/.hidden", b"\0")
    assert answers("runs", "runs/*.json") == answers("runs/**/*.json") == ["caf\u00e9", "two"]
    assert "README.md: skipped" in caplog.text


def test_equal_runs_stay_apart_and_keep_their_ids(write):
    path = write("runs.jsonl", f"{ONE}\n{ONE}\n")
    ids = [trace.id for trace in h.load(path)]
    assert len(set(ids)) == 2
    assert ids == [trace.id for trace in h.load(path.rename("moved.jsonl"))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "runs.json: it is empty"),
        ("[]", "runs.json: it is empty"),
        ("some words", "runs.json: unknown format"),
        (b"\x0a\x00\xff\x12", "runs.json: unknown format"),
        ('{"a": 1}', "runs.json: unknown format (its keys are a)"),
        (f"{LINES}{ONE[:40]}", "runs.json:3: not valid JSON: it is cut off"),
        ('{\n"a": 1,\nb}', "runs.json:3: not valid JSON"),
        (f'{LINES}{{"a": 1}}', "runs.json:3: it has no chat messages"),
        (LINES.encode() + b'{"a": "caf\xe9"}', "runs.json:3: not UTF-8"),
        (gzip.compress(LINES.encode(), mtime=0)[:-9], "runs.json: the gzip data is cut off"),
        ("[" * 200_000, "runs.json:1: the JSON is nested too deeply"),
        (
            '{"schema_version": 99, "tool_calls": []}',
            "runs.json:1: the trace has schema version 99",
        ),
        (
            '{"schema_version": 1, "input": "", "output": "", "tool_call": []}',
            "runs.json:1: not a valid trace: unknown field 'tool_call'",
        ),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else None,
)
def test_bad_input_names_the_file_and_the_cause(write, content, message):
    with pytest.raises(h.HeelerError) as raised:
        answers(write("runs.json", content))
    assert str(raised.value).startswith(message)


def test_data_of_an_unknown_format_in_a_folder_is_not_passed_over(write):
    write("runs/a.json", ONE)
    write("runs/b.json", {"steps": ["send_email"]})
    with pytest.raises(h.HeelerError, match=r"b\.json: unknown format"):
        answers("runs")


@pytest.mark.parametrize("path", ["absent.json", "absent/*.json"])
def test_a_missing_file_is_an_error_before_anything_is_read(write, path):
    with pytest.raises(h.HeelerError, match="absent"):
        h.load(path)
