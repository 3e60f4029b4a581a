"""Errors, log lines and results that quote a record keep its secrets out, in Python too."""

import json

import pytest

import heeler as h
from heeler.plugin import Recorder
from helpers.traces import trace

KEY = "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2"
GOOD = {"schema_version": 1, "input": "Hi", "output": "Hello"}


@pytest.mark.parametrize("record", [{**GOOD, "status": KEY}, {KEY: 1}])
def test_the_error_for_a_bad_record(record):
    with pytest.raises(h.HeelerError, match=r"\[masked\]") as raised:
        h.convert(record)
    assert KEY not in str(raised.value)


def test_the_warning_for_a_record_that_is_skipped(tmp_path, caplog):
    path = tmp_path / "runs.jsonl"
    path.write_text("\n".join(map(json.dumps, [GOOD, {**GOOD, "status": KEY}])))
    assert len(list(h.load(path, skip_bad=True))) == 1
    assert "[masked]" in caplog.text
    assert KEY not in caplog.text


@pytest.mark.parametrize(("value", "has_traceback"), [(KEY, False), ("seven", True)])
def test_the_warning_for_a_hook_that_fails(caplog, value, has_traceback):
    with Recorder("mine").guard():
        int(value)
    assert "the mine hook failed: ValueError" in caplog.text
    assert KEY not in caplog.text
    assert ("Traceback" in caplog.text) == has_traceback


def test_what_check_grounding_quotes():
    run = trace(answer=f'The key {KEY} costs $40. It says "use {KEY} now" [1].')
    run.retrieved_context = ["Keys are free."]
    found = h.check_grounding(run)
    assert found.quote_mismatches[0].text == '"use [masked] now" is not in document 1'
    assert KEY not in repr(found)
