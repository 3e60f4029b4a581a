"""Watching agents in production: the store, and recording to it.

The receiver, the web UI and the watchdog are the commands ``heeler serve`` and ``heeler watch``.
"""

from typing import TYPE_CHECKING, Any

from heeler_monitor._opening import open_store

if TYPE_CHECKING:
    from heeler_monitor._recording import flush, log_action, watched

__all__ = ["flush", "log_action", "open_store", "watched"]


def __getattr__(name: str) -> Any:
    """Import the recording functions on first use, so that ``heeler --help`` stays quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from heeler_monitor import _recording

    return getattr(_recording, name)
