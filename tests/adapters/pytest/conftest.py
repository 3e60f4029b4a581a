"""Running pytest on a test file, which has a small agent at hand."""

import textwrap

import pytest

_PREAMBLE = """
import itertools
import pytest
import heeler
from heeler import AvoidedTools, UsedTools, assert_evaluates

_runs = itertools.count(1)

@pytest.fixture
def run():
    return next(_runs)

def agent(*tools, result="ok"):
    for name in tools:
        with heeler.span(name, kind="tool") as step:
            step.set_input({"city": "Rome"})
            step.set_output(result)

def trace(*tools):
    return heeler.AgentTrace("Book Rome", "Booked", [heeler.ToolCall(name) for name in tools])
"""


@pytest.fixture
def run_pytest(pytester, monkeypatch):
    """Heeler's plugin is loaded by its entry point, and others only where a test names them."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("COLUMNS", "200")

    def run(source, *arguments):
        pytester.makepyfile(test_agent=_PREAMBLE + textwrap.dedent(source))
        return pytester.runpytest_subprocess("-p", "heeler", "--strict-markers", *arguments)

    return run
