"""Choosing the judge's model, and getting its votes: from the cache, or by calls with retries.

There is no default model, so a trace goes only where the user sends it. Each vote is cached in a
file that is named by a hash of the model, the prompt and the vote's number. A damaged entry of the
cache is asked for again, and a malformed reply is retried at once.
"""

import contextvars
import os
import random
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Protocol, cast

from heeler._capture.recording import Place, Recording, here
from heeler._errors import HeelerError, describe
from heeler._json import dumps
from heeler._models import JudgeCost, Model, ModelError, Prompt, Reply, ReplyType
from heeler._registry import entry_points, load_plugin, warn
from heeler._schema.spans import Span, Usage
from heeler._scorers import parameters
from heeler_toolkit._config import read_config
from heeler_toolkit._judge.question import digest_of
from heeler_toolkit._prices import NoPriceError, PriceTable, estimate

_CACHE_VARIABLE = "HEELER_JUDGE_CACHE"
_FIRST_WAIT = 0.5  # seconds before a retry
_LONGEST_WAIT = 60.0
_GRACE = 10.0
"""Seconds past its timeout for a model to import its client, and to give up by itself."""
_MODEL_VARIABLE = "HEELER_JUDGE_MODEL"
_EXAMPLE = "such as openai:gpt-4o-mini"


def choose_model(given: Any) -> Model:
    """Take a Model, or ``PLUGIN:NAME``, or the user's default. Raise ValueError if none will do."""
    if given is None:
        given = os.environ.get(_MODEL_VARIABLE) or read_config().judge_model
    if given is None:
        raise ValueError(
            f"no model is named; give one ({_EXAMPLE}) as `model`, in {_MODEL_VARIABLE}, or as "
            "judge_model in [tool.heeler]"
        )
    if isinstance(given, str):
        return _model_named(given)
    if isinstance(given, type) or not callable(getattr(given, "ask", None)):
        wrapped = "a Pydantic AI model goes inside heeler_pydantic_ai.PydanticAIModel"
        raise parameters.wrong(f"a name or a heeler.plugin.Model ({wrapped})", given)
    for member in ("name", "identity"):
        if member not in dir(given):  # reading it might make a client
            raise ValueError(f"{type(given).__name__} has no `{member}`; see heeler.plugin.Model")
    return cast(Model, given)


def _model_named(text: str) -> Model:
    plugin, _, name = text.partition(":")
    if plugin not in entry_points("models") or not name.strip():
        starts = " or ".join(f"{known}:" for known in entry_points("models"))
        raise ValueError(f"expected {starts} and then a name, {_EXAMPLE}, but got {text!r}")
    try:
        return cast(Model, load_plugin("models", plugin)(name.strip()))
    except HeelerError as error:
        raise ValueError(str(error)) from None


