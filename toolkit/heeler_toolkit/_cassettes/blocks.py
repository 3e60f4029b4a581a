"""The ``with`` block that a cassette and a mock both are.

A refusal is raised where the call was made, but agents catch errors. So the block remembers the
first, refuses every later call, and raises it again when it ends.
"""

from typing import Any, ClassVar, NoReturn, Self

from heeler._capture import processes
from heeler._capture.capture import Capture, new_run
from heeler._capture.generators import current_place
from heeler._capture.recording import Recording, here, now
from heeler._errors import HeelerError
from heeler._secrets import masked_text
from heeler_toolkit._cassettes import steps
from heeler_toolkit._cassettes.calls import ModelCall, OpenBlocks, ToolCall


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
        recording.stand_in = OpenBlocks([self._block, *(b for b in outer if b.is_open)])
        recording.is_replaying = self._block.is_replaying

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A generator with a capture of its own may have been left unfinished in this context.
        place = here.get()
        if place and place.recording.stand_in is self.recording.stand_in:
            here.set(self._outside)
        super().__exit__(kind, error, traceback)


def listening_recordings() -> list[Recording]:
    """Return the recordings of every capture and block that the running code is in."""
    place = current_place()
    return place.recording.listening(None) if place else []
