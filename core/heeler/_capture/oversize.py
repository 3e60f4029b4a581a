"""A run whose text there is no room for. It is kept without that text, and is never dropped."""

from heeler._capture.keeping import without_text
from heeler._reading import limits
from heeler._registry import warn
from heeler._schema.digests import TOO_LARGE, WITHHELD
from heeler._schema.stored import to_line
from heeler._schema.trace import AgentTrace


def for_lack_of_room(trace: AgentTrace) -> AgentTrace:
    """Return the run as ``keep="hashes"`` leaves it, with gaps that give the real reason."""
    bare = without_text(trace)
    bare.gaps = {gap: TOO_LARGE if why == WITHHELD else why for gap, why in bare.gaps.items()}
    return bare


def readable_line(trace: AgentTrace) -> bytes:
    """Return the stored form, which is no larger than a record that Heeler will read."""
    if len(line := to_line(trace)) <= limits.RECORD_BYTES:
        return line
    most = limits.RECORD_BYTES // limits.MIB
    warn(f"the run {trace.id} is larger than {most} MiB, so it is saved without its text")
    return to_line(for_lack_of_room(trace))