class Cache:
    """Votes on disk. Threads and processes may share a folder, and no fault here fails a check."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.expanduser().absolute()
        self._warned = False

    def get(self, key: str) -> str | None:
        try:
            return self._path(key).read_text("utf-8")
        except (OSError, UnicodeError):
            return None

    def put(self, key: str, value: Any) -> None:
        path = self._path(key)
        temporary = path.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            self._make_folder()
            temporary.write_bytes(dumps(value))
            temporary.replace(path)
        except OSError as error:
            with suppress(OSError):
                temporary.unlink()
            if not self._warned:
                self._warned = True
                warn(f"the judge's votes cannot be cached in {self._folder}: {error.strerror}")

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.json"

    def _make_folder(self) -> None:
        with suppress(FileExistsError):
            self._folder.mkdir(parents=True)
            (self._folder / ".gitignore").write_text("*\n")  # reasons quote the traces


def choose_cache(setting: bool | str | os.PathLike[str]) -> Cache | None:
    """Return the cache for a judge's ``cache`` setting, or None if caching is off.

    The environment variable can switch any cache off. Its folder is used only if the setting names
    none.
    """
    from_environment = os.environ.get(_CACHE_VARIABLE, "")
    if setting is False or from_environment.lower() in ("off", "false", "no", "0"):
        return None
    if setting is not True:
        return Cache(Path(setting))
    if from_environment:
        return Cache(Path(from_environment))
    return Cache(read_config().root / ".heeler_cache" / "judge")


class Askable(Protocol):
    """A question to the judge, or to a simulated user."""

    prompt: Prompt
    reply_type: ReplyType[Any]

    def check(self, reply: Reply[Any]) -> None:
        """Raise ModelError if a reply has the right shape, but will not do."""


@dataclass(kw_only=True)
class Asker:
    """Puts one question to a model, as often as there are votes, and adds up the cost."""

    question: Askable
    model: Model
    cache: Cache | None
    timeout: float
    retries: int
    prices: PriceTable
    cost: JudgeCost = field(default_factory=JudgeCost)

    def vote(self, number: int) -> Any:
        """Return one reply, or raise ModelError."""
        if self.cache is None or (identity := self.model.identity) is None:
            return self._ask()
        reply_type = self.question.reply_type
        key = digest_of(identity, self.question.prompt, reply_type.schema, number)
        if cached := self.cache.get(key):
            with suppress(ModelError):  # a corrupt entry is asked for again
                reply = reply_type.read(cached)
                self.question.check(reply)
                self.cost += JudgeCost(cached=1)
                return reply.value
        value = self._ask()
        self.cache.put(key, value)
        return value

    def _ask(self) -> Any:
        attempt = 0
        while True:
            attempt += 1
            try:
                reply = self._call()
                self.question.check(reply)
            except ModelError as error:
                self._charge(error.usage)
                time.sleep(self._wait_after(error, attempt))
            else:
                self._charge(reply.usage or Usage())
                return reply.value

    def _wait_after(self, error: ModelError, attempt: int) -> float:
        """Return the seconds until the next attempt, or raise if there is to be none."""
        if not error.retry or attempt > self.retries:
            raise ModelError(f"{error} (after {attempt} attempts)") if attempt > 1 else error
        if error.wait is None:
            backoff = _FIRST_WAIT * 2.0 ** min(attempt - 1, 6)
            return backoff * random.SystemRandom().uniform(1, 1.5)  # so that workers spread out
        if error.wait > _LONGEST_WAIT:
            raise ModelError(f"{error} (the server asks for a wait of {error.wait:,.0f} s)")
        return error.wait

    def _call(self) -> Reply[Any]:
        """Call the model in a new thread and context, away from any event loop or capture.

        The thread gets a recording of its own, which wants no spans. So no capture suspects that it
        has missed the call, and no cassette takes it.
        """
        reply_type = self.question.reply_type
        outcomes: SimpleQueue[Reply[Any] | ModelError] = SimpleQueue()

        def call() -> None:
            here.set(Place(Recording(adapters=frozenset()), None))
            try:
                reply = self.model.ask(self.question.prompt, reply_type, timeout=self.timeout)
                # A plugin may have built the value itself, and building checks no types.
                outcomes.put(reply_type.read(dumps(reply.value).decode(), reply.usage))
            except ModelError as error:
                outcomes.put(error)
            except BaseException as error:
                outcomes.put(ModelError(describe(error), retry=isinstance(error, OSError)))

        contextvars.Context().run(lambda: threading.Thread(target=call, daemon=True).start())
        try:
            outcome = outcomes.get(timeout=self.timeout + _GRACE)
        except Empty:
            raise ModelError(f"no reply within {self.timeout:g} s", retry=True) from None
        if isinstance(outcome, ModelError):
            raise outcome
        return outcome

    def _charge(self, usage: Usage | None) -> None:
        if usage is None:
            self.cost += JudgeCost(calls=1)
            return
        dollars = usage.cost_usd
        if dollars is None:
            with suppress(NoPriceError, ValueError):  # the latter for counts that do not add up
                call = Span(id="", kind="llm", name="judge", model=self.model.name)
                dollars = estimate(call, usage, self.prices)
        self.cost += JudgeCost(
            calls=1,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            estimated_usd=dollars,
        )
