"""The ``with`` block that a cassette and a mock both are, and the order in which they are asked.

Mocks are asked before cassettes, whichever block is the outer one, and otherwise inner blocks
first. The first that answers ends the search. If none does, the call is really made.

A refusal is raised where the call was made, but agents catch errors. So the block remembers the
first, refuses every later call, and raises it again when it ends.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NoReturn, Self, TypeVar

from heeler._capture import processes
from heeler._capture.capture import Capture, new_run
from heeler._capture.generators import current_place
from heeler._capture.patching import set_within
from heeler._capture.recording import Recording, here, now
from heeler._capture.standing_in import ModelReply, ModelRequest, ToolUse
from heeler._errors import HeelerError
from heeler._secrets import masked_text
from heeler_toolkit._cassettes import calls, coverage, steps
from heeler_toolkit._cassettes.calls import ModelCall, ToolCall

T = TypeVar("T")


class RefusedError(HeelerError):
    """A call was stopped, because it is not in the cassette or must not really be made."""


class Block:
    """A cassette or a mock. It can be entered once, and works with or without a capture."""

    is_mock: ClassVar[bool] = False
    is_replaying = False
    """No tool may run, so neither may a child process's, of which the block sees nothing."""

    def __init__(self) -> None:
        self.problem: HeelerError | None = None
        self.is_open = False
        self.covered: set[str] = set()
        """The tools for which a hook has promised to ask the stand-in."""
        self.probably_covered: set[str] = set()
        """The tools that will ask it, unless the app calls their plain functions."""
        self.output_tools: set[str] = set()
        """The covered tools that run nothing, and only carry the model's answer."""
        self._scope: _Scope | None = None
        self._refused_at: str | None = None

    def __enter__(self) -> Self:
        if self._scope is not None:
            raise HeelerError("a cassette or a mock can be entered once; make another")
        self.begin()
        self.is_open = True
        self._scope = _Scope(self)
        self._scope.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        assert self._scope is not None
        self.is_open = False
        if processes.closed(self._scope.recording):
            self.note_step_in_child()
        self._scope.__exit__(kind, error, traceback)
        self.release()
        was_interrupted = not isinstance(error, Exception | BaseExceptionGroup | SystemExit | None)
        if self.problem and not was_interrupted:
            raise self.problem from None
        if error is None:
            self.finish(self._scope)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: Any) -> None:
        self.__exit__(*exception)

    @property
    def recording(self) -> Recording:
        """Has the spans of all that runs in the block."""
        assert self._scope is not None
        return self._scope.recording

    def note_problem(self, why: str) -> None:
        """Have the block raise when it ends, unless it has an earlier reason to."""
        self.problem = self.problem or RefusedError(masked_text(why))

    def refuse(self, why: str) -> NoReturn:
        self.note_problem(why)
        self._refused_at = self._refused_at or now().isoformat()
        for recording in listening_recordings():
            recording.metadata.setdefault(steps.REFUSED_KEY, self._refused_at)
        raise RefusedError(str(self.problem))

    def begin(self) -> None:
        """Prepare, or raise before the agent has started."""

    def release(self) -> None:
        """Undo what ``begin`` changed, however the block has ended."""

    def finish(self, captured: Capture) -> None:
        """End a block in which nothing was raised or refused."""

    def take_tool(self, call: ToolCall) -> None:
        """Answer a call, refuse it, ask to be told how it ends, or leave it alone."""

    def take_model(self, call: ModelCall) -> None:
        """Do for a model's request what ``take_tool`` does for a tool."""

    def take_unreplaceable(
        self, name: str, advice: str, *, is_tool: bool, inside: ToolCall | None
    ) -> None:
        """Refuse a tool or a model that no hook can replace, unless it may really run."""

    def require_same(self, what: str, recorded: Any, live: Any) -> None:
        """Refuse to go on if a replayed result depends on a value that has changed."""

    def cares_about(self, tool: str) -> bool:
        """Say whether it would matter to the block that nothing can stand in for a tool."""
        return False

    def has_recorded(self, tool: str) -> bool:
        return False

    def note_step_in_child(self) -> None:
        """Learn that a child process has used a model or a tool."""


class _Scope(Capture):
    """A capture with no span of its own. It has the hooks installed, and follows the agent."""

    def __init__(self, block: Block) -> None:
        super().__init__(new_run(None, None), adapters=None, store=None, keep="redacted")
        self._block = block

    def _start_root(self, recording: Recording) -> None:
        self.recording = recording
        outer: list[Block] = recording.stand_in.blocks if recording.stand_in else []
        recording.stand_in = _OpenBlocks([self._block, *(b for b in outer if b.is_open)])
        recording.is_replaying = self._block.is_replaying

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A generator with a capture of its own may have been left unfinished in this context.
        place = here.get()
        if place and place.recording.stand_in is self.recording.stand_in:
            here.set(self._outside)
        super().__exit__(kind, error, traceback)


