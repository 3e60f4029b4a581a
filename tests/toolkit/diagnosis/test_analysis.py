"""The graph, the ranking, the comparison and the replay."""

import json
from copy import deepcopy
from pathlib import Path

import pytest

import heeler as h
from heeler._schema.stored import to_line
from heeler_toolkit._diagnosis import analysis
from helpers.traces import asks, chat, failed, result, says, trace, user

OLD = {"id": "policy-2024", "content": "Refunds take 90 days."}
NEW = {"id": "policy-2026", "content": "Refunds take 30 days."}
THIRTY = h.ContainsAnswer(["30 days"])


def support(documents, answer, model="small", **declared):
    with h.capture("support") as captured, h.span("bot", kind="agent") as bot:
        bot.set_input("How long do refunds take?")
        with h.span("retrieval", kind="retrieval") as span:
            span.set_attribute("documents", documents)
        with h.span("note", kind="tool") as span:
            span.set_input({})
            span.set_output("noted")
            for key, value in declared.items():
                span.set_attribute(key, value)
        with h.span("llm", kind="llm") as span:
            span.set_attribute("model", model)
            span.set_output(answer)
        bot.set_output(answer)
    return captured.trace


def ranked(run, **options):
    return [(cause.rule_id, cause.likely) for cause in h.analyze(run, **options).causes]


class TestGraph:
    RUN = chat(
        user("Refund my order, I am ada@example.com"),
        asks("find", email="ada@example.com"),
        result("find", '{"order": "W4471", "total": 1200.0}'),
        asks("refund", order="W4471"),
        result("refund", "W4471 done"),
        says("W4471 is refunded: $1,200."),
    )

    def test_a_value_comes_from_where_it_first_appeared(self):
        graph = h.ExecutionGraph(self.RUN)
        origins = [graph.origin(value) for value in ("ADA@example.com", "W4471", 1200, "W1")]
        assert [node and node.name for node in origins] == ["input", "find", "find", None]
        assert graph.origin("W4471", before=graph.calls[0]) is None

    def test_edges_are_parts_and_data(self):
        graph = h.ExecutionGraph(self.RUN)
        flows = {
            (graph.node(e.source).name, graph.node(e.target).name)
            for e in graph.edges
            if e.kind == "data"
        }
        assert flows == {("input", "find"), ("find", "refund"), ("find", "answer")}
        assert [node.kind for node in graph.ancestors(graph.calls[1])] == ["llm", "agent"]
        assert len(json.loads(json.dumps(graph.to_dict()))["edges"]) == len(graph.edges)

    def test_documents_are_nodes(self):
        graph = h.ExecutionGraph(support([OLD, NEW], "It takes 90 days."))
        assert graph.origin(90) is graph.nodes("document")[0]

    def test_trace_text_cannot_break_out_of_a_mermaid_label(self):
        drawn = h.ExecutionGraph(trace('x"]\nclick n0 "javascript:<b>')).to_mermaid()
        assert [line.count('"') for line in drawn.splitlines()] == [0, 2, 2, 2]
        assert "<" not in drawn


class TestRanking:
    def test_a_stale_document_leads_to_the_wrong_answer(self):
        [cause] = h.analyze(support([OLD, NEW], OLD["content"]), checks=[THIRTY]).causes
        assert (cause.rule_id, cause.likely) == ("stale_retrieval_documents", True)
        assert cause.chain[1:] == ["answer", "contains_answer failed"]

    def test_a_stale_document_that_was_not_used_is_no_likely_cause(self):
        assert ranked(support([OLD, NEW], NEW["content"])) == [("stale_retrieval_documents", False)]

    def test_what_follows_from_a_fault_ranks_below_it(self):
        assert ranked(support([], "Refunds take 45 days."), checks=[THIRTY]) == [
            ("empty_retrieval", True),
            ("unsupported_claim", False),
        ]
        invents = trace(failed("refund", order_id="W4471"), answer="Sorry.")
        assert [rule for rule, _ in ranked(invents)] == ["invented_argument", "tool_failure"]

    def test_a_recovered_error_ranks_low_and_a_loop_high(self):
        run = trace(failed("login"), "login", *["search"] * 4)
        assert ranked(run) == [("tool_loop", True), ("tool_failure", False)]

    def test_the_failed_check_decides_between_suspects(self):
        run = trace(failed("book"), *["search"] * 4, answer="Sorry.")
        assert ranked(run, checks=[h.UsedTools(["book"])])[0] == ("tool_failure", True)
        assert ranked(run, checks=[h.MaxToolCalls(3)]) == [
            ("tool_loop", True),
            ("tool_failure", False),
        ]

    def test_what_good_runs_have_too_is_less_suspect(self):
        run = trace(failed("cache"), failed("book"), answer="Sorry.")
        good = trace(failed("cache"), "book")
        for known in ({"against": good}, {"history": [good]}):
            assert h.analyze(run, **known).causes[0].finding.node.name == "book"

    def test_a_rule_that_raises_is_reported_and_the_others_run(self, monkeypatch):
        monkeypatch.setitem(analysis._loaded_rules, "tool_loop", None)
        run = trace(failed("book"))
        found = h.analyze(run)
        assert (list(found.errors), found.causes[-1].rule_id) == (
            ["tool_loop"],
            "tool_failure",
        )
        assert h.NoFinding("tool_loop").score(run).status == "error"


