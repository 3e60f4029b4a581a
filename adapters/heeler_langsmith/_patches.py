"""Watching the places where LangSmith starts and ends a run, which it passes with tracing off too.

Switching tracing on, even with a client of our own, would start LangChain's tracer and displace
the user's client. So nothing here makes a run or a client, or sets one of LangSmith's variables.
"""

from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from heeler.plugin import Method, current_recorder, patch
from heeler_langsmith._live_steps import Step, is_middleware, start_block, start_function

_NAME = "langsmith"
_STEP = "_heeler_step"
_WATCHED = "_heeler_watches"
_STARTED_EARLIER = (
    "a @traceable generator was started before the capture, so its steps were not recorded; "
    "start it inside the block"
)


def watch(helpers: ModuleType) -> None:
    """Patch ``langsmith.run_helpers``. If any private name has gone, patch nothing."""
    if getattr(helpers, _WATCHED, False):
        return
    block, run_tree, threads = helpers.trace, helpers.run_trees.RunTree, helpers.aitertools
    patches = [
        (helpers, "_setup_run", _setup_run),
        (helpers, "_container_end", _container_end),
        (threads, "aio_to_thread", _aio_to_thread),
        (block, "__enter__", _enter),
        (block, "__exit__", _exit),
        (block, "__aenter__", _aenter),
        (block, "__aexit__", _aexit),
        (run_tree, "end", _end_by_hand),
    ]
    for owner, name, _ in patches:
        getattr(owner, name)
    _divert(helpers._handle_container_end, _handle_container_end)
    for owner, name, wrap in patches:
        patch(owner, name, wrap)
    setattr(helpers, _WATCHED, True)


def _divert(function: FunctionType, wrap: Callable[[Method], Method]) -> None:
    """Patch a function in place, since each @traceable took its own reference when decorated."""
    original = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__

    def forward(*args: Any, _heeler_patched: Method, **kwargs: Any) -> Any:
        return _heeler_patched(*args, **kwargs)

    function.__kwdefaults__ = {"_heeler_patched": wrap(original)}
    function.__code__ = forward.__code__


def _setup_run(original: Method) -> Method:
    def setup_run(func: Any, *args: Any, **call: Any) -> Any:
        container = original(func, *args, **call)
        if recorder := current_recorder(_NAME):
            with recorder.guard():
                container[_STEP] = None
                if not is_middleware(call["container_input"]):
                    # The function will run in this context, and so inside the span.
                    container[_STEP] = container["context"].run(
                        start_function, recorder, func, call, container["new_run"]
                    )
        return container

    return setup_run


def _aio_to_thread(original: Method) -> Method:
    """An async client opens its stream in the caller's context, not in the run's own."""

    async def aio_to_thread(*args: Any, **kwargs: Any) -> Any:
        result = await original(*args, **kwargs)
        if type(result) is dict and (step := result.get(_STEP)):
            step.enter_if_streamed()
        return result

    return aio_to_thread


def _handle_container_end(original: Method) -> Method:
    """Only here is a result seen before ``process_outputs`` has had it."""

    def handle_end(container: Any, outputs: Any = None, error: Any = None, **kwargs: Any) -> Any:
        step: Step | None = container.get(_STEP)
        if step is None:
            unseen = _STEP not in container and not isinstance(error, GeneratorExit)
            if unseen and (recorder := current_recorder(_NAME)):
                recorder.report("steps", _STARTED_EARLIER)
            return original(container, outputs, error, **kwargs)
        step.returned(outputs, error)
        try:
            return original(container, outputs, error, **kwargs)
        finally:
            step.end(error)  # older versions stop short if process_outputs raises

    return handle_end


def _container_end(original: Method) -> Method:
    def container_end(container: Any, outputs: Any = None, error: Any = None, **kwargs: Any) -> Any:
        if step := container.get(_STEP):
            step.returned(outputs, error)
            step.end(error)
        return original(container, outputs, error, **kwargs)

    return container_end


def _enter(original: Method) -> Method:
    def enter(block: Any) -> Any:
        return _entered(block, original(block))

    return enter


def _aenter(original: Method) -> Method:
    async def aenter(block: Any) -> Any:
        return _entered(block, await original(block))

    return aenter


def _exit(original: Method) -> Method:
    def exit_(
        block: Any, exc_type: Any = None, exc_value: Any = None, traceback: Any = None
    ) -> Any:
        _left(block, exc_value)
        return original(block, exc_type, exc_value, traceback)

    return exit_


def _aexit(original: Method) -> Method:
    async def aexit(
        block: Any, exc_type: Any = None, exc_value: Any = None, traceback: Any = None
    ) -> Any:
        _left(block, exc_value)
        return await original(block, exc_type, exc_value, traceback)

    return aexit


def _entered(block: Any, run_tree: Any) -> Any:
    if recorder := current_recorder(_NAME):
        with recorder.guard():
            vars(block)[_STEP] = start_block(recorder, run_tree)
    return run_tree


def _left(block: Any, error: BaseException | None) -> None:
    if step := vars(block).pop(_STEP, None):
        step.end_block(error)


def _end_by_hand(original: Method) -> Method:
    """A RunTree built by hand encloses no code, so there is no telling what ran inside it."""

    def end(run: Any, *args: Any, **kwargs: Any) -> Any:
        if recorder := current_recorder(_NAME):
            with recorder.guard():
                if run.run_type in ("llm", "tool", "retriever") and not recorder.find(str(run.id)):
                    recorder.report(
                        "steps",
                        f"the RunTree {run.name!r} was built by hand, so it was not recorded; "
                        "use @traceable or langsmith.trace()",
                    )
        return original(run, *args, **kwargs)

    return end
