"""CSV and Parquet: each row is one record, as an object with a key for each column."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from heeler._errors import HeelerError, describe, how_to_install
from heeler._reading import limits
from heeler._reading.pieces import Damage, Found

PARQUET = b"PAR1"
_HEADER = re.compile(
    r'(?:"?[A-Za-z_@][\w .@/()-]*"?)?(?:[,;\t] ?"?[\w@][\w .@/()-]*"?){2,}[,;\t]?\r?\n'
)
_EXCELS_HINT = re.compile(rb'"?sep=[,;\t]"?\r?\n')
_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_ROWS_TRIED, _ROWS_AT_ONCE = 2, 256


def csv_delimiter(stream: IO[bytes], name: str) -> str | None:
    """Say what parts the columns, if the text is a header and then a row of the same width.

    A file that is named as a table may have any titles in its header.
    """
    start = stream.tell()
    _pass_hint(stream)
    header = stream.readline(1 << 16).decode(errors="replace")
    opens_json = stream.read(1) in (b"{", b"[")
    stream.seek(start)
    delimiter = max(",;\t", key=header.count)
    if name.lower().endswith(_ENDINGS):
        is_header = delimiter in header and not header.lstrip().startswith(("{", "["))
    else:
        is_header = bool(_HEADER.fullmatch(header)) and not opens_json
    rows = list(islice(csv_rows(stream, delimiter), _ROWS_TRIED if is_header else 0))
    stream.seek(start)
    return delimiter if any(isinstance(row, Found) for row in rows) else None


def _pass_hint(stream: IO[bytes]) -> int:
    """Read past a line such as ``sep=;``, and return how many lines that was."""
    start = stream.tell()
    if _EXCELS_HINT.fullmatch(stream.readline(16)):
        return 1
    stream.seek(start)
    return 0


def csv_rows(stream: IO[bytes], delimiter: str) -> Iterator[Found | Damage]:
    """Yield each row. Cells are text, and an empty one is None."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))
    lines = iter(lambda: stream.readline(limits.RECORD_BYTES), b"")
    pending: list[str] = []

    def texts() -> Iterator[str]:
        for line in lines:
            pending.append(line.decode(errors="surrogateescape"))
            yield pending[-1]

    hints, start = _pass_hint(stream), stream.tell()
    is_spaced = f"{delimiter} ".encode() in stream.readline(1 << 16)
    stream.seek(start)
    reader = csv.reader(texts(), delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
    names: list[str] = []
    while True:
        pending.clear()
        line = hints + reader.line_num + 1
        try:
            if (cells := next(reader, None)) is None:
                return
            text = "".join(pending).encode()
            if not any(map(str.strip, cells)):
                continue
            if not names:
                names = [cell.strip() for cell in cells]
                continue
            if len(cells) != len(names):
                raise csv.Error(f"it has {len(cells)} cells, and the header {len(names)}")
        except csv.Error as error:
            yield Damage(f"not a valid CSV row: {error}", "".join(pending), line)
        except UnicodeError:
            yield Damage("not UTF-8 text; save the file as UTF-8", "".join(pending), line)
        else:
            row = {name: cell or None for name, cell in zip(names, cells, strict=True)}
            yield Found(row, text, line)


def parquet_rows(stream: IO[bytes], name: str) -> Iterator[Found | Damage]:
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
                    yield Found(row, b"", number)
                    number += 1
        except failures as error:
            why = f"the Parquet is corrupt, up to row {first + group.num_rows - 1}"
            yield Damage(f"{why}: {describe(error)}", "", number)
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
