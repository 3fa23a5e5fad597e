"""CSV and TSV files, gzipped or not. Every cell is read as text."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options.cohort import FileOptions
from evenhand.data.header import ROWS_SEARCHED, file_names, header_fit
from evenhand.data.sources.blocks import text_blocks

SEPARATORS = ",;\t|"
_HEAD_BYTES = 2**21
_FEWEST_SWALLOWED = 3


class Layout(NamedTuple):
    separator: str
    header: list[str]
    lines_above_rows: int
    first_row: list[str]


class Block(NamedTuple):
    """Some of a file's records, not yet parsed."""

    content: bytes
    lines_to_skip: int
    first_number: int  # The file's own number for the first record.
    is_last: bool
    layout: Layout
    source: str

    def parsed(self) -> pl.DataFrame:
        frame = self._cells()
        if b'"' in self.content and self.content.count(b"\n") > self.lines_to_skip + frame.height:
            _refuse_swallowed_rows(self, frame)
        return frame

    def _cells(self) -> pl.DataFrame:
        separator, names, _, first_row = self.layout
        # polars cannot tell an absent last field from an empty one, nor see a quote that follows a space.
        has_spaced_quote = b'"' in self.content and f'{separator} "'.encode() in self.content
        if len(first_row) == len(names) and not has_spaced_quote:
            try:
                return pl.read_csv(
                    self.content,
                    has_header=False,
                    separator=separator,
                    skip_lines=self.lines_to_skip,
                    schema=dict.fromkeys(names, pl.String),
                )
            except pl.exceptions.PolarsError:
                pass  # Its errors name no row. The slower reader below does.
        return _read_row_by_row(self)


def delimited_blocks(path: Path, wanted: Sequence[str], options: FileOptions, held_whole: bool) -> Iterator[Block]:
    source, layout, lines = quoted(path.name), None, 0
    for content, is_last in text_blocks(path, options.encoding, held_whole):
        if layout is None:
            layout = find_layout(content[:_HEAD_BYTES].decode(errors="ignore"), wanted, options.names, source)
            layout = layout._replace(header=file_names(layout.header, wanted, source))
        skipped = 0 if lines else layout.lines_above_rows
        yield Block(content, skipped, lines + skipped + 1, is_last, layout, source)
        lines += 0 if is_last else int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))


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
        return Layout(separator, header, index + height, next((row for row in reader if _is_filled(row)), []))
    except csv.Error as error:
        raise EvenhandError(f"{source} is not a table of text: {error}.") from None


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _is_filled(row: list[str]) -> bool:
    return any(cell.strip() for cell in row)


def _refuse_swallowed_rows(block: Block, frame: pl.DataFrame) -> None:
    """Two stray quotes make one value of the rows between them, each line of which still has a row's separators."""
    for cells in frame:
        for index in (cells.str.count_matches("\n", literal=True) > _FEWEST_SWALLOWED).arg_true():
            inner = cells[index].split("\n")[1:-1]
            if frame.width > 1 and all(line.count(block.layout.separator) == frame.width - 1 for line in inner):
                raise EvenhandError(
                    f"Row {block.first_number + index:,} of {block.source} has a double quote that is not closed "
                    f"until {len(inner) + 1:,} rows later. Remove it."
                )


def _read_row_by_row(block: Block) -> pl.DataFrame:
    names, rows = block.layout.header, list(_records(block))
    width, filled = len(names), [row for row in rows if _is_filled(row)]
    if filled and all(len(row) == width + 1 for row in [block.layout.first_row or filled[0], *filled]):
        if not any(row[-1].strip() for row in filled):
            rows = [row[:-1] for row in rows]
        elif len({row[0] for row in filled}) == len(filled):
            rows = [row[1:] for row in rows]  # R writes each row's name first, and no heading for it.
    for number, row in enumerate(rows, start=block.first_number):
        if len(row) > width and _is_filled(row):
            raise EvenhandError(
                f"Row {number:,} of {block.source} has {len(row)} fields, but the header has {width}. "
                f"Put double quotes around any value that holds {quoted(block.layout.separator)}."
            )
    columns = {
        name: [row[index] or None if index < len(row) else None for row in rows] for index, name in enumerate(names)
    }
    return pl.DataFrame(columns, schema=dict.fromkeys(names, pl.String))


def _records(block: Block) -> Iterator[list[str]]:
    lines = islice(io.StringIO(block.content.decode()), block.lines_to_skip, None)
    reader = csv.reader(lines, delimiter=block.layout.separator, skipinitialspace=True, strict=True)
    number = block.first_number
    try:
        for row in reader:
            number += 1
            yield row
    except csv.Error:
        raise EvenhandError(
            f"Row {number:,} of {block.source} has a double quote that is not closed, "
            f"or a cell of over {csv.field_size_limit():,} characters."
        ) from None
