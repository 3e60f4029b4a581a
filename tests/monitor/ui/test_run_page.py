import re
from html import escape

import pytest

import heeler
from heeler import ToolCall
from heeler.plugin import Message
from heeler_monitor._store import indexing
from heeler_monitor._store.receiving import receive
from heeler_monitor._watchdog.scoring import Suite
from heeler_toolkit._diagnosis import earlier
from heeler_toolkit._diagnosis.rules import model
from helpers.stored_runs import OTLP, entries, one_request_per_span, recorded, run
from helpers.ui_pages import links, part, text_of
from helpers.ui_runs import CURRENT, assembled, good_and_stale, long_run, reply, returns, span
from helpers.watched_store import Scene


def nodes(page):
    return re.findall(r'<a class="node[^>]*aria-label="([^"]*)"', page.text)


def chosen(page):
    return re.search(r'class="step chosen">\s*<h3>(.*?)</h3>', page.text)[1]


def flows(page):
    names = dict(re.findall(r'id="step-(\d+)"[^>]*>\s*<h3>(.*?)</h3>', page.text))
    ends = re.findall(r'data-source="(\d+)" data-target="(\d+)"', page.text)
    return {(names.get(source), names.get(target)) for source, target in ends}


@pytest.fixture
def stale(client, store):
    store.save(good_and_stale())
    return client.get("/runs/stale")


def test_a_run_shows_what_a_watched_suite_made_of_it(client, store):
    scene = Scene(store)
    good = scene.add(tool_calls=[ToolCall("search")])
    bad = scene.add()
    assert "Suite" not in text_of(client.get(f"/runs/{bad}").text)
    scene.check(suite=Suite([heeler.TestCase("<b>asks", [heeler.UsedTools(["search"])])]))
    assert "1 case passed" in text_of(client.get(f"/runs/{good}").text)
    page = client.get(f"/runs/{bad}").text
    assert "1 case not passed" in text_of(page)
    assert "<code>&lt;b&gt;asks</code> did not pass: <samp>used_tools: fail" in page


def test_a_finding_links_to_its_node_and_is_marked_at_its_step(stale):
    findings = part(stale, "findings")
    assert "1 stale_retrieval_documents at document returns-2024.md ✕ likely cause" in text_of(
        findings
    )
    assert "temporal correlation 1.00, historical frequency 0.00" in text_of(findings)
    for name in ("document returns-2024.md", "answer"):
        assert text_of(part(stale, links(findings)[name][1:])).startswith(name)
    assert chosen(stale) == "document returns-2024.md"
    assert "Status ✓ ok Findings ✕ 1 likely cause" in text_of(stale.text)
    assert re.search(r"policies [^A-Z]*stale_retrieval_documents", text_of(part(stale, "timeline")))


def test_the_last_good_run_is_compared_and_a_later_one_is_not(client, stale):
    comparison = part(stale, "comparison")
    assert list(links(comparison).values()) == ["/runs/good"]
    assert "documents returns-2026.md returns-2024.md, returns-2026.md" in text_of(comparison)
    assert "No earlier run" in part(client.get("/runs/good"), "comparison")


def test_the_page_does_not_wait_for_a_backlog_and_says_so(client, stale, database, monkeypatch):
    monkeypatch.setattr(indexing, "_MOST_FOR_A_PAGE", 0)
    receive(database, entries(recorded("langchain_standard")))
    comparison = part(client.get("/runs/stale"), "comparison")
    assert "still due for 1 run" in comparison
    assert "/runs/good" in comparison
    assert indexing.catch_up(database, findings=False).figures == 1


def test_fewer_earlier_runs_are_analysed_when_they_are_long(store, monkeypatch):
    monkeypatch.setattr(earlier, "_MOST_SPANS", 10)
    store.save(returns(f"r{n}", CURRENT, days=60, minutes_ago=9 - n) for n in range(5))
    history = earlier.earlier_runs(store, store.get_trace("r4")).history
    assert [trace.id for trace in history] == ["r3", "r2"]


