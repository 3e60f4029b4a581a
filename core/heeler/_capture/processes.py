"""Learning that a child process made a step, which its parent's capture cannot record.

A capture that starts a process, or gives one a job, makes an empty file and tells the child its
path. The child writes one byte there if it makes a step, and nothing of the step itself. So a tool
that only computes in other processes leaves its capture whole. Another byte says that a run in the
child keeps only hashes.
"""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from heeler._capture import hooks
from heeler._capture.generators import current_place
from heeler._capture.patching import Method, patch
from heeler._capture.recording import Place, Recording, here
from heeler._capture.threads import carried

_VARIABLE = "HEELER_PARENT_CAPTURE"
_PREFIX = "heeler-child-steps-"
_REPLAYING = "-replaying"
"""How a file's name ends if the parent is replaying a cassette, so that no step may be made."""
_STEP = b"!"
_ONLY_HASHES = b"#"
_ADVICE = "run that work on a thread, or capture it in that process and heeler.join the traces"

_files: dict[Recording, str] = {}
"""In a parent, the file of each open capture that has children."""
_parents_files: list[str] = list(filter(None, os.environ.get(_VARIABLE, "").split(os.pathsep)))
"""In a child, the file of each capture that it works for."""
_marks_written: set[tuple[str, bytes]] = set()
_files_given_to: "WeakKeyDictionary[Any, list[str]]" = WeakKeyDictionary()
"""The files that each child was started with."""
_files_for_fork: list[str] = []


def follow_processes() -> None:
    """Patch the ways to start a process or give it a job. Each capture calls this."""
    _patch_the_standard_library()
    # joblib keeps its workers, so those that one capture started serve the next.
    for name in ("joblib.externals.loky.process_executor", "loky.process_executor"):
        if executor := getattr(sys.modules.get(name), "ProcessPoolExecutor", None):
            patch(executor, "submit", _wrap_submit)


@cache
def _patch_the_standard_library() -> None:
    import subprocess
    from multiprocessing import pool, process, queues

    patch(subprocess.Popen, "__init__", _wrap_popen)
    patch(process.BaseProcess, "start", _wrap_start)
    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        patch(pool.Pool, name, _wrap_submit)
    for kind in (queues.Queue, queues.JoinableQueue):
        patch(kind, "put", _wrap_put)
    with suppress(RuntimeError):  # it cannot be imported once the interpreter is shutting down
        from concurrent.futures import ProcessPoolExecutor

        patch(ProcessPoolExecutor, "submit", _wrap_submit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


def note_step() -> None:
    """Tell the captures of parent processes, once, that they have missed a step."""
    if _parents_files:
        _tell_parents(_STEP)


def parent_is_replaying() -> bool:
    return any(name.endswith(_REPLAYING) and Path(name).exists() for name in _parents_files)


def note_only_hashes() -> None:
    """Tell the captures of parent processes that a run inside them keeps only hashes."""
    _tell_parents(_ONLY_HASHES)


def _tell_parents(mark: bytes) -> None:
    for name in _parents_files:
        if (name, mark) not in _marks_written and Path(name).name.startswith(_PREFIX):
            _marks_written.add((name, mark))
            # The file is gone once its capture has ended, and is not made again.
            with (
                suppress(OSError),
                os.fdopen(os.open(name, os.O_WRONLY | os.O_APPEND), "wb") as file,
            ):
                file.write(mark)


def closed(recording: Recording) -> bool:
    """Read a closing capture's file and delete it. Say whether a child has made a step."""
    mark = b""
    if (path := _files.pop(recording, None)) is not None:
        with suppress(OSError):
            mark = Path(path).read_bytes()
            recording.keeps_only_hashes |= _ONLY_HASHES in mark
            if _STEP in mark:
                recording.gaps.setdefault("steps", f"a child process made a step; {_ADVICE}")
            Path(path).unlink()
    return _STEP in mark


def _files_for_a_child() -> list[str]:
    """Return a file for each capture that the running code is in."""
    place = current_place()
    recordings = place.recording.listening(None) if place else []
    for recording in recordings:
        if recording not in _files:
            import tempfile

            suffix = _REPLAYING if recording.is_replaying else ""
            try:
                descriptor, _files[recording] = tempfile.mkstemp(suffix, _PREFIX)
                os.close(descriptor)
            except OSError:
                recording.gaps.setdefault("steps", f"a child process ran unseen; {_ADVICE}")
    return [*_parents_files, *(_files[r] for r in recordings if r in _files)]


class _ParentRecording(Recording):
    """The parent's capture, in a child. It records nothing, but has every hook installed."""

    def __init__(self) -> None:
        super().__init__()
        self.is_open = False

    def listening(self, adapter: str | None) -> list[Recording]:
        return [] if adapter is None else [self]


def _run_in_child(files: list[str], function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Run a child's work with hooks installed, so that its steps are noted in ``files``."""
    before = list(_parents_files)
    _parents_files[:] = files
    token = here.set(Place(_ParentRecording(), None))
    try:
        hooks.install(None)
        return function(*args, **kwargs)
    finally:
        here.reset(token)
        _parents_files[:] = before
        _marks_written.clear()


def _wrap_start(original: Method) -> Method:
    def start(process: Any) -> Any:
        if not (files := _files_for_a_child()):
            return original(process)
        process.run = partial(_run_in_child, files, process.run)
        try:
            return original(process)
        finally:
            del process.run
            _files_given_to[process] = files

    return start


def _wrap_submit(original: Method) -> Method:
    def submit(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        from multiprocessing.pool import ThreadPool

        if args and isinstance(pool, ThreadPool):
            args = (carried(args[0], is_job=True), *args[1:])
        elif args and (files := _files_for_a_child()):
            args = (partial(_run_in_child, files, args[0]), *args[1:])
        elif "func" in kwargs and not args:
            return submit(pool, kwargs.pop("func"), **kwargs)
        return original(pool, *args, **kwargs)

    return submit


def _wrap_put(original: Method) -> Method:
    def put(queue: Any, obj: Any, *args: Any, **kwargs: Any) -> Any:
        """Report a gap if no child has the capture's file, as when all started before it."""
        place = here.get()
        # An executor's own queue is a subclass, and its jobs have been told.
        is_plain = type(queue).__module__ == "multiprocessing.queues"
        if place and is_plain and not isinstance(obj, logging.LogRecord):
            children = sys.modules["multiprocessing"].active_children()
            known = {file for child in children for file in _files_given_to.get(child, ())}
            for recording in place.recording.listening(None):
                if children and _files.get(recording) not in known:
                    why = f"work went on a queue to another process, unseen; {_ADVICE}"
                    recording.gaps.setdefault("steps", why)
        return original(queue, obj, *args, **kwargs)

    return put


def _wrap_popen(original: Method) -> Method:
    def init(process: Any, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 or "args" in kwargs:  # or else the environment may be given by position
            given = kwargs.get("env")
            # An environment that the caller chose from nothing is left exactly as it is.
            inherits = given is None or os.environ.keys() <= given.keys()
            if inherits and (files := _files_for_a_child()):
                kwargs["env"] = {**(given or os.environ), _VARIABLE: os.pathsep.join(files)}
        return original(process, *args, **kwargs)

    return init


def _before_fork() -> None:
    _files_for_fork[:] = _files_for_a_child()


def _after_fork() -> None:
    _parents_files[:] = _files_for_fork
    _files.clear()  # they are the parent's to read and to delete
