"""Binding the runs around a run that keeps only hashes.

They hold its steps, and their own steps hold what went into it and came out, perhaps reworded by a
model. No search could find all of that, so they keep only hashes too.
"""

from heeler._capture import processes, strays
from heeler._capture.generators import current_place


def keep_only_hashes() -> None:
    """Bind each capture that the running code is in, or is doing work for."""
    place = current_place()
    for innermost in (*([place.recording] if place else []), *strays.open_askers()):
        for recording in innermost.listening(None):
            recording.keeps_only_hashes = True
    processes.note_only_hashes()
