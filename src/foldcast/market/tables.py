"""Any tabular file as a header and numbered rows, with no opinion on what the cells mean."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath
from statistics import mode
from typing import IO, Any

import polars as pl

from foldcast.errors import DataError
from foldcast.market.json_tables import largest_table

MAX_BYTES, MAX_LINE, MAX_COLUMNS = 2 << 30, 1 << 20, 2000
SAMPLE = 200
SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", ".pq", ".feather", ".arrow", ".ipc", ".json", ".jsonl", ".ndjson"}
SUFFIXES |= {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".zip", ".gz", ".bz2", ".xz"}
_COMPRESSED: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (pl.exceptions.PolarsError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, csv.Error, EOFError, RuntimeError)
_LETTER = re.compile(r"[^\W\d_]")
_NUMERIC = re.compile(r"[^a-zA-Z]*\d[^a-zA-Z]*([kKmMbB]|[eE][-+]?\d+)?")

Knows = Callable[[str], bool]


class AmbiguousFile(DataError):
    """A file that one more setting would make readable."""


@dataclass(frozen=True)
class Table:
    """`rows` has a column for each name, called "0", "1" and so on, then `line` and `overflows`."""

    names: list[str]  # all empty where there is no header
    rows: pl.DataFrame
    title: str = ""

    def column(self, index: int) -> pl.Series:
        return self.rows[str(index)]

    def sample(self, index: int) -> pl.Series:
        """Some values of a column, from all through the file."""
        return self.column(index).gather_every(self.rows.height // SAMPLE + 1).drop_nulls()


def read_table(path: Path, knows: Knows) -> Table:
    """Tell the kind of file by its content. The header is the row with most names that the caller `knows`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _too_large()
        return _parse(_unpack(path.read_bytes()), knows)
    except (OSError, *_DAMAGE) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise DataError(f"cannot be read ({reason}): check the path, or save the file again") from None


def _too_large() -> DataError:
    return DataError(f"holds over {MAX_BYTES / 2**30:g} GiB: split it into several files, by year for instance")


def _bounded(stream: IO[bytes]) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(1 << 24):
        if content.write(chunk) and content.tell() > MAX_BYTES:
            raise _too_large()
    return content.getvalue()


def _unpack(data: bytes) -> bytes:
    for magic, opener in _COMPRESSED.items():
        if data.startswith(magic):
            return _bounded(opener(io.BytesIO(data)))
    if not data.startswith(b"PK\x03\x04"):
        return data
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise _too_large()
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return data
    members = [name for name in archive.namelist() if is_data_file(PurePath(name))]
    members = [name for name in members if not name.lower().endswith(".txt")] or members
    if len(members) != 1:
        raise DataError(f"holds {len(members)} data files where one is expected: unzip it")
    return archive.read(members[0])


def is_data_file(path: PurePath) -> bool:
    hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    return path.suffix.lower() in SUFFIXES and not hidden


def _parse(data: bytes, knows: Knows) -> Table:
    if data.startswith(b"PAR1"):
        return _typed(pl.read_parquet(data))
    if data.startswith(b"ARROW1"):
        return _typed(pl.read_ipc(data))
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _workbook(data, knows)
    text = data.decode(json.detect_encoding(data), errors="replace")
    if re.match(r'\s*(\{|\[\s*[\[{"\]])', text):
        return _json(text, knows)
    return _delimited(text, knows)


def _numbered(names: list[str], cells: pl.DataFrame, first_line: int, title: str = "") -> Table:
    """Cells past the last name mark a row that `overflows`."""
    if len(names) > MAX_COLUMNS:
        raise DataError(f"has over {MAX_COLUMNS} columns: keep the ones that are needed")
    surplus = [pl.col(name).str.strip_chars() != "" for name in cells.columns[len(names) :]]
    rows = cells.select(
        *(pl.col(name).alias(str(index)) for index, name in enumerate(cells.columns[: len(names)])),
        line=pl.int_range(first_line, first_line + cells.height, eager=True),
        overflows=pl.any_horizontal(False, *surplus).fill_null(False),
    )
    return Table(names, rows, title)


def _typed(frame: pl.DataFrame) -> Table:
    flat = frame.select(~pl.selectors.nested() & ~pl.selectors.binary())
    return _numbered(flat.columns, flat.with_columns(pl.col(pl.Categorical, pl.Time).cast(pl.String)), 1)


