"""The span of a LangSmith run that is in progress.

A step builds the JSON that LangSmith would upload for the run, so that ``_runs`` reads it as it
does an export. Arguments and results are copied in a way that never consumes or changes them.
"""

import inspect
import os
from collections.abc import Iterator, Mapping
from typing import Any

from langsmith.run_helpers import get_tracing_context, is_async

from heeler.plugin import Recorder, Span, snapshot
from heeler_langsmith import _runs
from heeler_langsmith._runs import METADATA_KEYS
from heeler_payloads import control_flow_status
from heeler_payloads.values import Json

_PLAIN_TYPES = (str, int, float, dict, list, tuple, type(None))
_NOT_GIVEN = ("NotGiven", "Omit")
_READ_IN_FULL = ("tool", "llm", "retriever")

_MIDDLEWARE = (".wrap_model_call", ".awrap_model_call", ".wrap_tool_call", ".awrap_tool_call")
_ASYNC_STREAM = "async_stream"
"""The attribute on the span of a streamed call to a wrapped async client."""


class Step:
    """The span of one live run. Once it has started, no method raises."""

    def __init__(self, recorder: Recorder, run: Json, run_tree: Any) -> None:
        self._recorder = recorder
        self._run = run
        self._run_tree = run_tree
        self._has_result = False
        self.is_generator = False
        enclosing = [
            span for span in _spans_around(recorder) if _ASYNC_STREAM not in span.attributes
        ]
        outermost = all(span.kind not in ("agent", "llm", "tool") for span in enclosing)
        if run_tree is None or recorder.find(str(run_tree.id)):
            run["id"] = os.urandom(8).hex()
        else:
            run["id"] = str(run_tree.id)
        kind = _runs.kind_of(run["run_type"], outermost=outermost)
        self.span = Span(id=run["id"], kind=kind, name=run["name"])
        self._prompt_steps = _runs.read_inputs(self.span, run)
        self.span.parent_id = enclosing[0].id if enclosing else None
        recorder.start(self.span)

    def enter_if_streamed(self) -> None:
        """Enter an async stream's span, so that the HTTP hook's record of it counts once."""
        if _ASYNC_STREAM in self.span.attributes:
            with self._recorder.guard():
                self._recorder.start(self.span)

    def record_result(self, value: Any, error: BaseException | None) -> None:
        """Take the function's result.

        This is called a second time with what ``process_outputs`` made of the result. That is used
        only for a model call, where it may be the one form that can be read.
        """
        run = self._run
        is_processed = self._has_result
        self._has_result = True
        if error is not None and (is_processed or value is None):
            return
        if is_processed and run["run_type"] != "llm":
            return
        with self._recorder.guard():
            outputs = _copy_outputs(value, run["run_type"], streamed=self.is_generator)
            if not _runs.has_reply(run.get("outputs")):
                run["outputs"] = outputs
            elif outputs and outputs.get("usage_metadata"):
                run["extra"]["metadata"]["usage_metadata"] = outputs["usage_metadata"]

    def end_block(self, error: BaseException | None) -> None:
        """End a ``trace()`` block, whose code has written on the run itself."""
        with self._recorder.guard():
            run = self._run
            tree = self._run_tree
            # Read only the added inputs. The others may have changed since, as message lists do.
            known = run.get("inputs", {})
            if added := {k: v for k, v in (tree.inputs or {}).items() if k not in known}:
                run["inputs"] = known | _copy_each(added, run["run_type"])
                self._prompt_steps = _runs.read_inputs(self.span, run)
            if tree.outputs:
                run["outputs"] = _copy_each(tree.outputs, run["run_type"])
        self.end(error)

    def end(self, error: BaseException | None) -> None:
        span = self.span
        if span.ended_at is not None:
            return
        with self._recorder.guard():
            control_status = None if error is None else control_flow_status(error)
            if control_status == "paused" or getattr(error, "ls_run_status", None) == "interrupted":
                span.status = "paused"
                error = None
            # A caller may close a generator once it has what it needs, which is no failure.
            self._recorder.end(span, None if control_status else error)
            if self._run_tree is not None:
                self._run["extra"]["metadata"] |= _copy_metadata(self._run_tree.metadata)
                self._run["error"] = None if span.error else snapshot(self._run_tree.error)
            for inner in (*self._prompt_steps, *_runs.read_outputs(span, self._run)):
                self._recorder.end(self._recorder.start(inner, enter=False))


