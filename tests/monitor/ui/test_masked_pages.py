"""Pages mask the secrets of a run that was stored with them."""

import re
from html import unescape

import pytest

from heeler import AgentTrace, ToolCall
from heeler.plugin import Message
from helpers.ui_pages import part, text_of
from helpers.ui_runs import assembled, reply, span

KEY = "sk-proj-" + "a1B2c3D4" * 6
OLD_KEY = "sk-proj-" + "z9Y8x7W6" * 6
PASSWORD = "tr0ub4dor"


def logging_in(id, key, minutes_ago, **outcome):
    """Only the call says that the password is one."""
    ask = f"Use {PASSWORD} to get in. {'Go on. ' * 22}Use {key}"
    spans = [
        span("login", "tool", input={"password": PASSWORD}, attributes={"k": key}, **outcome),
        reply(f"I used {key}.", Message("system", f"The key is {key}"), Message("user", ask)),
    ]
    return assembled(id, spans, ask=ask, minutes_ago=minutes_ago, metadata={"key": key})


@pytest.fixture(autouse=True)
def runs(store):
    bad = logging_in("bad", KEY, 5, error=f"{KEY} was refused")
    bad.status = "error"
    bad.error = f"{KEY} was refused"
    store.save(both := [bad, logging_in("good", OLD_KEY, 30, output="in")])
    return both


def assert_masked(page):
    assert page.status_code == 200
    assert "[redacted-" in page.text
    assert [part for part in (KEY[:12], OLD_KEY[:12], PASSWORD) if part in page.text] == []


@pytest.mark.parametrize(
    "path",
    ["/", "/runs/bad", "/runs/good", "/runs/bad?step=reply", "/runs/bad?step=login&key=input"],
)
def test_no_page_shows_a_secret_and_the_store_keeps_it(client, store, runs, path):
    assert_masked(client.get(path))
    assert list(store.list_traces()) == runs


def test_a_masked_run_keeps_its_findings_and_its_changes(client):
    page = client.get("/runs/bad")
    assert "tool_failure" in part(page, "findings")
    assert "The key is [redacted-" in text_of(part(page, "comparison"))


def test_a_masked_value_replays_as_no_change(client):
    form = client.get("/runs/bad?step=login&key=input").text
    value = unescape(re.search(r"<textarea[^>]*>(.*?)</textarea>", form, re.DOTALL)[1])
    posted = {"target": "login.input", "value": value, "allow_unsafe": "on"}
    assert_masked(page := client.post("/runs/bad", data=posted))
    assert "No finding cleared, and none appeared" in page.text


def test_a_long_runs_row_is_masked_too(client, store):
    ask = f"Use {KEY} {'and ' * 31}{OLD_KEY}"
    store.save(AgentTrace(ask, "Done.", [ToolCall("read")] * 101, id="long", name="reader"))
    assert_masked(client.get("/?agent=reader"))
