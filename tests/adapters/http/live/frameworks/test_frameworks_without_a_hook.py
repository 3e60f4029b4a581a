"""A framework with no hook is stopped before its tool runs, and replays once the tool is marked."""

import gc

import pytest
import smolagents
import strands

import heeler
from heeler.testing import Call, Reply
from helpers.tool_runners import ran, record_and_replay

BOOK = Reply(calls=[Call("book", {"seat": 2})])


def book(seat: int) -> str:
    """Book a seat.

    Args:
        seat: Its number.
    """
    ran.append(seat)
    return f"Booked {seat}"


def with_strands(server, tool):
    url = server.script(BOOK, Reply("Done."))
    model = strands.models.BedrockModel(model_id="us.amazon.nova-lite-v1:0", endpoint_url=url)
    return lambda: strands.Agent(model, tools=[strands.tool(tool)], callback_handler=None)("Go.")


def with_smolagents(server, tool):
    url = server.script(BOOK, Reply(calls=[Call("final_answer", {"answer": "Done."})]))
    model = smolagents.OpenAIModel("gpt-4o-mini", api_base=url, api_key="unused")
    agent = smolagents.ToolCallingAgent([smolagents.tool(tool)], model, verbosity_level=-1)
    return lambda: agent.run("Go.")


def with_smolagents_code(server, tool):
    url = server.script(Reply("<code>final_answer(book(seat=2))</code>"))
    model = smolagents.OpenAIModel("gpt-4o-mini", api_base=url, api_key="unused")
    agent = smolagents.CodeAgent([smolagents.tool(tool)], model, verbosity_level=-1)
    return lambda: agent.run("Go.")


every_framework = pytest.mark.parametrize(
    "build", [with_strands, with_smolagents, with_smolagents_code]
)


@every_framework
def test_a_tool_that_is_not_marked_is_stopped(server, tmp_path, build):
    gc.collect()  # or another test's marked function would count
    app = build(server, book)
    path = tmp_path / "cassette.json"
    ran.clear()
    with heeler.cassette(path, "record"):
        app()
    with pytest.raises(heeler.HeelerError, match=r'@heeler\.span\("book"'), heeler.cassette(path):
        app()
    assert ran == [2]


@every_framework
def test_a_marked_tool_replays(server, tmp_path, build):
    app = build(server, heeler.span("book", kind="tool")(book))
    trace = record_and_replay(server, tmp_path / "cassette.json", app)
    assert (trace.tool_calls[0].name, trace.tool_calls[0].output) == ("book", "Booked 2")
