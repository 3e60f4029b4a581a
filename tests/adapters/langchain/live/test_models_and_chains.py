import json
from typing import TypedDict

import pytest
from langchain.agents import create_agent, middleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListLLM
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

import heeler
from heeler.testing import Call, Reply

from .driving import ASK, OLDEST, calls, get_time, thread

pytestmark = pytest.mark.usefixtures("either_way")
CHOSEN = Call("Choice", {"flight": "FR1"})


class Choice(BaseModel):
    flight: str


def captured(function, *arguments):
    with heeler.capture() as capture:
        function(*arguments)
    return capture.trace


def test_a_stream_without_usage_says_how_to_get_it(model):
    agent = create_agent(model(Reply("Hello.")))
    trace = captured(list, agent.stream(ASK, stream_mode="messages"))
    assert (trace.output, trace.total_tokens) == ("Hello.", None)
    assert "stream_usage=True" in trace.gaps["usage"]


def test_an_abandoned_stream_is_incomplete(model):
    with heeler.capture() as capture:
        chunks = model(Reply("Hello.")).stream("Hi.")
        next(chunks)
        chunks.close()
    assert (capture.trace.status, capture.trace.output) == ("incomplete", None)


def test_a_stream_that_is_read_after_the_capture_leaves_a_gap(model):
    with heeler.capture() as capture:
        chunks = create_agent(model(Reply("Hello."))).stream(ASK)
    assert list(chunks)
    assert "steps" in capture.trace.gaps


def test_a_cache_hit_is_not_billed_again(model):
    llm = model(Reply("Hello."), cache=InMemoryCache())
    first = captured(llm.invoke, "Hi.")
    second = captured(llm.invoke, "Hi.")
    assert (first.total_tokens, second.total_tokens, second.output) == (110, None, "Hello.")
    assert "cache" in second.gaps["usage"]


def test_a_retried_model_call(model):
    llm = model(Reply("Hello.", error=500, failures=1)).with_retry(wait_exponential_jitter=False)
    trace = captured(llm.invoke, "Hi.")
    assert (trace.status, trace.input, trace.output) == ("ok", "Hi.", "Hello.")
    assert (trace.num_retries, trace.total_tokens) == (1, 110)


@pytest.mark.skipif(OLDEST, reason="1.0.0 has no ModelRetryMiddleware")
def test_retries_that_run_out_are_no_answer(model):
    retry = middleware.ModelRetryMiddleware(max_retries=1, initial_delay=0)
    trace = captured(create_agent(model(Reply(error=500)), middleware=[retry]).invoke, ASK)
    assert (trace.status, trace.output, trace.num_retries) == ("error", None, 1)


def test_structured_output_by_tool_is_the_answer_and_no_call(model):
    llm = model(*(Reply(calls=[call]) for call in (Call("get_time"), Call("Choice"), CHOSEN)))
    agent = create_agent(llm, [get_time], response_format=ToolStrategy(Choice))
    trace = captured(agent.invoke, ASK)
    assert (trace.status, calls(trace)) == ("ok", [("get_time", "ok")])
    assert json.loads(trace.output) == CHOSEN.arguments
    assert "steps" not in trace.gaps


@pytest.mark.parametrize("include_raw", [False, True])
def test_with_structured_output(model, include_raw):
    llm = model(Reply(calls=[CHOSEN]))
    chain = llm.with_structured_output(Choice, method="function_calling", include_raw=include_raw)
    trace = captured(chain.invoke, "Choose.")
    assert (trace.status, trace.input, calls(trace)) == ("ok", "Choose.", [])
    assert json.loads(trace.output) == CHOSEN.arguments


@pytest.mark.parametrize("streamed", [False, True])
def test_a_chain_has_the_question_and_not_its_template(model, streamed):
    prompt = ChatPromptTemplate([("user", "Answer briefly: {question}")])
    chain = prompt | model(Reply("Noon.")) | StrOutputParser()
    given = {"question": "Time?"}
    trace = captured(list, chain.stream(given)) if streamed else captured(chain.invoke, given)
    assert (trace.input, trace.output) == ("Time?", "Noon.")


def test_a_graph_with_its_own_state(model):
    class State(TypedDict):
        question: str
        answer: str
        grade: str

    graph = StateGraph(State)
    graph.add_node("write", lambda s: {"answer": model(Reply("Noon.")).invoke("Time?").text})
    graph.add_node("judge", lambda s: {"grade": model(Reply("good")).invoke("Grade.").text})
    graph.add_edge(START, "write").add_edge("write", "judge")
    trace = captured(graph.compile().invoke, {"question": "What time is it?"})
    assert (trace.input, trace.output, trace.total_tokens) == ("What time is it?", "Noon.", 220)


def test_earlier_turns_are_history(model):
    llm = model(Reply(calls=[Call("get_time")]), Reply("Noon."), Reply("Bye."))
    agent = create_agent(llm, [get_time], checkpointer=InMemorySaver())
    config = thread()
    agent.invoke(ASK, config)
    trace = captured(agent.invoke, {"messages": "Thanks."}, config)
    assert (trace.input, trace.output, trace.tool_calls) == ("Thanks.", "Bye.", [])
    assert [call.name for call in trace.history] == ["get_time"]
    assert trace.session_id == config["configurable"]["thread_id"]


def test_reasoning_is_not_part_of_the_answer(model):
    item = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm."}]}
    trace = captured(model(Reply("Noon.", items=[item]), use_responses_api=True).invoke, "Time?")
    assert (trace.output, trace.messages[-1].thinking) == ("Noon.", "Hm.")
    assert [span.response_id for span in trace.spans if span.kind == "llm"] == ["resp_1"]


def test_a_batch_counts_each_call(model):
    assert captured(model(Reply("Hello.")).batch, ["One.", "Two."]).total_tokens == 220


def test_a_text_completion_model():
    trace = captured(FakeListLLM(responses=["Noon."]).invoke, "Time?")
    assert (trace.input, trace.output, trace.total_tokens) == ("Time?", "Noon.", None)
