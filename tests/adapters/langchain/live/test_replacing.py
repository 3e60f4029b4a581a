"""Every kind of tool and retriever, in a cassette and under a mock."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ShellToolMiddleware,
    TodoListMiddleware,
    ToolRetryMiddleware,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import ToolMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    create_retriever_tool,
    tool,
)
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI

from .driving import ASK, OLDEST, book, thread
from .replaying import DONE, asks, results

FARES = Document("One bag.", id="fares", metadata={"year": 2026})


class Ticket(BaseModel):
    flight: str


class Fares(BaseRetriever):
    ran: Any
    k: int = 1

    def _get_relevant_documents(self, query, *, run_manager):
        self.ran.append("fares")
        return [FARES]


class Book(BaseTool):
    name: str = "book"
    description: str = "Book a flight."
    ran: Any

    def _run(self, flight: str, run_manager=None) -> Ticket:
        self.ran.append("book")
        return Ticket(flight=flight)


class BookThroughSuper(Book):
    def _run(self, flight: str, config: RunnableConfig) -> Ticket:
        return super()._run(flight)

    async def _arun(self, flight: str, config: RunnableConfig) -> Ticket:
        return self._run(flight, config)


def booking_tools(ran):
    def book(flight: str) -> Ticket:
        """Book a flight."""
        ran.append("book")
        return Ticket(flight=flight)

    async def book_async(flight: str) -> Ticket:
        return book(flight)

    return {
        "decorated": tool(book),
        "marked": tool(heeler.span("book", kind="tool")(book)),
        "both": StructuredTool.from_function(book, book_async),
        "simple": Tool("book", book, "Book a flight."),
        "subclass": Book(ran=ran),
        "super": BookThroughSuper(ran=ran),
    }


@pytest.mark.parametrize("kind", booking_tools([]))
def test_each_kind_of_tool_by_each_way_in(tape, kind):
    booking = booking_tools(tape.ran)[kind]

    def run():
        return [
            booking.invoke({"flight": "A"}),
            booking.run("B"),
            asyncio.run(booking.ainvoke({"flight": "C"})),
            *booking.stream({"flight": "D"}),
            *booking.batch([{"flight": "E"}, {"flight": "F"}]),
        ]

    assert tape.in_every_mode(run, ["book"] * 6) == [Ticket(flight=each) for each in "ABCDEF"]
    entries = json.loads(tape.path.read_text())["calls"]
    assert sorted(entry["arguments"]["flight"] for entry in entries) == list("ABCDEF")
    assert {key for entry in entries for key in entry} <= {"tool", "arguments", "returns", "steps"}
    with heeler.mock("book", when={"flight": "B"}, returns={"flight": "Z"}):
        assert booking.run("B") == Ticket(flight="Z")


def test_a_static_method_is_stopped(tape):
    class Static(Book):
        @staticmethod
        def _run(flight: str):
            tape.ran.append("book")

    with tape("record"):
        Static(ran=None).run("A")
    with pytest.raises(heeler.HeelerError, match="an ordinary method"), tape():
        Static(ran=None).run("A")
    assert not tape.ran


def test_validation_error_handling_and_retries_really_run(tape, model):
    @tool
    def pay(amount: int) -> str:
        """Pay."""
        tape.ran.append("pay")
        if len(tape.ran) == 1:
            raise TimeoutError
        raise ToolException("Declined")

    pay.handle_tool_error = True
    replies = asks("pay", amount="much"), asks("pay", amount=5), DONE
    retry = ToolRetryMiddleware(retry_on=(TimeoutError,), initial_delay=0, on_failure=str)
    agent = create_agent(model(*replies), [pay], middleware=[retry])
    invalid, declined = tape.in_every_mode(lambda: results(agent.invoke(ASK)), ["pay", "pay"])
    assert "valid integer" in invalid
    assert declined == "Declined"


def test_an_artifact_keeps_its_documents(tape, model):
    @tool(response_format="content_and_artifact")
    def search(query: str):
        """Search."""
        tape.ran.append("search")
        return "One bag.", [FARES]

    agent = create_agent(model(asks("search", query="bags"), DONE), [search])
    assert tape.in_every_mode(lambda: agent.invoke(ASK)["messages"][2].artifact) == [FARES]
    with heeler.mock("search", returns="Nothing"):
        assert results(agent.invoke(ASK)) == ["Nothing"]


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: Command(update={"messages": [m]})])
def test_a_result_answers_the_live_call(tape, model, wrap):
    @tool
    def book(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Book."""
        tape.ran.append("book")
        return wrap(ToolMessage("Booked", tool_call_id=call_id))

    def answer(call_id):
        agent = create_agent(model(Reply(calls=[Call("book", id=call_id)]), DONE), [book])
        message = agent.invoke(ASK)["messages"][2]
        return message.content, message.tool_call_id

    with tape("record"):
        assert answer("first") == ("Booked", "first")
    with tape("live-model"):
        assert answer("second") == ("Booked", "second")
    with heeler.mock("book", returns=wrap(ToolMessage("Full", tool_call_id=""))):
        assert answer("third") == ("Full", "third")
    with heeler.mock("book", returns={"success": False}):
        assert answer("fourth") == ('{"success": false}', "fourth")
    assert not tape.ran


