"""Watching agents in production: the store, and recording to it.

The receiver, the web UI and the watchdog are the commands ``heeler serve`` and ``heeler watch``.
"""

from heeler_monitor._opening import open_store

__all__ = ["open_store"]
