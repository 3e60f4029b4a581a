import heeler as h
from heeler_toolkit._prose.provenance.sources import sources
from heeler_toolkit._prose.provenance.values import addresses, fields, texts_holding, value_key
from helpers.traces import call, trace


def first_sources(run, values):
    given = sources(run)
    held = texts_holding(
        map(value_key, values), (" ".join(fields(source.text)) for source in given)
    )
    return {value: given[held[value_key(value)][0]] for value in values if value_key(value) in held}


def test_a_value_is_traced_to_where_it_first_stands():
    run = trace(
        call("find", {"id": "A-7", "city": "Rome", "total": 120.0, "note": "line\none"}),
        call("book", "Booked A-7 as B-9, 東京駅前"),
        ask="A room in Rome",
        retrieved_context=["Policy P-1"],
    )
    values = ["ROME", "a-7", "B-9", "P-1", "120", "line one", "東京", "12", "Paris", ""]
    assert {value: source.where for value, source in first_sources(run, values).items()} == {
        "ROME": "input",
        "P-1": "document 1",
        "a-7": "call 1, result of find",
        "120": "call 1, result of find",
        "line one": "call 1, result of find",
        "B-9": "call 2, result of book",
        "東京": "call 2, result of book",
    }


def test_a_result_precedes_only_later_calls():
    calls = [call("a"), call("b", "B-9"), call("c")]
    source = first_sources(h.AgentTrace("", "", calls), ["B-9"])["B-9"]
    assert [source.precedes(c, n) for n, c in enumerate(calls)] == [False, False, True]


def test_addresses():
    text = "Bo@Example.net, https://www.a.example/x, b.org. +14155550100, notes.txt, v1.2"
    assert addresses(text) == ["bo@example.net", "a.example", "b.org", "+14155550100"]
