"""What a tool does to the run's own state is done again in a replay."""

import asyncio
import json
from dataclasses import dataclass, field

import pytest

import heeler
from heeler.plugin import ToolUse, current_stand_in


class Database:
    def __init__(self):
        self.refunds = []


@dataclass(slots=True)
class Customer:
    name: str = "Ana"


@dataclass
class Context:
    cart: list = field(default_factory=list)
    notes: dict = field(default_factory=lambda: {"old": 1})
    prices: dict = field(default_factory=lambda: {1: 59})
    customer: Customer = field(default_factory=Customer)
    helper: Customer | None = None
    count: int = 0


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cassette.json"


def use_tool(context, change=None):
    use = ToolUse("shop", {}, state={"context": context})
    return current_stand_in().run_tool(use, lambda: change(context))


def shop(context):
    context.cart.append(("kettle", 1))
    context.notes["new"] = {2}
    del context.notes["old"]
    context.prices[2] = 7
    context.customer.name = "Rui"
    context.helper = Customer("Eva")


def test_changes_are_made_again_in_place(path):
    recorded = Context()
    with heeler.cassette(path, "record"):
        use_tool(recorded, shop)
    replayed = Context()
    prices = replayed.prices
    with heeler.cassette(path):
        use_tool(replayed)
    assert replayed == recorded != Context()
    assert replayed.prices is prices


def test_what_the_tool_left_alone_is_not_stored_or_overwritten(path):
    with heeler.cassette(path, "record"):
        use_tool(Context(cart=["a toaster"], count=1), shop)
    assert "toaster" not in path.read_text()
    replayed = Context(cart=["a mug"], count=2)
    with heeler.cassette(path):
        use_tool(replayed)
    assert (replayed.cart, replayed.count) == (["a mug", ("kettle", 1)], 2)


def test_calls_that_run_at_once_change_the_state_once(path):
    async def add(context, item, turns):
        async def run():
            for _ in range(turns):
                await asyncio.sleep(0)
            context.cart.append(item)
            context.count += 1

        use = ToolUse("add", {"item": item}, state={"context": context})
        await current_stand_in().arun_tool(use, run)

    async def agent(context):
        await asyncio.gather(add(context, "slow", 3), add(context, "quick", 1))
        return context

    for mode in ("record", "replay"):
        with heeler.cassette(path, mode):
            assert asyncio.run(agent(Context())) == Context(cart=["quick", "slow"], count=2)


def test_a_change_to_an_object_that_does_work_is_reported_and_not_made(path, caplog):
    with heeler.cassette(path, "record"):
        use_tool({"db": Database()}, lambda context: context["db"].refunds.append(1042))
    assert "shop changed context.db, and a replay will not" in caplog.text
    database = Database()
    with heeler.cassette(path):
        use_tool({"db": database})
    assert database.refunds == []


@pytest.mark.parametrize("where", [["context", "db", "refunds"], ["other", "db"], []])
def test_a_change_that_does_not_fit_the_state_is_refused(path, where):
    with heeler.cassette(path, "record"):
        use_tool({}, lambda context: context.update(count=1))
    data = json.loads(path.read_text())
    data["calls"][0]["changes"][0]["path"] = where
    path.write_text(json.dumps(data))
    with pytest.raises(heeler.HeelerError, match="which the run now lacks"), heeler.cassette(path):
        use_tool({"db": Database()})


def shout(text):
    return text.upper()


def publish(text):
    published.append(text)


published = []


def test_the_apps_own_code_runs_only_if_it_is_harmless(path):
    def answer(function, text):
        use = ToolUse(function.__name__, {"text": text}, function=function, runs_if_harmless=True)
        return current_stand_in().run_tool(use, lambda: function(text))

    with heeler.cassette(path, "record"):
        answer(publish, "old")
    with heeler.cassette(path):
        answer(publish, "old")
        assert answer(shout, "new") == "NEW"
    assert published == ["old"]


def test_parallel_calls_that_come_in_another_order_leave_the_same_state(path):
    def run(*items):
        context = Context()

        def add():
            context.count += 1

        for item in items:
            use = ToolUse("add", {"item": item}, state={"context": context})
            current_stand_in().run_tool(use, add)
        return context.count

    with heeler.cassette(path, "record"):
        run("a", "b")
    with heeler.cassette(path):
        assert run("b", "a") == 2