def start_function(recorder: Recorder, func: Any, call: Mapping[str, Any], run_tree: Any) -> Step:
    """Start the step of a @traceable function, from the arguments of ``_setup_run``."""
    options = call["container_input"]
    extra = call.get("langsmith_extra") or {}
    run_type = options.get("run_type") or "chain"
    arguments = arguments_of(func, call["args"], call["kwargs"])
    # Only LangSmith's client wrappers have this. It gives the provider and the model.
    describe_model = options.get("invocation_params_fn")
    metadata = {
        **(extra.get("metadata") or {}),
        **(get_tracing_context().get("metadata") or {}),
        **(options.get("metadata") or {}),
        **(describe_model(arguments) if describe_model else {}),
    }
    run = {
        "name": str(extra.get("name") or options.get("name") or name_of(func)),
        "run_type": run_type,
        "inputs": _copy_each(arguments, run_type),
        "extra": {"metadata": _copy_metadata(metadata)},
    }
    step = Step(recorder, run, run_tree)
    step.is_generator = inspect.isgeneratorfunction(func) or inspect.isasyncgenfunction(func)
    if describe_model and arguments.get("stream") is True and is_async(func):
        step.span.attributes[_ASYNC_STREAM] = True
    return step


def start_block(recorder: Recorder, run_tree: Any) -> Step:
    """Start the step of a ``trace()`` block, which has a run even when tracing is off."""
    run = {
        "name": run_tree.name,
        "run_type": run_tree.run_type,
        "inputs": _copy_each(run_tree.inputs or {}, run_tree.run_type),
        "extra": {"metadata": _copy_metadata(run_tree.metadata)},
    }
    if not run["inputs"]:  # not the same as a call with no arguments
        del run["inputs"]
    return Step(recorder, run, run_tree)


def is_middleware(options: Mapping[str, Any]) -> bool:
    """Recognise LangChain's middleware, which is @traceable. LangChain's hook records it."""
    return options.get("run_type") == "chain" and (options.get("name") or "").endswith(_MIDDLEWARE)


def _spans_around(recorder: Recorder) -> Iterator[Span]:
    span = recorder.enclosing()
    while span is not None:
        yield span
        span = recorder.find(span.parent_id)


def name_of(func: Any) -> str:
    while not hasattr(func, "__name__") and hasattr(func, "func"):  # a partial
        func = func.func
    return str(getattr(func, "__name__", type(func).__name__))


def arguments_of(func: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Return what the caller passed, by name. Defaults are left out, as in a model's request."""
    signature = inspect.signature(func)
    try:
        bound = signature.bind_partial(*args, **kwargs).arguments
    except TypeError:  # the call itself will say so
        return {"args": args, **kwargs} if args else dict(kwargs)
    named: dict[str, Any] = {}
    for name, value in bound.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named |= value
        elif name not in ("self", "cls", "run_tree") and not _is_langchain_config(name, value):
            named[name] = value
    return {name: value for name, value in named.items() if type(value).__name__ not in _NOT_GIVEN}


def _copy_each(values: Mapping[str, Any], run_type: str) -> Json:
    return {str(name): _copy(value, run_type) for name, value in values.items()}


def _copy_metadata(values: Mapping[str, Any]) -> Json:
    """Take only what is read: LangSmith adds its settings and the environment to the rest."""
    return {key: snapshot(values[key]) for key in METADATA_KEYS if values.get(key) is not None}


def _copy_outputs(value: Any, run_type: str, *, streamed: bool) -> Json:
    """As LangSmith does, put anything but a mapping under "output"."""
    is_text = streamed and isinstance(value, list) and all(isinstance(v, str) for v in value)
    if is_text and run_type != "retriever":
        value = "".join(value)
    data = _copy(value, run_type)
    # A tool's own key named "output" must not be taken for the wrapping.
    is_mapping = isinstance(data, dict) and (run_type == "llm" or isinstance(value, dict))
    return data if is_mapping and run_type != "tool" else {"output": data}


def _copy(value: Any, run_type: str) -> Any:
    """Copy an argument or a result as JSON. An object that is no evidence becomes a placeholder."""
    if run_type == "embedding" or (
        run_type not in _READ_IN_FULL and not isinstance(value, _PLAIN_TYPES)
    ):
        # A chain passes clients, states and lazy results, which are large and no evidence.
        return value if isinstance(value, str) else _placeholder(value)
    data = snapshot(_without_warnings(value))
    if run_type != "tool" and isinstance(data, str) and not isinstance(value, str):
        return _placeholder(value)  # an object's description is neither a reply nor a document
    return data


def _placeholder(value: Any) -> Json:
    return {"object": type(value).__name__}


def _without_warnings(value: Any) -> Any:
    """Dump the OpenAI SDK's structured replies, whose ``parsed`` field makes Pydantic warn."""
    if isinstance(value, list):
        return [_without_warnings(item) for item in value]
    if type(value).__name__.startswith("Parsed") and hasattr(value, "model_dump"):
        return value.model_dump(mode="json", warnings=False)
    return value


def _is_langchain_config(name: str, value: Any) -> bool:
    return name == "config" and isinstance(value, dict) and "callbacks" in value
