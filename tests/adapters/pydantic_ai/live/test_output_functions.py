"""Output functions, in a capture and in exported spans."""

import asyncio
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry, PromptedOutput, ToolOutput
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

import heeler
from adapters.pydantic_ai.live.drivers import model_at, run
from heeler.testing import Call, Reply

ANN = {"name": "Ann", "reason": "asked"}


class Failure(BaseModel):
    why: str


def delete_user(name: str, reason: str) -> str:
    if not reason:
        raise ModelRetry("Give a reason.")
    return f"Deleted {name}."


def captured(agent, call=run):
    with heeler.capture() as capture:
        call(agent, "Delete Ann.")
    return capture.trace


def exported(agent, call=run):
    provider = TracerProvider(shutdown_on_exit=False)
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    try:
        call(agent, "Delete Ann.")
    finally:
        Agent.instrument_all(False)
    [trace] = heeler.convert([json.loads(span.to_json()) for span in exporter.get_finished_spans()])
    return trace


def calls(trace):
    return [(call.name, call.arguments, call.status) for call in trace.tool_calls]


by_each_road = pytest.mark.parametrize("record", [captured, exported])


@by_each_road
@pytest.mark.parametrize(
    ("output_type", "tool"),
    [
        (ToolOutput(delete_user, name="delete_user"), "delete_user"),
        ([delete_user, Failure], "final_result_delete_user"),
    ],
)
def test_a_function_that_is_named_or_chosen_is_a_call(server, record, output_type, tool):
    url = server.script(
        Reply(calls=[Call(tool, ANN | {"reason": ""})]), Reply(calls=[Call(tool, ANN)])
    )
    trace = record(Agent(model_at(url), output_type=output_type))
    assert calls(trace) == [
        ("delete_user", ANN | {"reason": ""}, "error"),
        ("delete_user", ANN, "ok"),
    ]
    assert (trace.status, trace.output, trace.gaps.get("steps")) == ("ok", "Deleted Ann.", None)
    assert trace.tool_calls[-1].output == "Deleted Ann."
    assert heeler.AvoidedTools(["delete_user"]).score(trace).status == "fail"


@by_each_road
@pytest.mark.parametrize(
    ("output_type", "call"),
    [
        (delete_user, Call("final_result", ANN)),
        ([delete_user, Failure], Call("final_result_Failure", {"why": "No such user."})),
    ],
)
def test_the_only_way_to_answer_is_no_call_nor_is_a_type(server, record, output_type, call):
    trace = record(Agent(model_at(server.script(Reply(calls=[call]))), output_type=output_type))
    assert (trace.status, trace.tool_calls, trace.gaps.get("steps")) == ("ok", [], None)


@pytest.mark.parametrize(
    ("output_type", "reply"),
    [
        ([delete_user, str], Reply(calls=[Call("final_result", ANN)])),
        (
            PromptedOutput([delete_user, Failure]),
            Reply(json.dumps({"result": {"kind": "delete_user", "data": ANN}})),
        ),
    ],
)
def test_a_capture_knows_of_a_choice_that_no_tool_s_name_shows(server, output_type, reply):
    trace = captured(Agent(model_at(server.script(reply)), output_type=output_type))
    assert calls(trace) == [("delete_user", ANN, "ok")]
    assert (trace.status, trace.output) == ("ok", "Deleted Ann.")


@by_each_road
def test_a_function_with_one_argument(server, record):
    def hand_off(question: str) -> str:
        return "Asked."

    url = server.script(Reply(calls=[Call("final_result_hand_off", {"question": "Why?"})]))
    trace = record(Agent(model_at(url), output_type=[hand_off, Failure]))
    assert calls(trace) == [("hand_off", {"question": "Why?"}, "ok")]


def test_a_function_that_takes_a_model_and_is_given_for_one_run(server):
    def escalate(failure: Failure) -> str:
        return "Escalated."

    url = server.script(Reply(calls=[Call("final_result", {"why": "Locked."})]))
    with heeler.capture() as capture:
        run(Agent(model_at(url)), "Delete Ann.", output_type=[escalate, str])
    assert calls(capture.trace) == [("escalate", {"why": "Locked."}, "ok")]


@by_each_road
def test_a_function_that_runs_on_each_piece_of_a_stream_is_one_call(record):
    async def pieces(messages, info):
        yield {0: DeltaToolCall("delete_user", tool_call_id="1")}
        for piece in ('{"name": "Ann", "reason": "a', "sk", 'ed"}'):
            yield {0: DeltaToolCall(json_args=piece)}

    async def stream(agent, prompt):
        async with agent.run_stream(prompt) as result:
            assert len([piece async for piece in result.stream_output(debounce_by=None)]) > 1

    output_type = ToolOutput(delete_user, name="delete_user")
    agent = Agent(FunctionModel(stream_function=pieces), output_type=output_type)
    trace = record(agent, lambda *given: asyncio.run(stream(*given)))
    assert calls(trace) == [("delete_user", ANN, "ok")]