def test_the_graph_has_the_tree_and_where_values_went(client, stale):
    assert flows(stale) == {
        ("tool find", "tool stock"),
        ("document returns-2024.md", "answer"),
    }
    assert "custom wrapper" not in nodes(stale)
    everything = client.get(links(stale.text)["Show 1 connecting span"])
    assert nodes(everything)[2:5] == ["tool find", "custom wrapper", "retrieval policies"]


def test_what_was_not_recorded_is_unknown(client, store):
    store.save(assembled("bare", [span("look", "tool"), reply("Done.")]))
    page = client.get("/runs/bare")
    assert "Tokens unknown Cost unknown" in text_of(page.text)
    assert "usage" in part(page, "gaps")
    assert "in what was recorded" in part(page, "findings")
    assert "Arguments not recorded Result not recorded" in text_of(part(page, "step-3"))


def test_a_rule_that_broke_is_named(client, store, monkeypatch):
    store.save(run("a"))
    monkeypatch.setitem(vars(model.empty_answer), "check", lambda graph: 1 / 0)
    assert "The rule empty_answer broke" in text_of(part(client.get("/runs/a"), "findings"))


def test_calls_without_spans_have_their_own_nodes_and_marks(client, store):
    store.save(run("a", "support", ToolCall("find"), ToolCall("refund", error="refused")))
    page = client.get("/runs/a")
    timeline = part(page, "timeline")
    assert text_of(part(page, links(timeline)["call 2"][1:])).startswith("tool refund ✕ error")
    assert text_of(timeline).index("tool_failure") > text_of(timeline).index("call 2")
    assert "no spans to change" in part(page, "replay")


def test_a_run_shows_while_its_spans_are_still_arriving(client, database):
    first, *rest = one_request_per_span(recorded("langchain_standard"))
    receive(database, spans := entries(first))
    address = f"/runs/{spans[0].trace_id}"
    assert "Status ? incomplete" in text_of(client.get(address).text)
    for request in rest:
        receive(database, entries(request))
    assert "Status ✓ ok" in text_of(client.get(address).text)


@pytest.mark.parametrize("path", sorted(OTLP.glob("*.json.gz")), ids=lambda path: path.name)
def test_every_step_of_a_real_run_can_be_reached(client, store, path):
    store.save(trace := next(iter(heeler.load(path))))
    page = client.get(f"/runs/{trace.id}")
    assert set(re.findall(r'href="#([^"]+)"', page.text)) <= set(
        re.findall(r'id="(.+?)"', page.text)
    )
    for node in heeler.ExecutionGraph(trace).nodes():
        step = client.get(f"/runs/{trace.id}", params={"step": node.id})
        assert f"<h1>{escape(node.label)}</h1>" in step.text


def test_long_text_is_cut_and_can_be_read_whole(client, store):
    essay = "word " * 3000 + "THE END"
    store.save(assembled("a", [span("read", "tool", output=essay), reply(essay)]))
    page = client.get("/runs/a")
    assert "THE END" not in page.text
    assert essay in client.get(links(page.text)["Show all 15,007 characters"]).text
    assert essay in client.get(links(part(page, "step-3"))["See it in full"]).text


def test_a_long_run_opens_at_its_cause_and_pages_through_every_node(client, store):
    store.save(long_run(400, failing={399}))
    page = client.get("/runs/long")
    assert chosen(page) == "tool read_399"
    assert "read_399" in part(page, "timeline")
    pages = [client.get(links(part(page, "graph"))["First"])]
    while later := links(part(pages[-1], "graph")).get("Later"):
        pages.append(client.get(later))
    shown = [name.split(",")[0] for one in pages for name in nodes(one)]
    assert (len(pages), shown[2:-2]) == (3, [f"tool read_{n}" for n in range(400)])
    assert {(None, "tool read_148"), ("tool read_297", None)} <= flows(pages[1])
    assert chosen(client.get(links(part(pages[0], "findings"))["tool read_399"])) == "tool read_399"
    last = client.get(links(part(page, "conversation"))["Last"])
    assert "All read." in part(last, "conversation")


