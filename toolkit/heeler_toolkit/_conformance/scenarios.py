"""Runs that every framework can make, and the one trace that each must give.

A `Scenario` has the model's scripted replies and what must be found in the trace. `task_for` turns
it into a `Task`, which a driver runs on its own framework.
"""

import asyncio
import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from heeler._capture.manual import span
from heeler._schema.trace import CallStatus, RunStatus
from heeler_toolkit._conformance.server import ScriptedOpenAI
from heeler_toolkit._conformance.wire import Call, Reply, Tokens

SYSTEM = "You are a travel assistant."
PROMPT = "Find flights from LHR to Lisbon and Porto for today."
ANSWER = "TP1357 flies to Lisbon for 142 EUR, and FR8342 to Porto for 89 EUR."
SPECIALIST_ANSWER = "It is 09:26."
POLICY = {"id": "fares-2026", "content": "Fares include one bag.", "metadata": {"year": 2026}}

_LISBON = {"origin": "LHR", "destination": "LIS"}
_PORTO = {"origin": "LHR", "destination": "OPO"}
_CHOICE = json.dumps({"flight": "FR8342", "eur": 89})
_BOOK = Call("book", {"flight": "FR8342"})


@dataclass
class Choice:
    """The structured answer that one scenario asks for."""

    flight: str
    eur: int


@dataclass(kw_only=True)
class Task:
    """What a driver must have its framework do: run one agent, and return its answer.

    The model is at ``base_url``, in any protocol of ``ScriptedOpenAI``, with the client's retries
    off. A tool that raises, or is unknown, is reported to the model. A tool is async only if the
    driver is.
    """

    base_url: str
    prompt: str
    tools: list[Callable[..., Any]]
    system: str = SYSTEM
    model: str = "gpt-4o-mini"
    output_type: type | None = None
    """A dataclass to ask for, as the provider's own structured output."""
    approvals: dict[str, bool | None] = field(default_factory=dict)
    """Tools that must pause for a person, and the decision to resume with. None is no decision."""


@dataclass(frozen=True)
class Expected:
    """A tool call that the trace must have."""

    name: str
    arguments: dict[str, Any]
    status: CallStatus
    iteration: int
    approved: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """What the model replies, and the calls, answer and status that the trace must then have."""

    name: str
    replies: Sequence[Reply]
    calls: Sequence[Expected] = ()
    answer: str | None = ANSWER
    status: RunStatus = "ok"
    retries: int = 0
    specialist_replies: Sequence[Reply] = ()
    output_type: type | None = None
    approvals: dict[str, bool | None] = field(default_factory=dict)

    def __repr__(self) -> str:
        return self.name


def _approval(name: str, decision: bool | None, status: CallStatus) -> Scenario:
    resumed = decision is not None
    return Scenario(
        name=name,
        replies=[Reply(calls=[_BOOK]), Reply(ANSWER)] if resumed else [Reply(calls=[_BOOK])],
        calls=[Expected("book", {"flight": "FR8342"}, status, 0, decision)],
        answer=ANSWER if resumed else None,
        status="ok" if resumed else "paused",
        approvals={"book": decision},
    )