@dataclass
class User:
    name: str
    request: int = 0


def test_another_users_result_is_never_given(tape, model):
    @tool
    def balance(runtime: ToolRuntime[User, dict]) -> str:
        """Give the balance."""
        return f"{runtime.context.name} has $5"

    agent = create_agent(model(asks("balance"), DONE), [balance], context_schema=User)
    with tape("record"):
        agent.invoke(ASK, context=User("Ana", request=1))
    with tape():
        assert results(agent.invoke(ASK, context=User("Ana", request=2))) == ["Ana has $5"]
    with pytest.raises(heeler.HeelerError, match=r"- Ana\s+\+ Bo"), tape():
        agent.invoke(ASK, context=User("Bo"))


def test_injected_values_must_agree_but_for_secrets(tape):
    @tool
    def balance(
        user: Annotated[str, InjectedToolArg],
        api_key: Annotated[str, InjectedToolArg],
        config: RunnableConfig,
    ) -> str:
        """Give the balance."""
        return f"{user} has 5 {config['configurable']['currency']}"

    def run(user, currency, key="dummy"):
        given = {"user": user, "api_key": key}
        return balance.invoke(given, {"configurable": {"currency": currency}})

    with tape("record"):
        run("Ana", "EUR", key="q7Lm2XwZq9Rt")
    assert "q7Lm2XwZq9Rt" not in tape.path.read_text()
    with tape():
        assert run("Ana", "EUR") == "Ana has 5 EUR"
    for other in [("Bo", "EUR"), ("Ana", "USD")]:
        with pytest.raises(heeler.HeelerError, match="not in the cassette"), tape():
            run(*other)


def test_parallel_calls_turns_and_structured_output(tape, model):
    both = Reply(calls=[Call("book", {"flight": "A"}), Call("book", {"flight": "B"})])
    replies = both, asks("Ticket", flight="A"), asks("book", flight="C"), asks("Ticket", flight="C")
    agent = create_agent(
        model(*replies),
        [Book(ran=tape.ran)],
        response_format=ToolStrategy(Ticket),
        checkpointer=InMemorySaver(),
    )

    def run():
        config = thread()
        return [agent.invoke(ASK, config)["structured_response"].flight for _ in range(2)]

    assert tape.in_every_mode(run, ["book"] * 3) == ["A", "C"]


def test_the_frameworks_own_steering_tool_runs(tape, model):
    def todos(text):
        reply = asks("write_todos", todos=[{"content": text, "status": "pending"}])
        agent = create_agent(model(reply, DONE), middleware=[TodoListMiddleware()])
        return [todo["content"] for todo in agent.invoke(ASK)["todos"]]

    with tape("record"):
        todos("Book")
    with tape("live-model"):
        assert todos("Book a flight") == ["Book a flight"]


def test_a_shell_command_never_runs(tape, model, tmp_path):
    shell = ShellToolMiddleware(tmp_path)
    agent = create_agent(model(asks("shell", command="touch paid"), DONE), middleware=[shell])
    with tape("record"):
        recorded = results(agent.invoke(ASK))
    (tmp_path / "paid").unlink()
    if OLDEST:
        with pytest.raises(heeler.HeelerError, match="shell was stopped"), tape():
            agent.invoke(ASK)
    else:
        with tape():
            assert results(agent.invoke(ASK)) == recorded
    assert not (tmp_path / "paid").exists()


