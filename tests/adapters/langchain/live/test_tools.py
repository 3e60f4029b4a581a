from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.tools import InjectedState, ToolRuntime
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

import heeler
from heeler.testing import Call, Reply

from .driving import ASK, book, calls, get_time

pytestmark = pytest.mark.usefixtures("either_way")
FARES = Document("One bag.", id="fares", metadata={"year": 2026, "score": 0.5})


class Fares(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [FARES]


@pytest.fixture
def run(model):
    def capture_one_call(call, function, **options):
        agent = create_agent(model(Reply(calls=[call]), Reply("Done.")), [function], **options)
        with heeler.capture() as captured:
            agent.invoke(ASK)
        return captured.trace

    return capture_one_call


def test_an_agent_that_raises(model):
    def explode() -> str:
        """Fail."""
        raise RuntimeError("boom")

    agent = create_agent(model(Reply(calls=[Call("explode")])), [explode])
    with pytest.raises(RuntimeError, match="boom"), heeler.capture() as captured:
        agent.invoke(ASK)
    assert (captured.trace.status, calls(captured.trace)) == ("error", [("explode", "error")])
    assert "RuntimeError: boom" in captured.trace.error


def test_an_error_that_the_tool_handles_is_still_one(run):
    @tool
    def search() -> str:
        """Fail."""
        raise ToolException("no seats")

    search.handle_tool_error = True
    trace = run(Call("search"), search)
    assert [(c.status, c.error) for c in trace.tool_calls] == [("error", "no seats")]
    assert trace.status == "ok"


def test_invalid_arguments_fail_the_call(run):
    [call] = run(Call("book", {"plane": 1}), book).tool_calls
    assert (call.status, call.arguments) == ("error", {"plane": 1})


def test_unparseable_arguments_are_kept_as_they_came(run):
    [call] = run(Call("book", "{flight"), book).tool_calls
    assert (call.arguments, call.raw_arguments) == (None, "{flight")
    assert call.status in ("requested", "error")


def test_each_attempt_of_a_retried_tool_is_a_call(run):
    outcomes = iter([0, 1])

    def flaky() -> str:
        """Fail at first."""
        return str(1 / next(outcomes))

    trace = run(Call("flaky"), flaky, middleware=[ToolRetryMiddleware(initial_delay=0)])
    assert (calls(trace), trace.num_retries) == ([("flaky", "error"), ("flaky", "ok")], 1)


def test_injected_values_are_not_arguments(run):
    def book(flight: str, runtime: ToolRuntime, state: Annotated[dict, InjectedState]) -> str:
        """Book a flight."""
        return "Booked"

    [call] = run(Call("book", {"flight": "FR1"}), book).tool_calls
    assert (call.arguments, call.status) == ({"flight": "FR1"}, "ok")


def test_a_tool_that_ends_the_run(run):
    trace = run(Call("get_time"), tool(get_time, return_direct=True))
    assert [(c.name, c.output) for c in trace.tool_calls] == [("get_time", "noon")]


def test_a_tool_called_by_hand():
    with heeler.capture() as captured:
        tool(book).invoke({"flight": "FR1"}, {"run_name": "a label"})
    [call] = captured.trace.tool_calls
    assert (call.name, call.arguments, call.output) == ("book", {"flight": "FR1"}, "Booked FR1")


def test_a_result_written_by_hand_is_not_taken_for_a_success(model):
    llm = model(Reply(calls=[Call("book", id="1")]), Reply("Sorry."))
    with heeler.capture() as captured:
        reply = llm.invoke("Book it.")
        llm.invoke(["Book it.", reply, ToolMessage("Error: no seats", tool_call_id="1")])
    assert calls(captured.trace) == [("book", "error")]
    assert "tool_errors" in captured.trace.gaps


@pytest.mark.parametrize(("retriever", "artifact"), [(True, False), (False, True), (True, True)])
def test_documents_are_recorded_once(run, retriever, artifact):
    @tool(response_format="content_and_artifact")
    def look_up(query: str):
        """Search the fares."""
        found = Fares().invoke(query) if retriever else [FARES]
        return "One bag.", found if artifact else None

    trace = run(Call("look_up", {"query": "bags"}), look_up)
    found = [(d.id, d.content, d.metadata, d.score) for d in trace.documents]
    assert found == [("fares", "One bag.", FARES.metadata, 0.5)]


def test_a_handoff_is_no_error(model):
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over to the booker."""
        result = ToolMessage("Transferred", tool_call_id=runtime.tool_call_id)
        update = {"messages": [*runtime.state["messages"], result]}
        return Command(goto="booker", graph=Command.PARENT, update=update)

    handing = Reply(calls=[Call("transfer")])
    booking = model(handing, Reply(calls=[Call("book", {"flight": "FR1"})]), Reply("Booked."))
    graph = StateGraph(MessagesState)
    graph.add_node("desk", create_agent(model(handing), [transfer], name="desk"))
    graph.add_node("booker", create_agent(booking, [book], name="booker"))
    with heeler.capture() as captured:
        graph.add_edge(START, "desk").compile(name="team").invoke(ASK)
    trace = captured.trace
    assert (trace.status, trace.output, trace.input_tokens) == ("ok", "Booked.", 300)
    assert [c.output for c in trace.tool_calls] == ["Transferred", "Booked FR1"]
    assert {span.status for span in trace.spans} == {"ok"}
    assert [s.name for s in trace.spans if s.kind == "agent"] == ["team", "desk", "booker"]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("output_version", ["v0", "responses/v1", "v1"])
def test_tools_that_the_provider_runs(model, streaming, output_version):
    items = [
        {"type": "mcp_list_tools", "id": "mcpl_1", "server_label": "crm", "tools": []},
        {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "fares"}},
        {"type": "mcp_call", "id": "mcp_1", "server_label": "crm", "name": "find"}
        | {"arguments": '{"who": "Ann"}', "output": "found"},
    ]
    if output_version == "v0":  # it replays the listing so that the server counts two replies
        del items[0]
    llm = model(
        Reply(items=items, calls=[Call("get_time")]),
        Reply("Done."),
        use_responses_api=True,
        streaming=streaming,
        output_version=output_version,
    )
    with heeler.capture() as captured:
        create_agent(llm, [get_time]).invoke(ASK)
    trace = captured.trace
    assert sorted(calls(trace)) == [("find", "ok"), ("get_time", "ok"), ("web_search", "ok")]
    [found] = [call for call in trace.tool_calls if call.name == "find"]
    assert (found.arguments, found.output) == ({"who": "Ann"}, "found")
    assert (trace.output, trace.history, trace.input_tokens) == ("Done.", [], 200)


def test_a_provider_that_asks_for_approval_pauses_the_run(model):
    item = {"type": "mcp_approval_request", "id": "mcpr_1", "server_label": "crm"}
    item |= {"name": "delete", "arguments": "{}"}
    with heeler.capture() as captured:
        model(Reply(items=[item]), use_responses_api=True).invoke("Delete it.")
    assert (captured.trace.status, calls(captured.trace)) == ("paused", [("delete", "pending")])
