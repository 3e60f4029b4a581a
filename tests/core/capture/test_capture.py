import asyncio
import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import heeler as h
from heeler.plugin import Span, current_recorder


def use(tool):
    with h.span(tool, kind="tool") as step:
        step.set_input({})
        step.set_output("ok")


def tools(captured):
    return [call.name for call in captured.trace.tool_calls]


def test_a_block_is_one_trace_with_its_labels():
    with h.capture("support", metadata={"env": "ci"}, session_id="s") as captured:
        use("search")
        use("book")
    trace = captured.trace
    assert (trace.name, trace.metadata, trace.session_id) == ("support", {"env": "ci"}, "s")
    assert h.ToolCallOrder(["search", "book"]).score(trace).passed
    assert trace.total_latency_ms is not None


def test_a_saved_capture_reads_back_exactly(tmp_path):
    with h.capture() as captured:
        use("search")
    captured.save(tmp_path / "runs/one.json")
    assert list(h.load(tmp_path / "runs")) == [captured.trace]


def test_a_capture_that_saw_nothing_cannot_clear_a_tool():
    with h.capture() as captured:
        pass
    verdict = h.AvoidedTools(["send_email"]).score(captured.trace)
    assert (verdict.status, "heeler adapters" in verdict.reason) == ("inconclusive", True)


def test_an_exception_passes_through_and_leaves_the_partial_trace():
    def agent():
        use("search")
        raise KeyError("lost")

    with pytest.raises(KeyError), h.capture() as captured:
        agent()
    assert (captured.trace.status, captured.trace.error) == ("error", "KeyError: 'lost'")
    assert tools(captured) == ["search"]


def test_a_capture_inside_another_is_recorded_by_both():
    with h.capture() as outer:
        use("a")
        with h.capture() as inner:
            use("b")
        use("c")
    assert (tools(outer), tools(inner)) == (["a", "b", "c"], ["b"])
    assert "steps" not in outer.trace.gaps | inner.trace.gaps


def test_threads_started_inside_belong_to_the_capture():
    with h.capture() as captured:
        thread = threading.Thread(target=use, args=["in_thread"])
        thread.start()
        thread.join()
    assert tools(captured) == ["in_thread"]


def test_a_shared_pools_worker_serves_whoever_gave_it_the_job():
    with ThreadPoolExecutor(1) as pool:
        go = threading.Event()
        outsider = threading.Thread(
            target=lambda: (go.wait(), pool.submit(use, "outside").result())
        )
        outsider.start()
        with h.capture() as first:
            pool.submit(use, "a").result()
            go.set()
            outsider.join()
        with h.capture() as second:
            pool.submit(use, "b").result()
    assert (tools(first), tools(second)) == (["a"], ["b"])


def test_32_captures_on_threads_stay_apart():
    everyone = threading.Barrier(32)

    def run(name):
        with h.capture() as captured:
            for _ in range(2):
                use(name)
                everyone.wait()
        return tools(captured)

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(run, map(str, range(32)))) == [[str(n)] * 2 for n in range(32)]


def test_32_captures_on_tasks_stay_apart():
    async def run(name):
        async with h.capture() as captured:
            use(name)
            await asyncio.sleep(0)
            await asyncio.to_thread(use, name)
        return tools(captured)

    async def main():
        return await asyncio.gather(*(run(str(n)) for n in range(32)))

    assert asyncio.run(main()) == [[str(n)] * 2 for n in range(32)]


def test_work_that_outlives_the_block_is_a_gap_and_changes_nothing_later():
    with h.capture() as captured:
        late = h.span("slow", kind="tool").__enter__()
    late.set_output("done")
    late.__exit__(None, None, None)
    assert "slow was still running" in captured.trace.gaps["steps"]
    assert [(c.status, c.output) for c in captured.trace.tool_calls] == [("requested", None)]


def test_a_fault_in_a_hook_is_logged_and_becomes_a_gap(caplog):
    with h.capture() as captured:
        use("search")
        with current_recorder("mine").guard():
            raise ValueError("odd payload")
    assert captured.trace.gaps["steps"] == "the mine hook failed: ValueError: odd payload"
    assert "odd payload" in caplog.text


def test_two_hooks_and_a_manual_span_make_one_tree_and_one_call():
    def start(adapter, span_id, kind, parent=None):
        span = Span(id=span_id, kind=kind, name="search", parent_id=parent)
        return current_recorder(adapter).start(span)

    with h.capture() as captured:
        chain = start("a", "chain", "agent")
        with h.span("mine"):
            spans = [start("a", "outer", "tool", "chain"), start("b", "inner", "tool")]
            for span in spans:
                current_recorder("a").end(span)
        current_recorder("a").end(chain)
    by_id = {span.id: span for span in captured.trace.spans}
    assert (by_id["inner"].parent_id, by_id[by_id["outer"].parent_id].name) == ("outer", "mine")
    assert tools(captured) == ["search"]


def test_adapters_limits_the_hooks_but_not_manual_spans():
    with h.capture(adapters=["openai"]) as captured:
        assert (current_recorder("langchain"), bool(current_recorder("openai"))) == (None, True)
        use("search")
    assert (tools(captured), current_recorder("openai")) == (["search"], None)


def test_many_captures_leave_nothing_behind():
    def memory_after(count):
        for _ in range(count):
            with h.capture() as captured:
                use("search")
            assert captured.trace.tool_calls
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        settled = memory_after(100)
        assert memory_after(1000) - settled < 10_000
    finally:
        tracemalloc.stop()


def too_early():
    with h.capture() as captured:
        return captured.trace


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (too_early, "block has ended"),
        (lambda: h.capture(adapters=["langchian"]), "did you mean 'langchain'"),
        (lambda: h.capture(adapters="openai"), "must be a list"),
        (lambda: h.capture(use), "with heeler.capture"),
        (lambda: h.span(use), "needs a name"),
        (lambda: h.span("a", kind="tools"), "did you mean 'tool'"),
        (lambda: h.record_approval("a", "no"), "True or False"),
    ],
)
def test_a_mistake_is_named(mistake, cause):
    with pytest.raises(h.HeelerError, match=cause):
        mistake()
