"""Which block a call belongs to, on threads, tasks, queues and processes."""

import asyncio
import multiprocessing
import os
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import pytest

import heeler
from heeler_toolkit._cassettes import keys
from helpers.stand_ins import marked


@pytest.fixture
def ran():
    return []


@pytest.fixture
def who(ran):
    return marked("who", "the real one", ran)


def record(path, name):
    with heeler.cassette(path, "record"):
        marked("who", name, [])()
    return path


def test_cassettes_on_threads_stay_apart_from_each_other_and_from_live_work(tmp_path, who, ran):
    paths = [record(tmp_path / f"{name}.json", name) for name in "abc"]
    together = threading.Barrier(4)

    def run(path):
        with heeler.cassette(path) if path else nullcontext():
            together.wait()
            result = who()
            together.wait()
            return result

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, [*paths, None])) == ["a", "b", "c", "the real one"]
    assert ran == ["who"]


def test_cassettes_on_tasks_stay_apart(tmp_path, who):
    async def run(path):
        async with heeler.cassette(path):
            await asyncio.sleep(0)
            return await asyncio.to_thread(who)

    async def together():
        return await asyncio.gather(*map(run, paths))

    paths = [record(tmp_path / f"{name}.json", name) for name in "abc"]
    assert asyncio.run(together()) == ["a", "b", "c"]


def test_an_older_worker_that_takes_the_runs_job_uses_its_cassette(tmp_path, who, ran):
    jobs = queue.Queue()
    results = queue.Queue()
    worker = threading.Thread(target=lambda: results.put(jobs.get()()))
    worker.start()
    with heeler.cassette(record(tmp_path / "a.json", "a")):
        jobs.put(who)
        assert results.get(timeout=10) == "a"
    worker.join()
    assert ran == []


@pytest.mark.parametrize("kind", ["cassette", "mock"])
def test_work_that_outlives_its_block_does_not_go_live(tmp_path, who, ran, kind):
    path = record(tmp_path / "a.json", "a")
    block = heeler.cassette(path) if kind == "cassette" else heeler.mock("who", returns="a")
    has_ended = threading.Event()
    errors = []

    def late():
        has_ended.wait()
        try:
            who()
        except heeler.HeelerError as error:
            errors.append(str(error))

    with block, heeler.capture():
        thread = threading.Thread(target=late)
        thread.start()
    has_ended.set()
    thread.join()
    assert ran == []
    assert "had ended" in errors[0]
    assert who() == "the real one"


def test_a_generator_left_open_in_the_block_does_not_keep_the_cassette(tmp_path, who):
    def stream():
        with heeler.capture():
            yield who()

    with heeler.cassette(record(tmp_path / "a.json", "a")):
        items = stream()
        assert next(items) == "a"
    assert who() == "the real one"
    items.close()


@heeler.span("touch", kind="tool")
def touch(path):
    path.touch()


def touch_quietly(path):
    with suppress(heeler.HeelerError):
        touch(path)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_process_cannot_run_a_tool_during_a_replay(tmp_path):
    child = multiprocessing.get_context("fork").Process(target=touch_quietly, args=[tmp_path / "x"])
    cassette = heeler.cassette(record(tmp_path / "a.json", "a"))
    with pytest.raises(heeler.HeelerError, match="child process"), cassette:  # noqa: PT012
        child.start()
        child.join()
    assert not (tmp_path / "x").exists()


def test_recording_inside_a_replay_runs_nothing(tmp_path, who, ran):
    copy = tmp_path / "copy.json"
    with heeler.cassette(record(tmp_path / "a.json", "a")), heeler.cassette(copy, "record"):
        who()
    with heeler.cassette(copy):
        assert who() == "a"
    assert ran == []


def test_a_tool_that_is_marked_twice_is_one_call(tmp_path):
    counts = iter(range(10))
    twice = heeler.span("count", kind="tool")(marked("count", lambda: next(counts), []))
    for mode in ("record", "replay"):
        with heeler.cassette(tmp_path / "a.json", mode):
            assert [twice(), twice()] == [0, 1]


def test_a_block_is_entered_once(tmp_path):
    block = heeler.cassette(tmp_path / "a.json", "record")
    with block:
        pass
    with pytest.raises(heeler.HeelerError, match="entered once"), block:
        pass


class _Hook:
    def replay_environment(self, addresses):
        return dict.fromkeys(("SHOP_UNSET_KEY", "SHOP_EMPTY_KEY", "SHOP_OWN_KEY"), "dummy")


def test_a_replay_finds_only_the_keys_that_the_recording_had(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "working_plugins", lambda group: {"shop": _Hook()})
    monkeypatch.setenv("SHOP_OWN_KEY", "mine")
    path = record(tmp_path / "a.json", "a")
    monkeypatch.delenv("SHOP_OWN_KEY")
    with heeler.cassette(path):
        assert (os.environ["SHOP_OWN_KEY"], os.environ.get("SHOP_UNSET_KEY")) == ("dummy", None)
    assert "mine" not in path.read_text()


def test_dummy_keys_last_as_long_as_any_replay_and_replace_no_real_one(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "working_plugins", lambda group: {"shop": _Hook()})
    monkeypatch.setenv("SHOP_EMPTY_KEY", "")
    path = record(tmp_path / "a.json", "a")
    monkeypatch.setenv("SHOP_OWN_KEY", "mine")

    def found():
        return [os.environ.get(f"SHOP_{name}_KEY") for name in ("UNSET", "EMPTY", "OWN")]

    with heeler.cassette(path):
        with heeler.cassette(path):
            pass
        assert found() == ["dummy", "dummy", "mine"]
    assert found() == [None, None, "mine"]
    with heeler.cassette(path, "live-model"):
        assert found() == [None, None, "mine"]


def test_recording_warns_of_work_that_it_could_not_follow(tmp_path, who, caplog):
    jobs = queue.SimpleQueue()
    worker = threading.Thread(target=lambda: jobs.get()())
    worker.start()
    with heeler.cassette(tmp_path / "a.json", "record"):
        jobs.put(who)
        worker.join()
    assert "may lack some calls" in caplog.text
