"""Finishing some work before the process ends in a way that runs no exit handlers.

Those ways are ``os._exit`` and a SIGTERM that nothing handles. The process may send that to itself:
uvicorn drains its requests, puts the default action back, and raises the signal again. The
functions that do these things are wrapped, so that they finish the work first.

A SIGTERM from outside is held back while there is work. A thread looks for it, finishes the work
and sends it again. To the application, the signal just comes a little later. That thread needs the
GIL, so the signal is not held for the agent's own code, which may hang in C and keep the GIL.

``signal.signal`` cannot hold it back. It works on the main thread alone, its handler cannot run
while that thread is in a C call, and an application that calls the handler that it replaced would
call ours. ``faulthandler`` can crash on the stack that it interrupts. So the handler is the C
library's ``sigignore``, which is safe to call at any moment. All it does is mark the signal as
ignored, and that mark shows that the signal has come.
"""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from types import ModuleType
from typing import Any

from heeler._capture.patching import Method, patch
from heeler._forking import in_each_child

_kill = os.kill  # as it is before it is wrapped
_POLL_SECONDS = 0.02
_LONGEST_BLOCK = 10.0
"""The seconds for which ``note_work`` may block. Its caller may hold a lock that the work needs,
such as a logger's, so waiting for ever could deadlock."""


_can_hold_sigterm = False
with suppress(ImportError, AttributeError, TypeError):  # Windows, or a Python without ctypes
    from ctypes import CDLL, PYFUNCTYPE, c_int, c_size_t, c_void_p, cast, pythonapi

    _HOLDING = cast(CDLL(None).sigignore, c_void_p).value
    _get_action = PYFUNCTYPE(c_size_t, c_int)(("PyOS_getsig", pythonapi))
    _set_action = PYFUNCTYPE(c_size_t, c_int, c_size_t)(("PyOS_setsig", pythonapi))
    _can_hold_sigterm = True


class Termination:
    """Calls ``finish`` before the process ends. Nothing is changed until work is expected.

    ``finish`` is told whether the end is certain. A container's first process outlives a signal.
    """

    _is_prepared: bool
    _may_be_held: bool

    def __init__(self, has_work: Callable[[], bool], finish: Callable[[bool], None]) -> None:
        self._has_work = has_work
        self._finish = finish
        self._reset()
        in_each_child(self._reset_in_child)

    def expect_work(self) -> None:
        """Wrap the functions that end the process, once. SIGTERM is not held back yet."""
        if not self._is_prepared:
            with self._lock:
                if not self._is_prepared:
                    self._prepare()

    def note_work(self) -> None:
        """Call this after adding work, to hold SIGTERM back. It blocks if the process is ending."""
        if not self._lock.acquire(timeout=_LONGEST_BLOCK):
            return
        try:
            self.expect_work()
            if self._has_thread:
                self._check_signal()
                if not self._needs_polling.is_set():
                    self._needs_polling.set()
        finally:
            self._lock.release()

    def note_idle(self) -> None:
        """Call this when the work may be done. It releases SIGTERM, or obeys one that has come."""
        if self._needs_polling.is_set() and not self._has_work():
            with self._lock:
                self._check_signal()

    def _check_signal(self) -> None:
        """Hold the signal if there is work, or else release it. If it has come, finish and exit."""
        has_work = self._has_work()
        if has_work:
            self._may_be_held |= _hold_sigterm()
        if self._may_be_held:
            was_released = not has_work and _release_sigterm()
            if _sigterm_has_come():
                self._finish_and_end(_kill, os.getpid(), signal.SIGTERM)
            # The signal may come just as it is released, so one more check must follow a release.
            self._may_be_held = has_work or was_released

    def _poll_signal(self) -> None:
        while self._needs_polling.wait():
            time.sleep(_POLL_SECONDS)
            with self._lock:
                self._check_signal()
                if not (self._may_be_held or self._has_work()):
                    self._needs_polling.clear()

    def _finish_and_end(self, end: Method, *args: int, is_signal: bool = True) -> None:
        """Finish the work, and then call ``end``. This returns if the process outlives that."""
        with self._lock:
            try:
                is_certain_end = not is_signal or os.getpid() != 1
                self._finish(is_certain_end)
            finally:
                if self._may_be_held:
                    _sigterm_has_come()  # a second signal adds nothing to the first
                    _release_sigterm()
                end(*args)

    def _prepare(self) -> None:
        self._is_prepared = True
        _patch(os, "_exit", self._wrap_exit)
        if _can_hold_sigterm:
            _patch(os, "kill", self._wrap_kill)
            _patch(signal, "raise_signal", self._wrap_raise_signal)
            thread = threading.Thread(target=self._poll_signal, name="heeler-sigterm", daemon=True)
            with suppress(RuntimeError):  # Python is shutting down, or has no thread to spare
                Context().run(thread.start)  # or it would belong to the capture around this call
                self._has_thread = True

    def _wrap_exit(self, original: Method) -> Method:
        return lambda status: self._finish_and_end(original, status, is_signal=False)

    def _wrap_kill(self, original: Method) -> Method:
        def kill(pid: int, number: int, /) -> Any:
            if pid == os.getpid() and _is_fatal(number):
                return self._finish_and_end(original, pid, number)
            return original(pid, number)

        return kill

    def _wrap_raise_signal(self, original: Method) -> Method:
        def raise_signal(number: int, /) -> Any:
            return self._finish_and_end(original, number) if _is_fatal(number) else original(number)

        return raise_signal

    def _reset_in_child(self) -> None:
        """Release the signal in a forked child, since the work that waits is the parent's."""
        if self._may_be_held:
            _release_sigterm()
            if _sigterm_has_come():
                _release_sigterm()
                _kill(os.getpid(), signal.SIGTERM)
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.RLock()  # whoever ends the process holds it to the end
        self._needs_polling = threading.Event()
        self._is_prepared = False
        self._has_thread = False
        self._may_be_held = False


def _hold_sigterm() -> bool:
    """Hold the signal back, unless something handles or ignores it. Say whether this did."""
    return _replace_action(signal.SIG_DFL, _HOLDING)


def _sigterm_has_come() -> bool:
    """Say, once, whether the signal came while it was held. It is then still held."""
    is_marked = _get_action(signal.SIGTERM) == signal.SIG_IGN
    if is_marked and signal.getsignal(signal.SIGTERM) != signal.SIG_IGN:
        return _replace_action(signal.SIG_IGN, _HOLDING)
    return False


def _release_sigterm() -> bool:
    """Put the default action back, unless it has changed meanwhile. Say whether this did."""
    return _replace_action(_HOLDING, signal.SIG_DFL)


def _replace_action(expected: int | None, action: int | None) -> bool:
    """Set SIGTERM's action, only if it is now the ``expected`` one. Say whether it was set."""
    if _get_action(signal.SIGTERM) != expected:
        return False
    if (found := _set_action(signal.SIGTERM, action)) != expected:  # it has just been changed
        _set_action(signal.SIGTERM, found)
    return bool(found == expected)


def _is_fatal(number: int) -> bool:
    """Say whether a signal is a SIGTERM that nothing handles."""
    return number == signal.SIGTERM and _get_action(number) in (signal.SIG_DFL, _HOLDING)


def _patch(module: ModuleType, name: str, wrap: Callable[[Method], Method]) -> None:
    patch(module, name, wrap)
    getattr(module, name).__module__ = module.__name__  # where pickle looks for it
