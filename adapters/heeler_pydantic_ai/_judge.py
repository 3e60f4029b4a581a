"""Any Pydantic AI model as a judge. This module imports without the framework."""

import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from heeler.plugin import ModelError, Prompt, Reply, ReplyType, Usage, as_text
from heeler_pydantic_ai._messages import read_usage

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from pydantic_ai.models import Model
    from pydantic_ai.usage import RunUsage

T = TypeVar("T")


class PydanticAIModel:
    """A Pydantic AI model: its name, the model itself, or a function that makes it.

    Most models do not pickle, so for worker processes give a name or a function.
    """

    def __init__(self, model: "str | Model | Callable[[], Model]") -> None:
        if isinstance(model, str) and "://" in model:  # Hugging Face's client sends its key there
            raise ModelError("a Pydantic AI model's name may not hold a URL; use openai:NAME@URL")
        self._given = model
        self._models_by_process: dict[int, Model] = {}
        """A forked process must not share its parent's connections."""

    @property
    def name(self) -> str:
        return self._model.model_name

    @property
    def identity(self) -> str | None:
        model = self._model
        systems = model.system.replace("fallback:", "").split(",")
        if {"test", "function"}.intersection(systems):  # scripted models must not be cached
            return None
        return as_text(["pydantic-ai", model.system, self.name, model.base_url, model.settings])

    def ask(self, prompt: Prompt, reply_type: ReplyType[T], *, timeout: float) -> Reply[T]:
        import asyncio

        model = self._model  # first, since it says so if the framework is missing
        from pydantic_ai import Agent, ModelSettings, StructuredDict
        from pydantic_ai.usage import RunUsage

        shape = StructuredDict(reply_type.schema, name="verdict")
        agent = Agent(model, instructions=prompt.instructions, output_type=shape, retries=0)
        agent.instrument = False
        settings = ModelSettings()
        used = RunUsage()
        if prompt.temperature is not None:
            settings["temperature"] = prompt.temperature

        async def run() -> Any:
            # Leaving an agent closes its model's connections, unless those are the user's.
            closing = nullcontext() if model is self._given else agent
            async with closing, asyncio.timeout(timeout):
                return (await agent.run(prompt.data, model_settings=settings, usage=used)).output

        try:
            output = asyncio.run_coroutine_threadsafe(run(), _loop(os.getpid())).result()
        except TimeoutError:
            raise ModelError(f"no reply within {timeout:g} s", retry=True) from None
        except Exception as error:
            raise _without_key(_model_error(error, used), model) from error
        return reply_type.read(output, _usage(used))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_models_by_process": {}}

    def __repr__(self) -> str:
        given = self._given
        name = getattr(given, "model_name", None) or getattr(given, "__name__", given)
        return f"PydanticAIModel({name!r})"

    @property
    def _model(self) -> "Model":
        if os.getpid() not in self._models_by_process:
            self._models_by_process[os.getpid()] = _make(self._given)
        return self._models_by_process[os.getpid()]


def _make(given: Any) -> "Model":
    try:
        from pydantic_ai.models import Model, infer_model
    except ImportError:
        advice = 'install the `pydantic-ai` extra (in a clone: pip install ".[pydantic-ai]")'
        raise ModelError(f"pydantic_ai is missing; {advice}") from None

    if isinstance(given, Model):
        return given
    try:
        model = infer_model(given() if callable(given) else given)
    except Exception as error:
        raise ModelError(f"{type(error).__name__}: {error}") from error
    client: Any = getattr(model, "client", None)
    if isinstance(given, str) and hasattr(client, "max_retries"):
        client.max_retries = 0  # Heeler retries, and counts each call
    return model


@cache
def _loop(process: int) -> "AbstractEventLoop":
    """Return this process's event loop for judging, as a client's connections belong to one loop.

    ``process`` is only the cache's key, so that a forked process starts a loop of its own.
    """
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="heeler-judge", daemon=True).start()
    return loop


def _model_error(error: Exception, used: "RunUsage") -> ModelError:
    from pydantic_ai.exceptions import ModelHTTPError, UnexpectedModelBehavior, UserError

    if isinstance(error, ModelHTTPError):
        response = getattr(error.__cause__, "response", None)  # older releases keep no headers
        headers = getattr(error, "headers", None) or getattr(response, "headers", {})
        return ModelError.from_http(error.status_code, error.body, headers)
    if isinstance(error, UnexpectedModelBehavior):
        problem = f"a malformed reply: {error.message}"
        return ModelError(problem, retry=True, wait=0, usage=_usage(used))
    return ModelError(f"{type(error).__name__}: {error}", retry=not isinstance(error, UserError))


def _without_key(error: ModelError, model: "Model") -> ModelError:
    key = getattr(getattr(model, "client", None), "api_key", None)
    if isinstance(key, str) and len(key) >= 8:
        error.args = (str(error).replace(key, "[masked]"),)
    return error


def _usage(used: "RunUsage") -> Usage:
    # Pydantic AI writes 0 for a count that it was not given.
    usage = read_usage(used) if used.input_tokens else None
    return usage or Usage()
