"""The conformance checks for hooks: the same runs through every framework must give one trace.

Write a *driver*: a function, sync or async, that takes a ``Task``, runs it on your framework, and
returns the answer. The model is a scripted server on loopback, so no key is needed.

    @pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=repr)
    def test_conformance(scenario):
        check_scenario(run_my_agent, scenario)
"""

from heeler_toolkit._conformance.checks import (
    check_cancellation,
    check_concurrency,
    check_harmless,
    check_scenario,
    check_trace,
)
from heeler_toolkit._conformance.replays import check_misses, check_mocks, check_replay
from heeler_toolkit._conformance.scenarios import SCENARIOS, Scenario, Task
from heeler_toolkit._conformance.server import ScriptedOpenAI
from heeler_toolkit._conformance.wire import Call, Reply, Tokens

__all__ = [
    "SCENARIOS",
    "Call",
    "Reply",
    "Scenario",
    "ScriptedOpenAI",
    "Task",
    "Tokens",
    "check_cancellation",
    "check_concurrency",
    "check_harmless",
    "check_misses",
    "check_mocks",
    "check_replay",
    "check_scenario",
    "check_trace",
]
