"""A solver that puts the recorded run where Inspect's scorers look for one."""

from inspect_ai.model import ModelOutput
from inspect_ai.solver import Generate, Solver, TaskState, solver

from heeler import AgentTrace
from heeler_inspect._messages import conversation_of
from heeler_inspect._samples import recorded_trace

_REPLAYED = "heeler_replayed"


@solver(name="heeler_replay")
def replay() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        trace = recorded_trace(state.metadata)
        state.messages = conversation_of(trace)
        state.output = ModelOutput.from_content("recorded", trace.output or "")
        state.store.set(_REPLAYED, True)
        return state

    return solve


def replayed_trace(state: TaskState) -> AgentTrace | None:
    """A sample still holds its trace when another solver answers it, but that is not the run."""
    return recorded_trace(state.metadata) if state.store.get(_REPLAYED) else None
