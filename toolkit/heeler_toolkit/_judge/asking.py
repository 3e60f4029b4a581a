"""Getting votes on one question: from the cache, or from the model with retries."""

import contextvars
import random
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

from heeler._errors import describe
from heeler._json import dumps
from heeler._models import JudgeCost, Model, ModelError, Reply
from heeler._schema.spans import Span, Usage
from heeler._scorers.prices import NoPriceError, PriceTable, estimate
from heeler_toolkit._judge.cache import Cache
from heeler_toolkit._judge.question import Question, digest_of

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 60.0
_GRACE = 10.0
"""Seconds past its timeout for a model to import its client, and to give up by itself."""


@dataclass(kw_only=True)
class Asker:
    question: Question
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
        if kept := self.cache.get(key):
            with suppress(ModelError):  # a corrupt entry is asked for again
                self.question.check(reply := reply_type.read(kept))
                self.cost += JudgeCost(cached=1)
                return reply.value
        self.cache.put(key, value := self._ask())
        return value

    def _ask(self) -> Any:
        attempt = 0
        while True:
            attempt += 1
            try:
                self.question.check(reply := self._call())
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
            return backoff * random.SystemRandom().uniform(1, 1.5)  # workers must not keep step
        if error.wait > _LONGEST_WAIT:
            raise ModelError(f"{error} (the server asks for a wait of {error.wait:,.0f} s)")
        return error.wait

    def _call(self) -> Reply[Any]:
        """Call the model in a new thread and context, away from any event loop or capture."""
        prompt, reply_type = self.question.prompt, self.question.reply_type
        outcomes: SimpleQueue[Reply[Any] | ModelError] = SimpleQueue()

        def call() -> None:
            try:
                reply = self.model.ask(prompt, reply_type, timeout=self.timeout)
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
