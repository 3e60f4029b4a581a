"""CSV and Parquet: each row is one record, as an object with a key for each column.

A table is known by its content, since it may come through a pipe or have any name.
"""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from heeler._errors import HeelerError, describe, how_to_install
from heeler._reading import limits
from heeler._reading.documents import NOT_UTF8, Damage, Decoded

PARQUET = b"PAR1"
# Three titles or more. The first may be empty, as pandas leaves that of its index.
_HEADER = re.compile(
    r'(?:"?[A-Za-z_@][\w .@/()-]*"?)?(?:[,;\t] ?"?[\w@][\w .@/()-]*"?){2,}[,;\t]?[\r\n]+'
)
_EXCELS_HINT = re.compile(r'"?sep=[,;\t]"?[\r\n]')
_CSV_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_LONGEST_HEADER = 1 << 16
_ROWS_TRIED = 2
_ROWS_AT_ONCE = 256


def csv_delimiter(stream: IO[bytes], name: str) -> str | None:
    """Return the delimiter, if the text is a header and then a row of the same width.

    A file that is named as a table may have any titles in its header.
    """
    lines = _lines(stream, _LONGEST_HEADER)
    header = _header(lines)
    delimiter = max(",;\t", key=header.count)
    if name.lower().endswith(_CSV_ENDINGS):
        is_header = delimiter in header and not header.lstrip().startswith(("{", "["))
    else:
        is_header = bool(_HEADER.fullmatch(header)) and not next(lines, "").startswith(("{", "["))
    rows = islice(csv_rows(stream, delimiter), _ROWS_TRIED)
    return delimiter if is_header and any(isinstance(row, Decoded) for row in rows) else None


def csv_rows(stream: IO[bytes], delimiter: str) -> Iterator[Decoded | Damage]:
    """Yield each row. Cells are text, and an empty one is None."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))
    is_spaced = f"{delimiter} " in _header(_lines(stream, _LONGEST_HEADER))
    row_lines: list[str] = []

    def lines() -> Iterator[str]:
        for line in _lines(stream, limits.RECORD_BYTES):
            row_lines.append(line)
            yield line

    reader = csv.reader(lines(), delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
    names: list[str] = []
    while True:
        row_lines.clear()
        line = reader.line_num + 1
        try:
            if (cells := next(reader, None)) is None:
                return
            text = "".join(row_lines).encode()
            if not any(map(str.strip, cells)) or (line == 1 and _EXCELS_HINT.match(row_lines[0])):
                continue
            if not names:
                names = [cell.strip() for cell in cells]
                continue
            if len(cells) != len(names):
                raise csv.Error(f"it has {len(cells)} cells, and the header {len(names)}")
        except (csv.Error, UnicodeError) as error:
            why = NOT_UTF8 if isinstance(error, UnicodeError) else f"not a valid CSV row: {error}"
            yield Damage(why, "".join(row_lines).encode(errors="replace"), line)
        else:
            row = {name: cell or None for name, cell in zip(names, cells, strict=True)}
            yield Decoded(row, text, line)


def _header(lines: Iterator[str]) -> str:
    """Take the first line, or the second if the first is a hint such as ``sep=;``."""
    first = next(lines, "")
    return next(lines, "") if _EXCELS_HINT.match(first) else first


def _lines(stream: IO[bytes], longest: int) -> Iterator[str]:
    """Yield the lines from the start. A bad byte is kept, so that it costs only its own row."""
    stream.seek(0)
    while data := stream.readline(longest):
        for line in data.splitlines(keepends=True):  # Excel for Mac may end lines with \r alone
            yield line.decode("utf-8-sig", "surrogateescape")


def parquet_rows(stream: IO[bytes], name: str) -> Iterator[Decoded | Damage]:
    """Yield each row, numbered from 1. Times are datetimes."""
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise HeelerError(f"{name}: to read Parquet, {how_to_install('parquet')}") from None
    limit = limits.most_unpacked(stream.seek(0, io.SEEK_END))
    failures = (pa.ArrowException, OSError, ValueError, OverflowError)
    try:
        table = parquet.ParquetFile(stream)
        groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
    except failures as error:
        raise HeelerError(f"{name}: the Parquet is cut off or corrupt: {error}") from None
    if sum(group.total_byte_size for group in groups) > limit:
        raise HeelerError(f"{name}: it unpacks to more than {limit // limits.MIB} MiB")
    first = 1
    for index, group in enumerate(groups):
        number = first
        try:
            for batch in table.iter_batches(_ROWS_AT_ONCE, row_groups=[index], use_threads=False):
                for row in _rows(batch):
                    yield Decoded(row, b"", number)
                    number += 1
        except failures as error:
            why = f"the Parquet is corrupt, up to row {first + group.num_rows - 1}"
            yield Damage(f"{why}: {describe(error)}", b"", number)
        first += group.num_rows


def _rows(batch: Any) -> list[dict[str, Any]]:
    import pyarrow as pa

    columns = [
        # A datetime holds no nanoseconds, and pyarrow would need pandas for them.
        column.cast(pa.timestamp("us", column.type.tz), safe=False)
        if pa.types.is_timestamp(column.type)
        else column
        for column in batch.columns
    ]
    rows = pa.RecordBatch.from_arrays(columns, batch.schema.names)
    return list(rows.to_pylist(maps_as_pydicts="lossy"))
