"""Test what an AI agent did, whatever framework ran it.

Everything public is here, but for ``heeler.plugin`` and ``heeler.testing``. The names are listed
in ``__init__.pyi``. Each is imported on first use, so an agent that only builds traces never pays
for the runner or the scorers.
"""

# Python marks the main thread as ended only if this was imported before the exit began. A capture
# in an exit handler relies on that mark.
import threading  # noqa: F401

from heeler._lazy import lazy_names

__getattr__, __dir__, __all__ = lazy_names(__name__)