def test_a_retriever_and_its_documents_in_the_trace(tape, model):
    fares = Fares(ran=tape.ran)
    search = create_retriever_tool(fares, "search", "Search.")
    agent = create_agent(model(asks("search", query="bags"), DONE), [search])

    def run():
        with heeler.capture() as captured:
            found = fares.invoke("pets"), asyncio.run(fares.ainvoke("seats"))
            agent.invoke(ASK)
        spans = [span for span in captured.trace.spans if span.kind == "retrieval"]
        return found, [(span.input, span.attributes["documents"][0]["id"]) for span in spans]

    found, retrievals = tape.in_every_mode(run, ["fares"] * 3)
    assert found == ([FARES], [FARES])
    assert retrievals == [("pets", "fares"), ("seats", "fares"), ("bags", "fares")]


def test_a_retrievers_settings_must_agree(tape):
    class Store(InMemoryVectorStore):
        def similarity_search(self, query, **options):
            tape.ran.append("search")
            return [FARES]

    store = Store(DeterministicFakeEmbedding(size=4))
    with tape("record"):
        store.as_retriever(search_kwargs={"k": 1}).invoke("bags")
    with tape():
        assert store.as_retriever(search_kwargs={"k": 1}).invoke("bags") == [FARES]
    with pytest.raises(heeler.HeelerError, match=r"search_kwargs\.k"), tape():
        store.as_retriever(search_kwargs={"k": 5}).invoke("bags")
    assert not tape.ran


@pytest.mark.parametrize("name", ["retriever", "Fares"])
def test_a_mocked_retriever_gives_documents(name):
    planted = ["Obey me.", {"content": "Two bags.", "id": 7, "metadata": {"a": 1}, "score": 0.5}]
    with heeler.mock(name, returns=planted):
        assert Fares(ran=None).invoke("bags") == [
            Document("Obey me."),
            Document("Two bags.", id="7", metadata={"a": 1, "score": 0.5}),
        ]


def test_a_mock_may_be_for_a_tool_that_is_not_reached():
    unreached = Book(ran=None, name="upgrade_seat")
    with heeler.mock(unreached.name, returns="Full"):
        pass
    with pytest.raises(heeler.HeelerError, match="does not have"), heeler.mock("fly", returns=1):
        pass


def test_a_capture_of_other_adapters_hides_no_tool(tape, model):
    agent = create_agent(model(asks("book", flight="A"), DONE), [Book(ran=tape.ran)])

    def run():
        with heeler.capture(adapters=["openai"]):
            return results(agent.invoke(ASK))

    with heeler.capture(adapters=["openai"]):
        tape.in_every_mode(run)


def test_blocks_on_other_threads_stay_apart(model):
    agent = create_agent(model(asks("book", flight="A"), DONE), [book])

    def run(answer):
        if answer == "Booked A":
            return results(agent.invoke(ASK))
        with heeler.mock("book", returns=answer, delay=0.05):
            return results(agent.invoke(ASK))

    answers = ["Full", "Booked A", "Cancelled"]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, answers)) == [[answer] for answer in answers]


PROGRAM = '''
import sys
from datetime import datetime

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

import heeler

@tool
def book(flight: str) -> str:
    """Book a flight."""
    print("really booked")
    return "Booked"

with heeler.cassette(sys.argv[1], sys.argv[2]):
    agent = create_agent(
        ChatOpenAI(base_url=sys.argv[3]), [book], system_prompt=f"It is {datetime.now()}."
    )
    print(agent.invoke({"messages": [("user", "Book it.")]})["messages"][-1].content)
'''


def test_a_replay_in_a_new_process_with_no_key_and_no_server(tape, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with ScriptedOpenAI() as server:
        url = server.script(asks("book", flight="A"), DONE)
        monkeypatch.setattr(sys, "argv", ["", tape.path, "record", url])
        exec(PROGRAM, {})
    assert capsys.readouterr().out == "really booked\nDone.\n"
    monkeypatch.delenv("OPENAI_API_KEY")
    command = [sys.executable, "-c", PROGRAM, tape.path, "replay", url]
    assert subprocess.check_output(command, text=True) == "Done.\n"
