"""``with heeler.capture() as captured:``, which records what an agent does inside the block.

A capture has a root span of its own, so all that ran in the block makes one trace. If it has a
store and the process ends inside the block, the run is stored as far as it got.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy, deepcopy
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from heeler._assembly.assemble import assemble
from heeler._capture import generators, hooks, missed_steps, processes
from heeler._capture.keeping import KEEP_KEY, Keep, check_keep, keeper, readable_line
from heeler._capture.recorder import Recorder, snapshot
from heeler._capture.recording import Place, Recording, here, new_id
from heeler._capture.threads import follow_threads
from heeler._errors import BadArgumentError, HeelerError
from heeler._files import write_whole
from heeler._reading.paths import StrPath
from heeler._registry import load_plugin
from heeler._schema.spans import Run, Span, SpanKind
from heeler._schema.trace import AgentTrace
from heeler._stores import Location, Store

Destination = Store | Location | Literal[True]
"""True is HEELER_DB, or else the user's own store."""

_UNNAMED = "capture"
_SAW_NOTHING = (
    "the capture saw nothing; call the agent inside the block, and check with `heeler adapters` "
    "that its framework has a hook, or mark its steps with heeler.span()"
)
_CUT_SHORT = "the process ended while the run was still going"


class _Sender(Protocol):
    """Writes runs to stores. The toolkit has it, and it is loaded once a capture has a store."""

    def begin(
        self, run_id: str, run_so_far: Callable[[], Run], store: Destination, keep: Keep
    ) -> None:
        """Note a run that has begun, so that it is stored as it stands if the process ends."""

    def claim(self, run_id: str) -> bool:
        """Say whether a run that is ending is still the caller's to send."""

    def send(self, run: Run, store: Destination, keep: Keep) -> None: ...


class Capture:
    """What ran inside one ``with`` block. Once the block has ended, ``trace`` has all of it."""

    def __init__(
        self,
        run: Run,
        adapters: frozenset[str] | None,
        store: Destination | None,
        keep: Keep,
        kind: SpanKind = "custom",
    ) -> None:
        self._run = run
        self._adapters = adapters
        self._store = store
        self._keep = keep
        self._root = Span(id=run.id, kind=kind, name=run.name or _UNNAMED)
        self._recording: Recording | None = None
        self._outside: Place | None = None
        self._generator: generators.GeneratorCapture | None = None
        self._trace: AgentTrace | None = None

    def __enter__(self) -> Self:
        if self._recording is not None:
            raise HeelerError("a capture can be entered once; call heeler.capture() again")
        follow_threads()
        processes.follow_processes()
        faults = hooks.install(self._adapters)
        outside = generators.current_place()
        if (frame_id := generators.entering_generator()) is not None:
            outside = generators.around_generator(outside)
        self._outside = outside
        self._recording = Recording(self._adapters, outside.recording if outside else None)
        if faults:
            self._recording.gaps["steps"] = "; ".join(faults.values())
        place = Place(self._recording, outside.entered if outside else None)
        here.set(place)
        if frame_id is not None:
            self._generator = generators.follow(frame_id, place)
        if self._keep == "hashes":  # after the place is set, so that this capture is marked too
            keep_only_hashes()
        missed_steps.opened(self._recording)
        self._start_root(self._recording)
        if self._store is not None:  # last, since from now on another thread may copy the run
            run_so_far = partial(self._run_so_far, self._recording)
            _sender().begin(self._run.id, run_so_far, self._store, self._keep)
        return self

    def _start_root(self, recording: Recording) -> None:
        Recorder(None, recording).start(self._root)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._recording is None:
            return
        # First, so that a thread that is ending the process cannot copy a half-closed run.
        store = self._store if self._store is not None and _sender().claim(self._run.id) else None
        # Not a reset by token, which fails if a fixture or a generator ends in another context.
        if (place := here.get()) and place.recording is self._recording:
            here.set(self._outside)
        if self._generator is not None:
            generators.stop_following(self._generator)
        self._outside = self._generator = None
        # These two may add gaps, which closing the recording moves into the run.
        missed_steps.closed(self._recording)
        processes.closed(self._recording)
        Recorder(None, self._recording).end(self._root, None if kind is GeneratorExit else error)
        self._close(self._recording, self._run)
        if store is not None:
            _sender().send(self._run, store, self._keep)

    def _close(self, recording: Recording, run: Run) -> None:
        spans = recording.close(run).spans
        if len(spans) == 1:
            run.gaps.setdefault("steps", _SAW_NOTHING)
        names = (span.name for span in spans if span.kind in ("agent", "custom"))
        run.name = run.name or next((n for n in names if n != _UNNAMED), None)
        if recording.keeps_only_hashes:
            run.metadata[KEEP_KEY] = "hashes"

    def _run_so_far(self, recording: Recording) -> Run:
        """Return a closed copy of the run, for a process that is ending while the block runs on."""
        processes.closed(recording)
        recording = copy(recording)
        run = deepcopy(self._run)
        recording.state = {}
        self._close(recording, run)
        run.gaps["steps"] = run.gaps["output"] = _CUT_SHORT
        return run

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: Any) -> None:
        self.__exit__(*exception)

    @property
    def trace(self) -> AgentTrace:
        """One trace for the whole block, even if the block raised."""
        if self._recording is None or self._recording.is_open:
            raise HeelerError("the trace is ready when the capture's `with` block has ended")
        if self._trace is None:
            self._trace = assemble(self._run)
        return self._trace

    def save(self, path: StrPath, *, keep: Keep | None = None) -> None:
        """Write the trace in the stored form, for ``heeler run --traces`` or ``heeler.load``.

        ``keep`` is the capture's own unless one is given, so by default secrets are masked.
        """
        keep = self._keep if keep is None else keep
        check_keep(keep)
        write_whole(Path(path), [readable_line(keeper(keep)(self.trace))])


