"""The conformance checks can fail: each is given a hook with the fault that it looks for."""

import gc
import runpy
from contextlib import contextmanager

import pytest

from heeler import testing
from heeler.plugin import Span
from helpers.traces import ROOT

STANDARD = testing.SCENARIOS["standard"]


@pytest.fixture
def toy():
    """The example framework with its hook attached, as the names of both modules."""
    framework = runpy.run_path(ROOT / "examples/plugin/tinyloop.py")
    hook = runpy.run_path(ROOT / "examples/plugin/heeler_tinyloop.py")
    framework["middleware"].append(hook["record_step"])

    def drive(task):
        return framework["run"](task.base_url, task.model, task.system, task.prompt, task.tools)

    return drive, framework["middleware"]


def test_a_sound_hook_passes(toy):
    trace = testing.check_scenario(toy[0], STANDARD)
    assert (trace.input_tokens, trace.output_tokens) == (1354, 154)


def test_a_hook_that_misses_failures_is_told_so(toy):
    drive, middleware = toy
    record_step = middleware.pop()
    middleware.append(lambda step: record_step(step) if step["type"] == "model" else ignore())
    with pytest.raises(AssertionError, match="retries: expected 1, got 0"):
        testing.check_scenario(drive, STANDARD)


@pytest.fixture
def small_heap():
    """Hide what other tests have imported from the check's garbage collections."""
    gc.freeze()
    yield
    gc.unfreeze()


def test_a_hook_that_keeps_spans_is_told_so(toy, small_heap):
    drive, middleware = toy
    kept = []
    middleware.append(lambda step: ignore(kept.append(Span(id="1", kind="tool", name="kept"))))
    with pytest.raises(AssertionError, match="kept spans outside"):
        testing.check_harmless(drive)


def test_runs_that_get_mixed_up_are_noticed(toy):
    def same_prompt(task):
        task = testing.Task(base_url=task.base_url, prompt="Another run's prompt", tools=task.tools)
        return toy[0](task)

    with pytest.raises(AssertionError, match="input: expected"):
        testing.check_concurrency(same_prompt, runs=2)


@contextmanager
def ignore(_=None):
    yield