def _layout(sample: list[list[str]], knows: Knows) -> tuple[list[str], int, str]:
    """The header, the number of rows up to and including it, and the text above it."""
    scores = [sum(knows(cell) for cell in row[: MAX_COLUMNS + 1] if _LETTER.search(cell)) for row in sample]
    figures = [sum(bool(_NUMERIC.fullmatch(cell)) for cell in row if len(cell) < 50) for row in sample]
    data = [index for index, count in enumerate(figures) if count >= min(4, max(2, *figures))]
    header = scores.index(max(scores)) if max(scores, default=0) >= 2 else None
    if header is None and not data:
        raise DataError("holds no table of times and values")
    width = mode(_filled(sample[index]) for index in data) if data else 0
    if header is None:
        above = [index for index in range(data[0]) if sum(map(bool, sample[index])) >= max(2, width - 1)]
        header = above[-1] if above and not figures[above[-1]] else None
    names, skip = ([], data[0]) if header is None else (sample[header][: _filled(sample[header])], header + 1)
    title = " ".join(cell for row in sample[: skip - bool(names)] for cell in row)
    return names + [""] * (width - len(names)), skip, title


def _filled(row: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _delimited(text: str, knows: Knows) -> Table:
    if "\n" not in text[:MAX_LINE]:
        text = text.replace("\r", "\n")
    _check_lines(text)
    lines = text[: 2 * MAX_LINE].split("\n")[:SAMPLE]
    separator = _separator(lines)
    if separator == " ":
        return _spaced(text, knows)
    names, skip, title = _layout(_split(lines, separator), knows)
    cells = pl.read_csv(
        text.encode(),
        has_header=False,
        separator=separator,
        skip_lines=skip,
        schema={str(index): pl.String for index in range(len(names) + 1)},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )
    return _numbered(names, cells, skip + 1, title)


def _spaced(text: str, knows: Knows) -> Table:
    fields = pl.Series(text.split("\n")).str.extract_all(r"\S+")
    width = min(max(fields.head(SAMPLE).list.len()), MAX_COLUMNS) + 1
    return _grid(fields.list.to_struct(fields=[str(index) for index in range(width)]).struct.unnest(), knows)


def _check_lines(text: str) -> None:
    start = 0
    while len(text) - start > MAX_LINE:
        if (end := text.rfind("\n", start, start + MAX_LINE + 1)) < 0:
            raise DataError(f"line {text.count(chr(10), 0, start) + 1} is over 1 MiB long: this is not a table of bars")
        start = end + 1


def _split(lines: list[str], separator: str) -> list[list[str]]:
    rows = (next(csv.reader([line.replace("\r", "")], delimiter=separator, skipinitialspace=True)) for line in lines)
    return [[cell.strip() for cell in row] for row in rows]


def _separator(lines: list[str]) -> str:
    """A comma may also be a decimal mark, so any other separator that splits most lines comes first."""
    for fields in (4, 2):
        counts = {mark: sum(len(row) >= fields for row in _split(lines, mark)) for mark in "\t;|,"}
        if best := max(counts.values()):
            return next(mark for mark, count in counts.items() if count > best / 2)
    return " "


def _grid(cells: pl.DataFrame, knows: Knows) -> Table:
    sample = [[(cell or "").strip() for cell in row] for row in cells.head(SAMPLE).iter_rows()]
    names, skip, title = _layout(sample, knows)
    return _numbered(names, cells.slice(skip), skip + 1, title)


def _json(text: str, knows: Knows) -> Table:
    names, cells = largest_table(text, MAX_COLUMNS)
    return _numbered(names, cells, 1) if any(names) else _grid(cells, knows)


def _workbook(data: bytes, knows: Knows) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        sheets = {name: _sheet(book, name) for name in book.sheet_names}
    except fastexcel.FastExcelError as error:
        raise DataError(f"cannot be read as a workbook ({str(error).splitlines()[0]}): save it again") from None
    tables = {}
    for name, cells in sheets.items():
        try:
            tables[name] = _grid(cells, knows)
        except DataError:
            continue
    known = {name: table for name, table in tables.items() if sum(map(knows, table.names)) >= 4} or tables
    if len(known) != 1:
        raise DataError(f"has {len(known)} sheets of data where one is expected: save each as its own file")
    return next(iter(known.values()))


def _sheet(book: Any, name: str) -> pl.DataFrame:
    """Cells as text. Numbers are read a second time, because their text is rounded to nine places."""
    text, exact = (
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars() for kind in ("string", "float")
    )
    return text.with_columns(
        pl.when(pl.col(column).cast(pl.Float64, strict=False) != exact[column])
        .then(exact[column].cast(pl.String))
        .otherwise(column)
        .alias(column)
        for column in text.columns
    )