def capture(
    name: str | None = None,
    *,
    metadata: Mapping[str, Any] | None = None,
    session_id: str | None = None,
    adapters: Sequence[str] | None = None,
    store: Destination | None = None,
    keep: Keep = "redacted",
) -> Capture:
    """Record what agents do inside a ``with`` block, in every framework that is imported.

    ``adapters`` limits it to the hooks named. Captures on different threads or tasks stay apart,
    and a capture inside another is recorded by both.

    With ``store``, the trace is also written there, off this thread: to a file, to the URL of a
    database or of `heeler serve`, to an open store, or with True to the default one.

    ``trace`` has the real values. In what is stored or saved, secrets are masked, unless ``keep``
    is "all". With "hashes" it has only those and sizes, and so has every run around this one.
    """
    if adapters is not None:
        hooks.check_names(adapters)
    check_keep(keep)
    if store is not None:
        check_destination(store, keep)
    run = new_run(name, metadata, session_id)
    return Capture(run, None if adapters is None else frozenset(adapters), store, keep)


def new_run(
    name: str | None, metadata: Mapping[str, Any] | None, session_id: str | None = None
) -> Run:
    if name is not None and not isinstance(name, str):
        raise HeelerError("capture() takes a name, and is used as `with heeler.capture():`")
    if metadata is not None and not isinstance(metadata, Mapping):
        raise HeelerError(f"metadata must be a mapping, not {type(metadata).__name__}")
    return Run(
        id=new_id(32),
        spans=[],
        name=name,
        session_id=None if session_id is None else str(session_id),
        metadata={str(key): snapshot(value) for key, value in (metadata or {}).items()},
    )


def keep_only_hashes() -> None:
    """Make every capture that the running code is in, or is working for, keep only hashes.

    Those captures hold its steps, and their own steps hold its input and output, perhaps reworded
    by a model. No search could find all of that text.
    """
    place = generators.current_place()
    own = [place.recording] if place else []
    for innermost in (*own, *missed_steps.open_askers()):
        for recording in innermost.listening(None):
            recording.keeps_only_hashes = True
    processes.note_only_hashes()


def check_destination(store: object, keep: object) -> None:
    check_keep(keep)
    if not (store is True or isinstance(store, str | os.PathLike) or hasattr(store, "save")):
        raise BadArgumentError(f"store must be a file, a URL, a store or True: {store!r}", "store")


@cache
def _sender() -> _Sender:
    sender: _Sender = load_plugin("senders", "stores")
    return sender