def test_many_findings_come_in_pages(client, store):
    store.save(long_run(45, failing=range(45)))
    count = len(heeler.analyze(store.get_trace("long")).causes)
    last = client.get(links(part(client.get("/runs/long"), "findings"))["Last"])
    assert f'id="cause-{count}"' in last.text
    assert 'id="cause-1"' not in last.text


def test_a_deep_or_looped_tree_is_drawn(client, store):
    deep = [span(f"s{n}", "agent", None, f"s{n - 1}") for n in range(1, 1500)]
    store.save(assembled("deep", [span("s0", "agent", None, "s1499"), *deep]))
    assert len(nodes(client.get("/runs/deep?node=700"))) == 150


def test_a_long_prompt_is_shown_from_its_end(client, store):
    store.save(assembled("a", [reply("Yes.", *(Message("user", f"Q{n}?") for n in range(70)))]))
    prompt = part(client.get("/runs/a?step=reply"), "prompt")
    assert ("Q69?" in prompt, "Q0?" in prompt) == (True, False)
    assert "Q0?" in part(client.get(links(prompt)["Earlier"]), "prompt")


@pytest.mark.parametrize("number", ["0", "-1", "x", "²", "9" * 5000, "999"], ids=lambda n: n[:5])
def test_a_part_that_is_not_there_still_gives_the_page(client, stale, number):
    page = client.get("/runs/stale", params=dict.fromkeys(("node", "message", "cause"), number))
    assert nodes(page) == nodes(stale)
    assert 'id="cause-1"' in page.text


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("/runs/nothing", "has the id 'nothing'"),
        ("/run", "has the id ''"),
        ("/run?id=%00", "has the id"),
        ("/runs/stale?step=gone", "no step with the id 'gone'"),
    ],
)
def test_what_is_not_there_is_a_404_page(client, stale, address, message):
    page = client.get(address)
    assert page.status_code == 404
    assert message in text_of(page.text)


def test_a_damaged_run_costs_only_its_own_page(client, stale, sql):
    sql("UPDATE traces SET body = substr(body, 1, 9) WHERE trace_id = 'good'")
    page = client.get("/runs/good")
    assert (page.status_code, "cannot be read" in page.text) == (500, True)
    assert nodes(client.get("/runs/stale")) == nodes(stale)


@pytest.mark.parametrize(
    ("calls", "gaps", "said"),
    [(0, {}, "0"), (0, {"steps": "lost"}, "unknown"), (2, {"steps": "lost"}, "at least 2")],
)
def test_calls_that_may_have_been_lost_are_not_counted_as_none(client, store, calls, gaps, said):
    spans = [span(f"t{n}", "tool", output="done") for n in range(calls)]
    store.save(assembled("r", [*spans, reply("Hi.")], gaps=gaps))
    assert f"Tool calls {said} Tokens" in text_of(client.get("/runs/r").text)


def test_a_failed_call_shows_what_the_model_was_told(client, store):
    store.save(assembled("r", [span("pay", "tool", error="card declined", output="Payment sent.")]))
    step = text_of(client.get("/runs/r?step=pay").text)
    assert "Error Change card declined Result Change Payment sent." in step


def test_steps_that_did_not_happen_are_marked(client, store):
    _, trace = good_and_stale()
    model_call = next(span for span in trace.spans if span.kind == "llm")
    model_call.attributes["heeler.stand_in"] = "replayed"
    trace.metadata["heeler.recording"] = "ab12"
    store.save([trace])
    page = client.get(f"/runs/{trace.id}")
    assert "The run was replayed from a cassette" in page.text
    assert sum(", replayed" in node for node in nodes(page)) == 1
    assert part(page, "timeline").count("<em>replayed</em>") == 1
    assert "<em>replayed</em>" in client.get(f"/runs/{trace.id}?step={model_call.id}").text
