"""Holding SIGTERM back for a moment, from any thread, and unseen by the application.

``signal.signal`` would not do. It works on the main thread alone, its handler cannot run while that
thread is in a C call, and an application that calls the handler that it replaced would call this
one. ``faulthandler`` can crash on the stack that it interrupts.

So the handler is the C library's ``sigignore``, which is safe to call at any moment. All it does is
mark the signal that it is given as ignored, and that mark shows that the signal has come.
"""

import signal
from contextlib import suppress

is_supported = False
with suppress(ImportError, AttributeError, TypeError):  # Windows, or a Python without ctypes
    from ctypes import CDLL, PYFUNCTYPE, c_int, c_size_t, c_void_p, cast, pythonapi

    _HOLDING = cast(CDLL(None).sigignore, c_void_p).value
    _get_action = PYFUNCTYPE(c_size_t, c_int)(("PyOS_getsig", pythonapi))
    _set_action = PYFUNCTYPE(c_size_t, c_int, c_size_t)(("PyOS_setsig", pythonapi))
    is_supported = True


def hold() -> bool:
    """Hold the signal back, unless something handles or ignores it. Say whether this did."""
    return _replace(signal.SIG_DFL, _HOLDING)


def has_come() -> bool:
    """Say, once, whether the signal came while it was held. It is then still held."""
    is_marked = _get_action(signal.SIGTERM) == signal.SIG_IGN
    if is_marked and signal.getsignal(signal.SIGTERM) != signal.SIG_IGN:
        return _replace(signal.SIG_IGN, _HOLDING)
    return False


def release() -> bool:
    """Put the default action back, unless it has changed meanwhile. Say whether this did."""
    return _replace(_HOLDING, signal.SIG_DFL)


def is_unhandled() -> bool:
    return _get_action(signal.SIGTERM) in (signal.SIG_DFL, _HOLDING)


def _replace(expected: int | None, action: int | None) -> bool:
    if _get_action(signal.SIGTERM) != expected:
        return False
    if (found := _set_action(signal.SIGTERM, action)) != expected:  # it has just been changed
        _set_action(signal.SIGTERM, found)
    return bool(found == expected)
