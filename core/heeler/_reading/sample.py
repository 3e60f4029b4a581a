"""The start of an input, by which a converter recognises its format."""

import codecs
from itertools import islice
from typing import Any

from heeler._reading.records import (
    is_log_message,
)
from heeler._reading.sources import File, Source
from heeler._reading.tables import PARQUET

_SAMPLE_BYTES = 4096
_SAMPLE_RECORDS = 8


class Sample:
    """The start of one input: ``head``, its first bytes, and ``values``, its first records.

    A top-level array gives its first items. ``values`` is empty unless the input holds JSON or a
    table.
    """

    def __init__(self, file: File) -> None:
        with file.open() as stream:
            self.head = stream.read(_SAMPLE_BYTES)
        self._losses = Source([file])._losses
        # JSON may be found inside a binary format, such as in protobuf's strings. It is no record.
        binary = not self.head.startswith(PARQUET) and is_binary(self.head)
        items = (item.value for record in file.records() for item in record.items())
        records = (value for value in items if not is_log_message(value))
        self.values: list[Any] = [] if binary else list(islice(records, _SAMPLE_RECORDS))


def is_binary(head: bytes) -> bool:
    """Text has few control characters, though a crash can leave a run of zeros in it."""
    if head.lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith((b'{"', b'[{"')):
        return False
    return any(0 < byte < 7 or 13 < byte < 27 for byte in head[:256])
