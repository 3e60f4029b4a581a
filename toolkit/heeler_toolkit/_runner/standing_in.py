"""One run of a case, with its cassette and its mocks around all of its turns.

A block raises its problem when it ends. Here that becomes part of the run, so that the other runs
go on. A cassette's miss stops the run, which is then inconclusive. A mock that cannot be used, a
recording that is not written or a simulated user whose model fails is an error, since the suite has
not done what it was asked.
"""

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import NamedTuple

from heeler._capture.keeping import RECORDING_KEY
from heeler._errors import HeelerError
from heeler._schema.trace import AgentTrace
from heeler._text import listing, quote
from heeler_toolkit._cassettes.blocks import Block
from heeler_toolkit._cassettes.mocks import ModelMock, tools_passed_over
from heeler_toolkit._cassettes.recording import Recorder
from heeler_toolkit._cassettes.replaying import NO_LATENCY, Player
from heeler_toolkit._runner.cassette_files import readable_among
from heeler_toolkit._runner.cassettes import RunCassette
from heeler_toolkit._runner.origin import TIMED_OUT_KEY, UNMOCKED_KEY
from heeler_toolkit._runner.stopped import mark_stopped
from heeler_toolkit._runner.user import USER_ADDRESS
from heeler_toolkit._suites.case import TestCase, mocks_of

Save = Callable[[list[AgentTrace]], None]


class Outcome(NamedTuple):
    turns: list[AgentTrace]
    error: str | None = None
    """Why a mock could not be used, the recording was not written, or the user failed."""


class _TimedOutError(Exception):
    """Leaves the blocks without their last checks, which a run that was cut short would fail."""


class _NotRecordedError(HeelerError):
    """Leaves the recording's block without writing the file."""


class RunWithStandIns:
    """Makes one run. ``save`` is given the turns so far, after each turn and at the end."""

    def __init__(self, case: TestCase, cassette: RunCassette | None, save: Save) -> None:
        self._case = case
        self._cassette = cassette
        self._save = save
        self._turns: list[AgentTrace] = []
        self._mocks = [mock.block() for mock in mocks_of(case)]
        self._player: Player | None = None
        self._recorder: Recorder | None = None
        if cassette and cassette.loaded:
            self._player = Player(cassette.options, cassette.loaded)
        elif cassette:
            self._recorder = Recorder(cassette.options)
            if incident := cassette.incident:
                self._player = Player(incident.options, incident.loaded)

    async def run(self, converse: Callable[[Save], Awaitable[list[AgentTrace]]]) -> Outcome:
        if not (self._cassette or self._mocks or self._case.user):
            return Outcome(await converse(self._save))
        error = None
        try:
            await self._converse_in_blocks(converse)
        except _TimedOutError:
            pass
        except HeelerError as raised:
            if not self._turns:
                raise
            error = self._error_from(raised)
        if self._cassette and not (self._recorder and error):
            self._cassette.was_used = True
        if tools := tools_passed_over(self._mocks):
            self._turns[-1].metadata = {**self._turns[-1].metadata, UNMOCKED_KEY: listing(tools)}
        self._mark_and_save()
        return Outcome(self._turns, error)

    async def _converse_in_blocks(
        self, converse: Callable[[Save], Awaitable[list[AgentTrace]]]
    ) -> None:
        """A mistake in a mock must keep the file from being written, so the mocks end first.

        A recorder is inside an incident's player, since it sees only what no inner block answers.
        """
        with ExitStack() as blocks:
            for block in filter(None, (self._player, self._recorder, *self._mocks)):
                blocks.enter_context(block)
            self._turns = await converse(self._after_turn)
            if self._recorder and (why := self._why_not_to_record(self._recorder)):
                raise _NotRecordedError(self._not_written(why))
            if self._turns[-1].metadata.get(TIMED_OUT_KEY):
                raise _TimedOutError

    def _after_turn(self, turns: list[AgentTrace]) -> None:
        """End the conversation at a refusal, even if the agent has swallowed it."""
        self._turns = turns
        self._mark_and_save()
        if refusal := self._refusal():
            raise refusal

    def _refusal(self) -> HeelerError | None:
        blocks: list[Block | None] = [*self._mocks, self._player]
        return next((block.problem for block in blocks if block and block.problem), None)

    def _error_from(self, raised: HeelerError) -> str | None:
        """Return the run's error, or None if it was only stopped by a miss in a replay."""
        if any(mock.problem for mock in self._mocks):
            return str(self._refusal())
        if miss := self._refusal():
            return self._not_written(str(miss)) if self._recorder else None
        why = str(raised)
        is_recorders = self._recorder is not None and raised is self._recorder.problem
        if is_recorders or isinstance(raised, _NotRecordedError):
            return why
        last = self._turns[-1]
        if last.status == "error":
            why += f"\nThe run ended in an error: {quote(last.error or 'no message')}"
        mark_stopped(last, why)  # so that the saved run cannot pass either
        return why

    def _why_not_to_record(self, recorder: Recorder) -> str | None:
        """Recognise a run that did not get as far as its model, as happens with no key."""
        last = self._turns[-1]
        if last.metadata.get(TIMED_OUT_KEY):
            return f"the run {last.error}"
        calls = [entry for outer in recorder.calls for entry in outer.with_inner_calls()]
        calls = [entry for entry in calls if entry.model != USER_ADDRESS]
        has_model_mock = any(isinstance(mock, ModelMock) for mock in mocks_of(self._case))
        if has_model_mock or any(entry.model for entry in calls):
            return None
        assert self._cassette is not None
        earlier = readable_among([self._cassette.options.path])
        old_calls = [entry for contents in earlier for entry in contents.all_calls()]
        had_model_calls = any(entry.model not in (None, USER_ADDRESS) for entry in old_calls)
        if last.status == "error":
            is_a_result = bool(calls) or (self._case.expect_error and not old_calls)
            if had_model_calls or not is_a_result:
                return f"the run ended in an error before any model call: {quote(last.error)}"
        elif had_model_calls:
            return "the run made no model call, as it had before; if that is meant, delete the file"
        return None

    def _not_written(self, why: str) -> str:
        assert self._cassette is not None
        return f"{self._cassette.options.path} was not written: {why}"

    def _mark_and_save(self) -> None:
        """Mark the turns, also those that made no call, or that the agent built by itself."""
        cassette = self._cassette
        if cassette and cassette.loaded and cassette.options.mode == "replay":
            # Runs that were recorded apart are two runs, even if they came out the same.
            recording = cassette.loaded.id + (f"-{cassette.number}" if cassette.number > 1 else "")
            for turn in self._turns:
                turn.metadata = {**turn.metadata, RECORDING_KEY: recording}
                turn.gaps = turn.gaps | {"timing": NO_LATENCY}
                turn.total_latency_ms = None
        if refusal := self._refusal():
            mark_stopped(self._turns[-1], str(refusal))
        self._save(self._turns)