class _OpenBlocks:
    """The ``StandIn`` that hooks get."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = sorted(blocks, key=lambda block: not block.is_mock)
        self.is_replaying = any(block.is_replaying for block in blocks)

    @property
    def needs_no_trace(self) -> bool:
        """Say whether no capture or recording will read the spans of the running code."""
        listening = set(map(id, listening_recordings()))
        unread = {id(block.recording) for block in self.blocks if block.is_replaying}
        return bool(listening) and listening <= unread

    def run_tool(self, use: ToolUse, run: Callable[[], T]) -> T:
        if self._is_under_way(use):
            return run()
        with self._tool_call(use) as call:
            calls.make(call, run)
        result: T = call.result
        return result

    async def arun_tool(self, use: ToolUse, run: Callable[[], Awaitable[T]]) -> T:
        if self._is_under_way(use):
            return await run()
        with self._tool_call(use) as call:
            await calls.make_async(call, run)
        result: T = call.result
        return result

    def call_model(self, request: ModelRequest, send: Callable[[], ModelReply]) -> ModelReply:
        with self._model_call(request) as call:
            calls.make(call, send)
        return self._checked(request, call.result)

    async def acall_model(
        self, request: ModelRequest, send: Callable[[], Awaitable[ModelReply]]
    ) -> ModelReply:
        with self._model_call(request) as call:
            await calls.make_async(call, send)
        return self._checked(request, call.result)

    def cover(self, tools: Iterable[str], *, is_certain: bool = True, runs: bool = True) -> None:
        names = set(tools)
        for block in self.blocks:
            (block.covered if is_certain else block.probably_covered).update(names)
            if not runs:
                block.output_tools.update(names)

    def require_same(self, what: str, recorded: Any, live: Any) -> None:
        for block in self.blocks:
            block.require_same(what, recorded, live)

    def covers(self, tool: str) -> bool:
        return self._is_covered(tool) or coverage.is_marked(tool) or coverage.is_defined(tool)

    def cannot_stand_in(self, name: str, advice: str, *, is_tool: bool = True) -> None:
        inside = calls.enclosing_tool()
        if not (inside and inside.use.name == name):  # or else a hook has asked about it already
            for block in self.blocks:
                block.take_unreplaceable(name, advice, is_tool=is_tool, inside=inside)

    def _has_a_mock(self, tool: str) -> bool:
        return any(block.is_mock and block.cares_about(tool) for block in self.blocks)

    def _is_covered(self, tool: str) -> bool:
        if not any(tool in block.covered for block in self.blocks):
            self.cover(coverage.covered_earlier())
        return any(tool in block.covered for block in self.blocks)

    def _is_under_way(self, use: ToolUse) -> bool:
        """Say whether a second hook has met a call, as with a framework's tool that is marked."""
        running = calls.enclosing_tool()
        if running is None or not calls.is_same_call(running, use):
            return False
        for block in self.blocks:
            if block.is_mock and use.name != running.use.name and block.cares_about(use.name):
                block.refuse(
                    f"the mock for {use.name} cannot be used: the agent knows that tool as "
                    f"{running.use.name}"
                )
        return True

    @contextmanager
    def _tool_call(self, use: ToolUse) -> Iterator[ToolCall]:
        span = steps.span_of(use, self.blocks[0].recording)
        call = ToolCall(use, span, self._has_a_mock, inside=calls.enclosing_tool())
        with set_within(calls.running_tool, call):
            try:
                with calls.ending(call):
                    for block in self.blocks:
                        if call.answer is None:
                            block.take_tool(call)
                    yield call
            finally:
                call.is_over = True

    @contextmanager
    def _model_call(self, request: ModelRequest) -> Iterator[ModelCall]:
        call = ModelCall(request, inside=calls.enclosing_tool())
        with calls.ending(call):
            for block in self.blocks:
                if call.answer is None:
                    block.take_model(call)
            yield call

    def _checked(self, request: ModelRequest, reply: ModelReply) -> ModelReply:
        """Withhold a reply that asks for a tool which nothing can stand in for."""
        if reply.status >= 300:
            return reply
        for tool in set(request.tools_asked_in(reply)):
            if self._is_covered(tool):
                continue
            concerned = [block for block in self.blocks if block.cares_about(tool)]
            if concerned and (advice := self._how_to_cover(tool, request, concerned)):
                for block in concerned:
                    block.take_unreplaceable(
                        tool, advice, is_tool=True, inside=calls.enclosing_tool()
                    )
        return reply

    def _how_to_cover(self, tool: str, request: ModelRequest, concerned: list[Block]) -> str | None:
        """Say what to change if the agent may run a tool with no stand-in asked."""
        was_recorded = any(block.has_recorded(tool) for block in self.blocks)
        if not any(tool in block.probably_covered for block in self.blocks):
            is_unseen = coverage.would_run_unseen(tool, request, was_recorded=was_recorded)
            return coverage.how_to_mark(tool) if is_unseen else None
        if was_recorded:
            return None
        if coverage.is_picked_by_name(tool):
            return f"call it through its tool object, or {coverage.how_to_mark(tool)}"
        if all(block.is_replaying for block in concerned):  # at best, the call would be a miss
            return "the recording has no call to it through its tool object, so make one"
        return None


def listening_recordings() -> list[Recording]:
    """Return the recordings of every capture and block that the running code is in."""
    place = current_place()
    return place.recording.listening(None) if place else []
