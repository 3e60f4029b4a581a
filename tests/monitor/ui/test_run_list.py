import re

import pytest

from heeler import ToolCall
from heeler_monitor._store import indexing
from heeler_monitor._store.errors import BusyError
from heeler_monitor._store.receiving import receive
from heeler_monitor._ui import run_list
from helpers.stored_runs import ago, entries, recorded, run
from helpers.ui_pages import links, text_of

FAILED = ToolCall("refund", {"order": "A-17"}, error="503 from the bank")


def listed(page):
    return re.findall(r'class="what"><a href="/runs/([^"]+)"', page.text)


@pytest.fixture
def runs(store):
    store.save(
        [
            run("a", "support", FAILED, ask="Refund my Kettle", minutes_ago=1),
            run("b", "support", error="timed out", minutes_ago=2),
            run("c", "billing", ask="100% of it", minutes_ago=300),
        ]
    )


def test_an_empty_store_says_how_to_send_a_run(client):
    assert "OTEL_EXPORTER_OTLP_ENDPOINT=http://testserver\n" in client.get("/").text


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "abc"),
        ("agent=&status=&search=", "abc"),
        ("agent=support", "ab"),
        ("status=error", "b"),
        ("finding=tool_failure", "a"),
        ("finding=tool_failure&search=kettle", "a"),
        ("finding=tool_failure&status=error", ""),
        ("search=kettle+REFUND", "a"),
        ("search=%25", "c"),
        ("since=1h", "ab"),
        ("until=1h", "c"),
        ("agent=billing&status=error", ""),
        ("agent=%00&search=%00", ""),
    ],
)
@pytest.mark.parametrize("common", [1, 2000])
def test_filters(client, runs, monkeypatch, query, expected, common):
    monkeypatch.setattr(run_list, "_COMMON_FINDING", common)
    page = client.get(f"/?{query}")
    assert listed(page) == list(expected)
    assert ("No run matches" in page.text) == (not expected)


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("status=eror", "error"),
        ("finding=tool_failur", "tool_failure"),
        ("since=yesterday", "is no time"),
        ("before=nonsense", "is no time"),
    ],
)
def test_a_bad_filter_is_named_and_lists_nothing(client, runs, query, problem):
    page = client.get(f"/?{query}")
    assert (page.status_code, listed(page)) == (400, [])
    assert problem in re.search(r'role="alert">(.*)', page.text)[1]
    assert "No run matches" not in page.text


def test_pages_hold_each_run_once_while_more_arrive(client, store, monkeypatch):
    monkeypatch.setattr(run_list, "_PAGE_SIZE", 2)
    same_time = ago(hours=1)
    traces = [run(id) for id in "abcdefg"]
    for trace in traces:
        trace.started_at = same_time
    store.save(traces)
    pages = [client.get("/?agent=support")]
    store.save([run("new"), run("other", "billing", minutes_ago=90)])
    while older := links(pages[-1].text).get("Older →"):
        pages.append(client.get(older))
    assert list(map(listed, pages)) == [["g", "f"], ["e", "d"], ["c", "b"], ["a"]]
    assert listed(client.get(links(pages[-1].text)["← Newer"])) == ["c", "b"]
    assert listed(client.get(links(pages[1].text)["Newest"])) == ["new", "g"]


def test_a_search_that_stopped_early_says_so_and_can_go_on(client, runs, monkeypatch):
    monkeypatch.setattr(run_list, "_SEARCHED_AT_FIRST", 2)
    page = client.get("/?search=billing")
    assert "No match so far" in page.text
    assert listed(client.get(links(page.text)["Search all older runs"])) == ["c"]


def test_findings_that_are_still_due_do_not_look_like_none(client, runs, monkeypatch):
    monkeypatch.setattr(indexing, "_MOST_FOR_A_PAGE", 0)
    page = client.get("/?finding=tool_failure")
    assert "Findings are still due for 3 runs" in page.text
    assert "No run matches" not in page.text


def test_static_files_are_served_by_name_alone(client):
    assert "--paper" in client.get("/static/shared.css").text
    assert client.get("/static/routes.py").status_code == 404


def test_a_new_run_is_listed_unless_the_store_is_locked(client, database, monkeypatch):
    def locked(database, limit):
        raise BusyError("locked")

    receive(database, spans := entries(recorded("langchain_standard")))
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "index", locked)
        assert "Figures are still due for 1 run" in client.get("/").text
    assert listed(client.get("/")) == [spans[0].trace_id]


def test_a_run_whose_steps_were_lost_is_not_listed_with_no_calls(client, store):
    store.save([run("lost", gaps={"steps": "spans were dropped"}), run("idle")])
    counts = re.findall(r'data-title="Calls">(.*?)</td>', client.get("/").text)
    assert sorted(map(text_of, counts)) == ["0", "unknown"]
