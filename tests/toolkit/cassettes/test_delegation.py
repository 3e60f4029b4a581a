"""Only a tool whose source shows that it just runs an agent is let run."""

import asyncio
import json
import logging
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path

import pytest

import heeler
from heeler._capture import hooks
from heeler.plugin import ToolUse
from heeler_toolkit._cassettes.delegation import only_runs_an_agent
from helpers.stand_ins import Model, marked, run_loop


class Agent:
    def __init__(self, prompt=""):
        self.prompt = prompt
        self.ran = []
        self.tools = {"charge": marked("charge", "Charged", self.ran)}

    def invoke(self, question):
        model = Model(("charge", {}), "Done", tools=["charge"])
        return run_loop(model, self.tools, self.prompt, question)


class Hook:
    step_keywords = ("middleware",)

    def is_agent(self, value):
        return value is Agent or isinstance(value, Agent)


class Database:
    def run(self, query):
        notes.append(query)

    get = run


@pytest.fixture(autouse=True)
def _hook(monkeypatch):
    monkeypatch.setattr(hooks, "in_use", lambda: [Hook()])


billing = Agent("You bill.")
AGENTS = {"billing": billing}
database = Database()
DATABASES = {"main": database}
FOLDER = Path("inbox")
log = logging.getLogger(__name__)
notes = []
seen = {}


def prompt():
    return f"It is {datetime.now(UTC).isoformat()}."


def new_agent():
    return Agent(prompt())


def note(text):
    notes.append(text)


def connect():
    return database


def noting(function):
    @wraps(function)
    def wrapper(question):
        note(question)
        return function(question)

    return wrapper


def direct(question):
    return billing.invoke({"messages": [("user", question.strip())]})["messages"][-1].content


def built_inside(question):
    agent = Agent(prompt())
    result: dict = agent.invoke(question)
    log.info("asked %s", question)
    return json.dumps(result.get("answer"))


def from_a_factory(question):
    try:
        return str(new_agent().invoke(question))
    except ValueError as error:
        raise RuntimeError(f"billing failed: {error}") from None


def from_a_table(question):
    return AGENTS[question].invoke(question)


def in_a_loop_of_its_own(question):
    async def ask():
        return await billing.invoke(question)

    return asyncio.run(ask())


class Desk:
    def __init__(self):
        self.agent = billing

    def ask(self, question):
        return self.agent.invoke(question)


def no_agent(question):
    return question.upper()


def appends(question):
    notes.append(question)
    return billing.invoke(question)


def stores(question):
    seen[question] = billing.invoke(question)


def calls_a_helper(question):
    answer = billing.invoke(question)
    if answer == "yes":
        note(answer)


def runs_a_query(question):
    return database.run(billing.invoke(question))


def uses_a_connection(question):
    return connect().get(billing.invoke(question))


def uses_what_it_is_given(question, context):
    return context.database.run(billing.invoke(question))


def either_of_two(question):
    target = database
    if question:
        target = billing
    return target.run(question)


def either_of_two_unknown(question, context):
    target = context.database
    if question:
        target = billing
    return target.run(question)


def shadows_a_name(question, billing):
    return billing.invoke(question)


def maps_an_effect(question):
    return list(map(note, [billing.invoke(question)]))


def opens_a_file(question):
    with open(question) as file:  # noqa: PTH123
        return billing.invoke(file)


def imports_something(question):
    import not_yet_imported  # noqa: F401

    return billing.invoke(question)


def changes_what_it_is_given(question):
    history = notes
    history += [billing.invoke(question)]


def moves_a_file(question):
    (FOLDER / question).replace(billing.invoke(question))


def changes_later_in_a_loop(question):
    history = []
    for _ in range(2):
        history.append(billing.invoke(question))
        history = notes


def uses_a_table_of_clients(question):
    return DATABASES.get(question).get(billing.invoke(question))


def uses_each_client(question):
    return [each.get(billing.invoke(question)) for each in list(DATABASES.values())]


@heeler.span("look_up", kind="tool")
def look_up(question):
    note(question)


def loop(tools, question, history=None):
    messages = history or [question]
    return [tools[name](messages) for name in billing.invoke(question)]


def with_marked_tools(question):
    answers = []
    text = ""
    for name in billing.invoke(question):
        answers.append({"content": look_up(name) or ""})
        text += name
    return loop({"look_up": look_up}, text)


def with_an_unmarked_tool(question):
    return loop({"look_up": look_up, "note": note}, question)


noted_look_up = noting(look_up)


def with_a_decorator_around_the_mark(question):
    return noted_look_up(billing.invoke(question))


def delegates(function):
    return only_runs_an_agent(ToolUse("ask", {"question": "Why?"}, function=function))


@pytest.mark.parametrize(
    "function",
    [
        direct,
        built_inside,
        from_a_factory,
        from_a_table,
        in_a_loop_of_its_own,
        Desk().ask,
        with_marked_tools,
    ],
)
def test_the_usual_wrappers_are_recognised(function):
    assert delegates(function)


@pytest.mark.parametrize(
    "function",
    [
        no_agent, appends, stores, calls_a_helper, runs_a_query, uses_a_connection,
        uses_what_it_is_given, either_of_two, either_of_two_unknown, shadows_a_name,
        maps_an_effect, opens_a_file, imports_something, noting(direct), print, None,
        changes_what_it_is_given, moves_a_file, changes_later_in_a_loop, uses_a_table_of_clients,
        uses_each_client, with_an_unmarked_tool, with_a_decorator_around_the_mark,
    ],
)  # fmt: skip
def test_anything_that_may_have_an_effect_is_an_ordinary_tool(function):
    assert not delegates(function)


def test_a_sub_agents_prompt_is_tested_and_its_tools_do_not_run(tmp_path):
    agent = Agent("You bill.")

    @heeler.span("ask", kind="tool")
    def ask(question):
        return agent.invoke(question)

    for mode in ("record", "replay", "live-model"):
        with heeler.cassette(tmp_path / "a.json", mode):
            assert ask("Why?") == "Done"
    assert agent.ran == ["charge"]
    agent.prompt = "You never bill."
    with (
        pytest.raises(heeler.HeelerError, match=r"(?s)inside ask.*never bill"),
        heeler.cassette(tmp_path / "a.json"),
    ):
        ask("Why?")


def test_a_wrapper_that_has_gained_an_effect_is_neither_run_nor_replayed(tmp_path):
    def before(question):
        return billing.invoke(question)

    with heeler.cassette(tmp_path / "a.json", "record"):
        heeler.span("ask", kind="tool")(before)("Why?")
    with (
        pytest.raises(heeler.HeelerError, match="does more now"),
        heeler.cassette(tmp_path / "a.json"),
    ):
        heeler.span("ask", kind="tool")(appends)("Why?")
    assert notes == []


def test_an_agent_that_is_given_steps_of_the_apps_own_does_not_run():
    def plain(question):
        return Agent(prompt="You bill.").invoke(question)

    def with_steps(question):
        return Agent(middleware=[note]).invoke(question)

    assert only_runs_an_agent(ToolUse("ask", {}, function=plain))
    assert not only_runs_an_agent(ToolUse("ask", {}, function=with_steps))
