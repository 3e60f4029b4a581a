"""Patching the places where LangSmith starts and ends a run, which it reaches with tracing off too.

Switching tracing on, even with a client of our own, would start LangChain's tracer and displace
the user's client. So nothing here makes a run or a client, or sets one of LangSmith's variables.
LangSmith keeps a dict, the "container", for each call of a @traceable function, and the call's
``Step`` is stored in that.
"""

from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from heeler.plugin import Method, current_recorder, patch
from heeler_langsmith import _stand_ins
from heeler_langsmith._live_steps import Step, is_middleware, start_block, start_function

_ADAPTER = "langsmith"
_STEP_KEY = "_heeler_step"
_PATCHED_FLAG = "_heeler_watches"
_STARTED_EARLIER = (
    "a @traceable generator was started before the capture, so its steps were not recorded; "
    "start it inside the block"
)


def watch(helpers: ModuleType) -> None:
    """Patch ``langsmith.run_helpers``. If any private name has gone, patch nothing."""
    if getattr(helpers, _PATCHED_FLAG, False):
        return
    block = helpers.trace
    patches = [
        (helpers, "_setup_run", _wrap_setup_run),
        (helpers, "_container_end", _wrap_container_end),
        (helpers.aitertools, "aio_to_thread", _wrap_aio_to_thread),
        (block, "__enter__", _wrap_enter),
        (block, "__exit__", _wrap_exit),
        (block, "__aenter__", _wrap_aenter),
        (block, "__aexit__", _wrap_aexit),
        (helpers.run_trees.RunTree, "end", _wrap_run_tree_end),
    ]
    for owner, name, _ in patches:
        getattr(owner, name)  # this raises before anything has been changed
    _patch_in_place(helpers._handle_container_end, _wrap_handle_container_end)
    _patch_in_place(helpers.traceable, _stand_ins.wrap_traceable)
    for owner, name, wrap in patches:
        patch(owner, name, wrap)
    _stand_ins.replace_existing(helpers)
    setattr(helpers, _PATCHED_FLAG, True)


def _patch_in_place(function: FunctionType, wrap: Callable[[Method], Method]) -> None:
    """Patch a function in place, since other code has taken its own reference to it."""
    original = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__

    def forward(*args: Any, _heeler_patched: Method, **kwargs: Any) -> Any:
        return _heeler_patched(*args, **kwargs)

    function.__kwdefaults__ = {"_heeler_patched": wrap(original)}
    function.__code__ = forward.__code__


def _wrap_setup_run(original: Method) -> Method:
    def setup_run(func: Any, *args: Any, **call: Any) -> Any:
        _stand_ins.check_function(func, call)
        func = _stand_ins.own_function(func)
        container = original(func, *args, **call)
        if recorder := current_recorder(_ADAPTER):
            with recorder.guard():
                container[_STEP_KEY] = None
                if not is_middleware(call["container_input"]):
                    # The function will run in this context, and so inside the span.
                    container[_STEP_KEY] = container["context"].run(
                        start_function, recorder, func, call, container["new_run"]
                    )
        return container

    return setup_run


def _wrap_aio_to_thread(original: Method) -> Method:
    """Enter a streamed call's span in the caller's context, where an async client opens it."""

    async def aio_to_thread(*args: Any, **kwargs: Any) -> Any:
        result = await original(*args, **kwargs)
        if type(result) is dict and (step := result.get(_STEP_KEY)):
            step.enter_if_streamed()
        return result

    return aio_to_thread


def _wrap_handle_container_end(original: Method) -> Method:
    """Record a result here, the only place that sees it before ``process_outputs`` does."""

    def handle_end(container: Any, outputs: Any = None, error: Any = None, **kwargs: Any) -> Any:
        step: Step | None = container.get(_STEP_KEY)
        if step is None:
            unseen = _STEP_KEY not in container and not isinstance(error, GeneratorExit)
            if unseen and (recorder := current_recorder(_ADAPTER)):
                recorder.report("steps", _STARTED_EARLIER)
            return original(container, outputs, error, **kwargs)
        step.record_result(outputs, error)
        try:
            return original(container, outputs, error, **kwargs)
        finally:
            step.end(error)  # older versions stop short if process_outputs raises

    return handle_end


def _wrap_container_end(original: Method) -> Method:
    def container_end(container: Any, outputs: Any = None, error: Any = None, **kwargs: Any) -> Any:
        if step := container.get(_STEP_KEY):
            step.record_result(outputs, error)
            step.end(error)
        return original(container, outputs, error, **kwargs)

    return container_end


def _wrap_enter(original: Method) -> Method:
    def enter(block: Any) -> Any:
        _stand_ins.check_block(block)
        return _start_block_step(block, original(block))

    return enter


def _wrap_aenter(original: Method) -> Method:
    async def aenter(block: Any) -> Any:
        _stand_ins.check_block(block)
        return _start_block_step(block, await original(block))

    return aenter


def _wrap_exit(original: Method) -> Method:
    def exit_(
        block: Any, exc_type: Any = None, exc_value: Any = None, traceback: Any = None
    ) -> Any:
        _end_block_step(block, exc_value)
        return original(block, exc_type, exc_value, traceback)

    return exit_


def _wrap_aexit(original: Method) -> Method:
    async def aexit(
        block: Any, exc_type: Any = None, exc_value: Any = None, traceback: Any = None
    ) -> Any:
        _end_block_step(block, exc_value)
        return await original(block, exc_type, exc_value, traceback)

    return aexit


def _start_block_step(block: Any, run_tree: Any) -> Any:
    if recorder := current_recorder(_ADAPTER):
        with recorder.guard():
            vars(block)[_STEP_KEY] = start_block(recorder, run_tree)
    return run_tree


def _end_block_step(block: Any, error: BaseException | None) -> None:
    if step := vars(block).pop(_STEP_KEY, None):
        step.end_block(error)


def _wrap_run_tree_end(original: Method) -> Method:
    """Report a RunTree that was built by hand. It encloses no code, so its steps are unknown."""

    def end(run: Any, *args: Any, **kwargs: Any) -> Any:
        if recorder := current_recorder(_ADAPTER):
            with recorder.guard():
                if run.run_type in ("llm", "tool", "retriever") and not recorder.find(str(run.id)):
                    recorder.report(
                        "steps",
                        f"the RunTree {run.name!r} was built by hand, so it was not recorded; "
                        "use @traceable or langsmith.trace()",
                    )
        return original(run, *args, **kwargs)

    return end