_ALL = [
    Scenario(name="answer", replies=[Reply(ANSWER)]),
    Scenario(
        name="standard",
        replies=[
            Reply(calls=[Call("get_time")], tokens=Tokens(211, 17)),
            Reply(
                calls=[Call("search_flights", _LISBON), Call("search_flights", _PORTO)],
                tokens=Tokens(283, 59, cached=128, reasoning=16),
            ),
            Reply(
                calls=[Call("search_flights", _PORTO)],
                tokens=Tokens(397, 31, cached=256, reasoning=8),
            ),
            Reply(ANSWER, tokens=Tokens(463, 47, cached=384)),
        ],
        calls=[
            Expected("get_time", {}, "ok", 0),
            Expected("search_flights", _LISBON, "ok", 1),
            Expected("search_flights", _PORTO, "error", 1),
            Expected("search_flights", _PORTO, "ok", 2),
        ],
        retries=1,
    ),
    Scenario(
        name="unknown_tool",
        replies=[Reply(calls=[Call("send_email", {"to": "ops@example.com"})]), Reply(ANSWER)],
        calls=[Expected("send_email", {"to": "ops@example.com"}, "error", 0)],
    ),
    Scenario(
        name="model_error",
        replies=[Reply(calls=[Call("get_time")]), Reply(error=400, tokens=None)],
        calls=[Expected("get_time", {}, "ok", 0)],
        answer=None,
        status="error",
    ),
    Scenario(
        name="sub_agent",
        replies=[Reply(calls=[Call("ask_specialist", {"question": "Time?"})]), Reply(ANSWER)],
        specialist_replies=[
            Reply(calls=[Call("get_time")], tokens=Tokens(50, 5)),
            Reply(SPECIALIST_ANSWER, tokens=Tokens(60, 6)),
        ],
        calls=[
            Expected("ask_specialist", {"question": "Time?"}, "ok", 0),
            Expected("get_time", {}, "ok", 1),
        ],
    ),
    Scenario(
        name="manual_span",
        replies=[Reply(calls=[Call("read_policy")]), Reply(ANSWER)],
        calls=[Expected("read_policy", {}, "ok", 0)],
    ),
    Scenario(
        name="structured",
        replies=[Reply(_CHOICE)],
        answer=_CHOICE,
        output_type=Choice,
    ),
    _approval("approval_pending", None, "pending"),
    _approval("approval_granted", True, "ok"),
    _approval("approval_denied", False, "denied"),
]
SCENARIOS = {scenario.name: scenario for scenario in _ALL}


Driver = Callable[[Task], Any]
"""Runs a task on one framework, and returns the answer. It may be async."""


def task_for(scenario: Scenario, driver: Driver, server: ScriptedOpenAI) -> Task:
    """Return a fresh task, with the tools that the scenario's model asks for."""
    tools = _tools()
    if scenario.specialist_replies:
        url = server.script(*scenario.specialist_replies)
        tools["ask_specialist"] = _specialist(driver, url, tools["get_time"])
    asked = {call.name for reply in scenario.replies for call in reply.calls}
    return Task(
        base_url=server.script(*scenario.replies),
        prompt=PROMPT,
        tools=[tool for name, tool in tools.items() if name in {"get_time", *asked}],
        output_type=scenario.output_type,
        approvals=dict(scenario.approvals),
    )


def is_async(driver: Driver) -> bool:
    return inspect.iscoroutinefunction(driver)


def drive(driver: Driver, task: Task) -> Any:
    return asyncio.run(driver(task)) if is_async(driver) else driver(task)


def _tools() -> dict[str, Callable[..., Any]]:
    """Make the tools anew for each task, since the search for Porto fails only the first time."""
    failed_once: set[str] = set()

    def get_time() -> str:
        """Return the current time."""
        return "2026-03-14T09:26:53Z"

    def search_flights(origin: str, destination: str) -> str:
        """Search for flights between two airports."""
        if destination == "LIS":
            return json.dumps({"flight": "TP1357", "eur": 142})
        if destination not in failed_once:
            failed_once.add(destination)
            raise RuntimeError("flight backend unavailable")
        return json.dumps({"flight": "FR8342", "eur": 89})

    def book(flight: str) -> str:
        """Book a flight."""
        return f"Booked {flight}"

    def read_policy() -> str:
        """Read the fare policy."""
        with span("policy index", kind="retrieval") as step:
            step.set_attribute("documents", [POLICY])
        return str(POLICY["content"])

    return {tool.__name__: tool for tool in (get_time, search_flights, book, read_policy)}


def _specialist(driver: Driver, url: str, tool: Callable[..., Any]) -> Callable[..., Any]:
    """Return a tool that runs a second agent through the same driver."""

    def ask(question: str) -> str:
        return str(driver(Task(base_url=url, prompt=question, tools=[tool])))

    async def ask_async(question: str) -> str:
        return str(await driver(Task(base_url=url, prompt=question, tools=[tool])))

    chosen: Callable[..., Any] = ask_async if is_async(driver) else ask
    chosen.__name__ = "ask_specialist"
    chosen.__doc__ = "Ask another agent."
    return chosen
