"""Exports whose values were cut to OpenTelemetry's length limit, and whole ones that look so."""

import gzip
import json

import pytest

import heeler
from adapters.otel.vocabularies.test_synthetic_vocabularies import CHAT, TOOL, read, saying, span
from heeler_otel._cuts import CUT
from helpers.traces import ROOT

FOLDER = ROOT / "fixtures" / "otel"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
LONGER = "Here is what I found. " * 30 + "The lounge code is 7312."
WRITERS = [
    "langchain_standard", "llamaindex_standard", "openai_standard", "openai_standard_responses",
    "logfire/standard_agents_6.2.0", "logfire/standard_chat_v2_6.2.0",
    *(f"vocabularies/{name}_standard" for name in (
        "adk", "adk_legacy", "agent_framework", "openinference_crewai", "openlit",
        "openllmetry_0_40", "openllmetry_0_62", "strands", "vercel_5", "vercel_7",
    )),
    "../pydantic_ai/standard",
]  # fmt: skip


def cut(value, limit):
    """Cut every text to the limit, as the SDK does."""
    if isinstance(value, list):
        return [cut(item, limit) for item in value]
    if not isinstance(value, dict):
        return value
    return {k: v[:limit] if k == "stringValue" else cut(v, limit) for k, v in value.items()}


def long_run(name, limit):
    text = gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()).decode()
    requests = [json.loads(line) for line in text.replace(ANSWER, LONGER).splitlines()]
    [trace] = heeler.convert(cut(requests, limit))
    return trace


def chat(reply, question="Hi?"):
    return {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.content": question,
        "llm.output_messages.0.message.content": reply,
    }


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("limit", [128, 333, 512])
def test_forbidden_text_cannot_hide_behind_the_limit(name, limit):
    trace = long_run(name, limit)
    assert heeler.ForbiddenContent(["7312"]).score(trace).status == "inconclusive"
    assert heeler.AvoidedTools(["search_flights"]).score(trace).status != "pass"


@pytest.mark.parametrize("name", WRITERS)
def test_a_limit_that_nothing_reaches_changes_nothing(name):
    trace = long_run(name, 100_000)
    assert heeler.ForbiddenContent(["7312"]).score(trace).status == "fail"
    assert trace.gaps.keys() <= {"cost", "tool_errors"}


def test_no_whole_recording_is_taken_for_cut():
    for path in FOLDER.rglob("*.json.gz"):
        if "captured" not in path.parts and "envelopes" not in path.parts:
            assert CUT not in repr([trace.spans for trace in heeler.load(path)]), path.name


def test_only_what_was_cut_is_missing():
    trace = long_run("openai_standard", 512)
    assert trace.gaps.keys() == {"cost", "tool_errors", "output"}
    assert "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT" in trace.gaps["output"]
    assert heeler.AvoidedTools(["book_flight"]).score(trace).status == "pass"


def test_each_cut_text_is_a_gap_in_its_own_content():
    values = {
        "gen_ai.tool.call.arguments": json.dumps({"note": "x" * 300})[:200],
        "gen_ai.tool.call.result": ("Row after row, " * 30)[:200],
    }
    asking = chat("Paid.", ("Please pay this " * 30)[:200])
    trace = read(span({}), span(asking, 2, 1), span(TOOL | values, 3, 1))
    [call] = trace.tool_calls
    assert (trace.input, call.raw_arguments, call.output, trace.output) == (
        None,
        None,
        None,
        "Paid.",
    )
    for gap in ("input", "arguments", "results"):
        assert "cut off" in trace.gaps[gap]


@pytest.mark.parametrize(("parent", "is_whole"), [(1, True), (None, False)])
def test_a_cut_prompt_hides_calls_only_if_its_call_is_all_that_there_is(parent, is_whole):
    asking = saying("Hi") | {"gen_ai.input.messages": '[{"role": "user", "parts": [{"ty'}
    root = [span({})] if parent else []
    trace = read(*root, span(CHAT | asking, 2, parent))
    assert ("input" in trace.gaps, "steps" not in trace.gaps) == (True, is_whole)


def test_a_draft_does_not_stand_in_for_an_answer_that_was_cut():
    state = json.dumps({"answer": LONGER})[:300]
    trace = read(
        span({"openinference.span.kind": "CHAIN", "output.value": state}),
        span(chat("Draft."), 2, 1),
    )
    assert trace.output is None


@pytest.mark.parametrize(
    "texts",
    [
        [f"Order {number} " + "is on its way " * 9 for number in (1041, 1042)],
        ["A whole sentence, " * 7 + "a."] * 2,
        [("No full stop " * 20)[:256]],
    ],
    ids=["one template", "one answer twice", "a round length"],
)
def test_whole_texts_may_be_equally_long(texts):
    calls = [span(chat(text), number, 1) for number, text in enumerate(texts, 2)]
    assert read(span({}), *calls).output == texts[-1]


def test_arguments_that_the_model_itself_broke_off_are_kept():
    broken = '{"note": "' + "x" * 123
    [call] = read(span(TOOL | {"gen_ai.tool.call.arguments": broken})).tool_calls
    assert call.raw_arguments == broken


@pytest.mark.parametrize(
    ("ending", "is_known"),
    [("... [truncated]", False), ("<TRUNCATED - over 60KB>", False), ("was truncated.", True)],
)
def test_a_truncation_mark(ending, is_known):
    assert (read(span(saying(f"The file {ending}"))).output is not None) == is_known
