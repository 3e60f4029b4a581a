"""How much a file may ask of a reader. Each limit is far above what real exports need."""

MIB = 1 << 20

RECORD_BYTES = 512 * MIB
"""One line or JSON document."""
DEPTH = 200
"""Arrays and objects inside one another, in one record."""
UNPACKED_BYTES = 256 * MIB
UNPACKED_TIMES = 250


def most_unpacked(packed_bytes: int) -> int:
    """Return the size to which a compressed file may grow."""
    return max(UNPACKED_BYTES, UNPACKED_TIMES * packed_bytes)
