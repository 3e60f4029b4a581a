import json
import re
from html import unescape

import pytest

from heeler_monitor._ui import routes
from helpers.ui_pages import links, part, text_of
from helpers.ui_runs import CURRENT, OUTDATED, assembled, good_and_stale, reply


def typed(page):
    return unescape(re.search(r"<textarea[^>]*>\n(.*)</textarea>", page.text, re.DOTALL)[1])


@pytest.fixture
def replay(client, store):
    store.save(good_and_stale())
    return lambda **fields: client.post("/runs/stale", data=fields)


def test_the_form_starts_at_the_step_of_the_top_cause(client, replay):
    assert 'value="policies.documents" selected' in client.get("/runs/stale").text


def test_a_replay_says_what_cleared_and_appeared_and_saves_nothing(store, replay):
    before = list(store.list_traces())
    outcome = text_of(part(replay(target="policies.documents", value="[]"), "outcome"))
    assert "cleared stale_retrieval_documents" in outcome
    assert "appeared empty_retrieval" in outcome
    assert store.list_traces() == before


def test_a_recorded_value_can_be_edited_and_unchanged_it_changes_nothing(client, replay):
    step = client.get("/runs/stale?step=policies")
    value = typed(client.get(links(step.text)["Change"]))
    assert json.loads(value) == [OUTDATED, CURRENT]
    assert "No finding cleared" in replay(target="policies.documents", value=value).text


@pytest.mark.parametrize("text", ["[1] says 14 days.\nSee it.", "{'days': 14}", "null"])
def test_recorded_text_that_looks_like_json_comes_back_as_it_was(client, store, text):
    store.save(assembled("cites", [reply(text)]))
    value = typed(client.get("/runs/cites?step=reply&key=output"))
    page = client.post("/runs/cites", data={"target": "reply.output", "value": value})
    assert "No finding cleared" in page.text
    assert "The answer became" not in page.text
    assert json.loads(value) == text


def test_a_step_that_may_have_written_needs_a_tick(replay):
    refused = replay(target="stock.error", value="out of order")
    assert (refused.status_code, typed(refused)) == (400, "out of order")
    assert 'tick "Allow unsafe"' in text_of(refused.text)
    allowed = replay(target="stock.error", value="out of order", allow_unsafe="on")
    assert "appeared tool_failure" in text_of(allowed.text)


def test_a_changed_answer_is_shown(replay):
    page = replay(target="reply.output", value="Sixty\r\ndays.")
    assert "The answer became: Sixty\ndays." in page.text


@pytest.mark.parametrize("value", ['[{"id": </textarea>', "[" * 100_000], ids=["cut", "deep"])
def test_bad_json_is_refused_and_not_lost(replay, value):
    page = replay(target="policies.documents", value=value)
    assert (page.status_code, typed(page)) == (400, value)
    assert "not valid JSON" in page.text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "is not SPAN.KEY"),
        ({"target": "os:system.output"}, "is not SPAN.KEY"),
        ({"target": "reply.__class__"}, "has no '__class__'"),
        ({"target": "reply.status", "value": "fine"}, "unknown status"),
        ({"target": "reply.output", "value": "x" * 2000}, "larger than 1,000 bytes"),
    ],
)
def test_a_bad_request_is_explained(replay, monkeypatch, fields, message):
    monkeypatch.setattr(routes, "_LARGEST_FORM", 1000)
    page = replay(**fields)
    assert page.status_code == (413 if "larger" in message else 400)
    assert message in text_of(page.text)


@pytest.mark.parametrize("value", ["null", "7", "true", '{"a": [1]}', "[null, 7]", "NaN", ""])
@pytest.mark.parametrize(
    "target", ["policies.documents", "find.input", "find.error", "reply.output", "top.input"]
)
def test_a_value_of_any_type_gives_an_outcome(replay, target, value):
    assert "Nothing was run" in replay(target=target, value=value, allow_unsafe="on").text
