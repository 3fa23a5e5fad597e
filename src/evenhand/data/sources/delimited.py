"""CSV and TSV files, gzipped or not. Every cell is read as text."""

import csv
import gzip
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.limits import MOST_UNPACKED_BYTES
from evenhand.core.options.cohort import FileOptions
from evenhand.data.header import ROWS_SEARCHED, checked_names, header_fit

SEPARATORS = ",;\t|"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251", "gb18030", "cp932", "cp949")
_SAMPLE_BYTES = 2**16
_HEAD_BYTES = 2**21


class Layout(NamedTuple):
    separator: str
    header: list[str]
    lines_above_rows: int
    first_row: list[str]


def read_delimited(path: Path, wanted: Sequence[str], options: FileOptions) -> tuple[pl.DataFrame, int]:
    """The rows, and the file's own number for the first of them."""
    source = quoted(path.name)
    content = _as_utf8(_unpacked(path), options.encoding, source)
    layout = find_layout(content[:_HEAD_BYTES].decode(errors="ignore"), wanted, options.names, source)
    names = checked_names(layout.header, wanted, source)
    # polars cannot tell an absent last field from an empty one, nor see a quote that follows a space.
    if len(layout.first_row) == len(names) and f'{layout.separator} "'.encode() not in content:
        try:
            frame = pl.read_csv(
                content,
                has_header=False,
                separator=layout.separator,
                skip_lines=layout.lines_above_rows,
                schema=dict.fromkeys(names, pl.String),
            )
        except pl.exceptions.PolarsError:
            pass  # Its errors name no row. The slower reader below does.
        else:
            return frame, layout.lines_above_rows + 1
    return _read_row_by_row(content.decode(), layout, names, source), layout.lines_above_rows + 1


def find_layout(head: str, wanted: Sequence[str], names: Sequence[str], source: str) -> Layout:
    """The header is the first line that, cut at one of the usual separators, holds the wanted columns."""
    lines = head.split("\n", ROWS_SEARCHED)[:ROWS_SEARCHED]
    if not head.strip():
        raise EvenhandError(f"{source} is empty.")
    options = [(index, separator) for index, line in enumerate(lines) for separator in SEPARATORS if separator in line]
    cut = {option: _cells(lines[option[0]], option[1]) for option in options or [(0, ",")]}
    if names:
        index, separator = next((option for option, cells in cut.items() if len(cells) == len(names)), (-1, ""))
        if index < 0:
            most = max(map(len, cut.values()))
            raise EvenhandError(f"--names has {len(names)} names, but the rows of {source} have {most} fields.")
        return Layout(separator, list(names), index, cut[index, separator])
    cut.setdefault((0, ","), _cells(lines[0], ","))
    index, separator = max(cut, key=lambda option: header_fit(cut[option], wanted))
    # A name may hold a line break, so the header is read again as a record.
    reader = csv.reader((line + "\n" for line in lines[index:]), delimiter=separator, skipinitialspace=True)
    try:
        header, height = next(reader), reader.line_num
        return Layout(separator, header, index + height, next(reader, []))
    except csv.Error as error:
        raise EvenhandError(f"{source} is not a table of text: {error}.") from None


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _unpacked(path: Path) -> bytes:
    if path.suffix.casefold() != ".gz":
        return path.read_bytes()
    content = io.BytesIO()
    with gzip.open(path) as stream:
        while block := stream.read(2**24):
            if content.write(block) and content.tell() > MOST_UNPACKED_BYTES:
                raise EvenhandError(
                    f"{quoted(path.name)} unpacks to over {MOST_UNPACKED_BYTES >> 30} GB. Unpack it first."
                )
    return content.getvalue()


def _as_utf8(content: bytes, encoding: str | None, source: str) -> bytes:
    if encoding or not content.isascii() or b"\0" in content[:4]:
        encoding = encoding or _detected_encoding(content)
        try:
            content = content.decode(encoding).removeprefix("\ufeff").encode()
        except LookupError:
            raise EvenhandError(f"--encoding {quoted(encoding)} is not known. Try utf-8 or cp1252.") from None
        except UnicodeError:
            raise EvenhandError(
                f"{source} is not {encoding} text. Name its encoding, as in --encoding cp1252"
            ) from None
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _detected_encoding(content: bytes) -> str:
    import chardet

    # Lines of plain ASCII say nothing about the encoding.
    telling = (line for line in io.BytesIO(content) if not line.isascii())
    sample = content if b"\0" in content[:4] else b"".join(islice(telling, 500))
    return chardet.detect(sample[:_SAMPLE_BYTES], include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _read_row_by_row(content: str, layout: Layout, names: list[str], source: str) -> pl.DataFrame:
    width, rows = len(names), list(_records(content, layout, source))
    filled = [row for row in rows if any(cell.strip() for cell in row)]
    if filled and all(len(row) == width + 1 for row in filled):
        if not any(row[-1].strip() for row in filled):
            rows = [row[:-1] for row in rows]
        elif len({row[0] for row in filled}) == len(filled):
            rows = [row[1:] for row in rows]  # R writes each row's name first, and no heading for it.
    for number, row in enumerate(rows, start=layout.lines_above_rows + 1):
        if len(row) > width and any(cell.strip() for cell in row):
            raise EvenhandError(
                f"Row {number:,} of {source} has {len(row)} fields, but the header has {width}. "
                f"Put double quotes around any value that holds {quoted(layout.separator)}."
            )
    columns = {
        name: [row[index] or None if index < len(row) else None for row in rows] for index, name in enumerate(names)
    }
    return pl.DataFrame(columns, schema=dict.fromkeys(names, pl.String))


def _records(content: str, layout: Layout, source: str) -> Iterator[list[str]]:
    lines = islice(io.StringIO(content), layout.lines_above_rows, None)
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
    number = layout.lines_above_rows
    try:
        for row in reader:
            number += 1
            yield row
    except csv.Error:
        raise EvenhandError(f"Row {number + 1:,} of {source} has a double quote that is not closed properly.") from None
