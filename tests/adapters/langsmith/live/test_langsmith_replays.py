"""Cassettes and mocks for what @traceable marks as a tool or a retriever."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import langsmith
import pytest
from langsmith import traceable

import heeler
from helpers.stand_ins import Model, run_loop

ran = []


@pytest.fixture(autouse=True)
def _nothing_has_run():
    ran.clear()


@pytest.fixture
def tape(tmp_path):
    return partial(heeler.cassette, tmp_path / "cassette.json")


@dataclass
class Receipt:
    eur: int


class Shop:
    @traceable(run_type="tool", name="refund")
    def pay(self, order: int, run_tree=None) -> Receipt:
        ran.append(order)
        return Receipt(59)


@traceable(run_type="tool", name="refund")
async def pay_later(order):
    return Shop.pay.__wrapped__(None, order)


@traceable(run_type="tool", name="refund")
def pay_in_parts(order):
    yield Shop.pay.__wrapped__(None, order)


@traceable(run_type="tool", name="refund")
async def pay_later_in_parts(order):
    yield Shop.pay.__wrapped__(None, order)


async def listed(items):
    return [item async for item in items]


@pytest.mark.parametrize(
    "call",
    [
        lambda: Shop().pay(7),
        lambda: asyncio.run(pay_later(order=7)),
        lambda: list(pay_in_parts(7)).pop(),
        lambda: asyncio.run(listed(pay_later_in_parts(7))).pop(),
    ],
    ids=["method", "async", "generator", "async generator"],
)
def test_each_sort_of_function_is_replayed_or_mocked(tape, call):
    for mode in ("record", "replay"):
        with tape(mode), heeler.capture() as captured:
            assert call() == Receipt(59)
        assert [(c.name, c.arguments) for c in captured.trace.tool_calls] == [
            ("refund", {"order": 7})
        ]
    with heeler.mock("refund", when={"order": 7}, returns=Receipt(0)):
        assert call() == Receipt(0)
    assert ran == [7]
    assert call() == Receipt(59)


def test_a_retrievers_documents_are_in_the_replayed_trace(tape):
    @traceable(run_type="retriever")
    def search(query):
        ran.append(query)
        return [{"page_content": "Refunds take 14 days.", "type": "Document", "metadata": {}}]

    for mode in ("record", "replay"):
        with tape(mode), heeler.capture() as captured:
            search("refunds")
        [documents] = [
            s.attributes["documents"] for s in captured.trace.spans if s.kind == "retrieval"
        ]
        assert "14 days" in str(documents)
    with heeler.mock("retriever", returns=[]):
        assert search("refunds") == []
    assert ran == ["refunds"]


def wire(order):
    ran.append(order)


def in_a_block():
    with langsmith.trace("wire", run_type="tool"):
        wire(7)


async def in_an_async_block():
    async with langsmith.trace("wire", run_type="tool"):
        wire(7)


@traceable(run_type="tool")
def dispatch():
    wire(7)


@pytest.mark.parametrize(
    "call",
    [
        in_a_block,
        lambda: asyncio.run(in_an_async_block()),
        lambda: dispatch(langsmith_extra={"name": "wire"}),
    ],
)
def test_a_tool_that_cannot_be_replaced_is_stopped(call):
    with (
        pytest.raises(heeler.HeelerError, match="wire was stopped"),
        heeler.mock("wire", returns=""),
    ):
        call()
    assert not ran


def test_an_unmarked_function_is_not_covered_by_a_marked_one_of_its_name():
    def refund():
        ran.append("unmarked")

    with (
        pytest.raises(heeler.HeelerError, match="refund was stopped"),
        heeler.mock("refund", returns=""),
    ):
        run_loop(Model(("refund", {}), "Paid", tools=["refund"]), {"refund": refund}, "Pay")
    assert not ran


def test_a_tool_that_was_decorated_before_the_hook_was_installed():
    program = """
import heeler
from langsmith import traceable
tool = traceable(run_type="tool", name="refund")(lambda: "Refunded")
with heeler.mock("refund", returns="Declined"):
    print(tool())
print(tool())
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["Declined", "Refunded"]
