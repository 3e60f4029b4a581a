"""Ending a streamed run, which goes on in a task of its own."""

import weakref
from typing import Any

from heeler.plugin import Recorder
from heeler_openai._agents.runs import AgentRun


def end_with_stream(recorder: Recorder, run: AgentRun, result: Any) -> None:
    """Watch both the task and the reader, since either can be the first to finish."""
    task = getattr(result, "run_loop_task", None) or result._run_impl_task
    owner, clean_up = weakref.ref(result), type(result)._cleanup_tasks

    def end(_task: object = None) -> None:
        with recorder.guard():
            streamed = owner()
            # Not task.exception(), which would silence asyncio's warning of an unseen error.
            error = getattr(streamed, "_stored_exception", None) or task._exception
            run.end(streamed, error, cut_short=task.cancelled() or not task.done())

    def end_and_clean_up() -> None:
        end()
        clean_up(owner())

    task.add_done_callback(end)
    result._cleanup_tasks = end_and_clean_up
