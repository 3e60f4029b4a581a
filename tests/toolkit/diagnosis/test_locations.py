"""Evidence leads to its node by where it stands, whatever it is called."""

import heeler as h
from heeler_toolkit._diagnosis.findings import node_cited
from helpers.traces import asks, call, chat, failed, result, says, trace, user


def findings(run, rule):
    analysis = h.analyze(run)
    return analysis.graph, [finding for finding in analysis.findings if finding.rule_id == rule]


def test_calls_that_look_alike_are_told_apart():
    graph, [storm] = findings(trace(*(failed("book") for _ in range(3))), "retry_storm")
    assert [item.location for item in storm.evidence] == [h.Location("call", n) for n in range(3)]
    assert [node_cited(graph, storm, item) for item in storm.evidence] == graph.calls


def test_documents_of_one_retrieval_are_told_apart():
    versions = [
        h.Document(f"It takes {days} days.", f"terms-{year}", span_id="r")
        for year, days in ((2024, 90), (2026, 30))
    ]
    graph, [stale] = findings(trace(documents=versions), "stale_retrieval_documents")
    assert [node_cited(graph, stale, item) for item in stale.evidence] == graph.nodes("document")


def test_replies_that_read_alike_are_told_apart():
    def turn(tool):
        return user("Go on."), asks(tool), result(tool, "Error: down"), says("It is booked.")

    graph, found = findings(chat(*turn("book_taxi"), *turn("book_room")), "ignored_tool_error")
    places = [finding.evidence[1].location for finding in found]
    assert places == [h.Location("message", 3), h.Location("answer")]
    assert [graph.node_at(place) for place in places] == [graph.nodes("llm")[1], graph.answer]


def test_a_location_that_is_no_step_has_no_node():
    graph = h.ExecutionGraph(chat(user("Hi"), says("Hello.")))
    places = h.Location("message", 0), h.Location("message", 9), h.Location("call", 0), None
    assert [graph.node_at(place) for place in places] == [None] * 4


def test_a_rule_may_cite_a_node_in_place_of_evidence():
    [node] = h.ExecutionGraph(trace(call("book", to="Rome"))).calls
    said = dict.fromkeys(("observed", "anomalous", "inferred", "advice"), "So.")
    [cited] = h.Finding(node, [node], **said, strength=1).evidence
    assert cited == h.Evidence("tool book", 'book({"to":"Rome"})', None, h.Location("call", 0))


def test_a_finding_names_the_model_call_that_asked_for_a_tool():
    run = chat(user("Book it."), asks("book"), result("book", "Error: down"), says("Sorry."))
    _, [failure] = findings(run, "tool_failure")
    assert failure.evidence[0].where == "tool book (model call 1)"