def test_changes_are_stated():
    def run(prompt, *steps, model):
        return chat(
            {"role": "system", "content": prompt}, user("Hi"), *steps, says("Ok"), model=model
        )

    good = run("Always look the order up first.", asks("find"), result("find"), model="large")
    changes = h.analyze(
        run("Never look the order up first.", model="small"), against=good
    ).differences
    assert changes == [
        ("model", "large", "small"),
        ("tools", "find", "none"),
        ("prompt", '"Always look the order"', '"Never look the order"'),
        ("path", "call 1 is find({})", "no call 1"),
    ]
    assert h.analyze(good, against=good).differences == []


class TestReplay:
    def test_findings_and_checks_change_in_a_copy(self):
        run = support([OLD, NEW], OLD["content"])
        kept = deepcopy(run)
        done = h.replay(run, {"retrieval.documents": []}, checks=[h.NoFinding("empty_retrieval")])
        assert [finding.rule_id for finding in done.cleared] == ["stale_retrieval_documents"]
        assert "empty_retrieval" in [finding.rule_id for finding in done.appeared]
        assert [(c.before.status, c.after.status) for c in done.checks] == [("pass", "fail")]
        assert run == kept

    def test_a_reply_and_a_result_change_wherever_they_are_repeated(self):
        run = chat(user("Hi"), asks("book"), result("book", "Error: full"), says("Booked."))
        assert h.replay(run, {"call-2.output": "It failed."}).trace.output == "It failed."
        mended = h.replay(run, {"book.output": "AZ1"}, allow_unsafe=True)
        assert (
            mended.trace.tool_calls[0].status,
            "tool_failure" in [f.rule_id for f in mended.cleared],
        ) == ("ok", True)

    @pytest.mark.parametrize(
        ("declared", "safety"),
        [
            ({}, "UNKNOWN"),
            ({"safety": "write"}, "WRITE"),
            ({"annotations": {"readOnlyHint": False}}, "DESTRUCTIVE"),
            ({"mcp.tool.destructiveHint": False}, "WRITE"),
            ({"safety": "READ_ONLY"}, None),
            ({"annotations": '{"readOnlyHint": true}'}, None),
        ],
    )
    def test_only_a_read_only_span_is_overridden_unasked(self, declared, safety):
        run = support([NEW], "Ok.", **declared)
        if safety:
            with pytest.raises(h.HeelerError, match=f"is {safety}.*--allow-unsafe"):
                h.replay(run, {"note.error": "down"})
        done = h.replay(run, {"note.error": "down"}, allow_unsafe=bool(safety))
        assert done.trace.tool_calls[0].status == "error"


@pytest.fixture
def runs(write):
    good, bad = support([NEW], NEW["content"], "large"), support([OLD, NEW], OLD["content"])
    twice = chat(user("Hi"), asks("a"), result("a"), says("Ok"))
    good.id, bad.id, twice.id = "good", "bad", "two-calls"
    write(
        "suite.yaml",
        "id: c\ninput: How long do refunds take\n"
        "asserts: [{kind: contains_answer, required: [30 days]}]",
    )
    return write("runs.jsonl", b"".join(map(to_line, (bad, good, twice))))


def test_analyze_finds_a_passing_run_of_the_same_case(cli, runs):
    shown = cli("analyze", "runs.jsonl#bad", "--suite", "suite.yaml").stdout
    assert "1. stale_retrieval_documents at document policy-2024  likely cause" in shown
    assert "model     large  →  small" in shown
    [cause] = json.loads(cli("analyze", "runs.jsonl#bad", "--json").stdout)["causes"]
    assert cause["evidence"][cause["inferred"]["evidence"][1]]["where"] == "answer"
    assert cli("analyze", "runs.jsonl#bad", "--graph", "mermaid").stdout.startswith("flowchart")


def test_replay_shows_what_changed_and_leaves_the_file(cli, runs):
    before = Path(runs).read_bytes()
    done = cli("replay", "runs.jsonl#bad", "--set", "retrieval.documents=[]", "-o", "copy.jsonl")
    assert "cleared  stale_retrieval_documents" in done.stdout
    assert (Path(runs).read_bytes(), next(h.load("copy.jsonl")).documents) == (before, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("analyze runs.jsonl", "the ids are bad, good, two-calls"),
        ("analyze runs.jsonl#ugly", "the ids are bad, good, two-calls"),
        ("analyze runs.jsonl#two --suite suite.yaml", "its cases are c"),
        ("replay runs.jsonl#bad --set search.documents=[]", "support, bot, retrieval"),
        ("replay runs.jsonl#bad --set retrieval.docs=[]", "finish_reason, documents"),
        ("replay runs.jsonl#bad --set retrieval.documents=[", "not valid JSON"),
        ("replay runs.jsonl#two --set llm.output=x", "call-1 (llm chat), call-2 (llm chat)"),
        ("replay runs.jsonl#bad --set llm.output=x -o runs.jsonl", "also an input"),
    ],
)
def test_a_mistake_lists_the_candidates(cli, runs, arguments, message):
    done = cli(*arguments.split())
    assert done.exit_code == 2
    assert message in done.stderr
