"""A run that keeps only hashes binds those around it, even where they cannot see its steps."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import heeler as h

CHILD = """
import heeler
with heeler.capture(), heeler.span("first", "tool"):
    pass
with heeler.capture(keep="hashes"):
    print("Zelda")
"""


def private(text):
    with h.capture(keep="hashes"):
        return text


def in_a_subprocess():
    return subprocess.check_output([sys.executable, "-c", CHILD], text=True)


def on_a_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(private, "Zelda").result()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the pool forks")
@pytest.mark.parametrize("run_child", [in_a_subprocess, on_a_pool])
def test_a_child_binds_its_parent(tmp_path, run_child):
    with h.capture() as captured, h.span("ask", "tool") as step:
        step.set_output(run_child())
    captured.save(path := tmp_path / "run.json")
    assert "Zelda" in captured.trace.tool_calls[0].output
    assert "Zelda" not in path.read_text()


def test_an_agent_that_returns_its_own_trace_is_bound_too(tmp_path):
    case = h.TestCase("c", [h.ContainsAnswer(["Zelda"])], input="Who?")
    report = h.run_suite(
        [case], agent=lambda ask: h.AgentTrace(ask, private("Zelda")), save_traces=tmp_path
    )
    assert report.passed
    assert ["Zelda" in path.read_text() for path in Path(tmp_path).iterdir()] == [False]
