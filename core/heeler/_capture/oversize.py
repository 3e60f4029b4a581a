"""Saving a run that may be too large to read back. It is then saved without its text."""

from heeler._capture.keeping import without_text
from heeler._reading import limits
from heeler._registry import warn
from heeler._schema.digests import TOO_LARGE
from heeler._schema.stored import to_line
from heeler._schema.trace import AgentTrace


def readable_line(trace: AgentTrace) -> bytes:
    """Return the stored form, which is no larger than a record that Heeler will read."""
    if len(line := to_line(trace)) <= limits.RECORD_BYTES:
        return line
    most = limits.RECORD_BYTES // limits.MIB
    warn(f"the run {trace.id} is larger than {most} MiB, so it is saved without its text")
    return to_line(without_text(trace, TOO_LARGE))
