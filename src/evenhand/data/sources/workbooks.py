"""Excel and OpenDocument workbooks. Every cell is read as text."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import fastexcel
import polars as pl

from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.limits import MOST_EMPTY_CELLS, MOST_UNPACKED_BYTES
from evenhand.core.options.cohort import FileOptions
from evenhand.data.header import ROWS_SEARCHED, file_names, header_fit, name_key

_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>/]*><(?!/)')
_CHUNK_BYTES = 2**22


def read_workbook(path: Path, wanted: Sequence[str], options: FileOptions) -> tuple[pl.DataFrame, int]:
    """The rows, and the sheet's own number for the first of them."""
    source = quoted(path.name)
    try:
        _refuse_if_huge(path, source)
        workbook = fastexcel.read_excel(path)
        sheet, text = _choose_sheet(workbook, wanted, options, source)
        numbers = workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile, RuntimeError) as error:
        raise EvenhandError(f"Cannot read {source} as a workbook: {str(error).splitlines()[0]}") from None
    # As text, the reader rounds numbers to nine decimals.
    frame = text.select(
        pl.when(pl.col(name).cast(pl.Float64, strict=False) != numbers[name])
        .then(numbers[name].cast(pl.String))
        .otherwise(pl.col(name))
        .alias(name)
        for name in text.columns
    )
    above, header = (0, list(options.names)) if options.names else _header(text, wanted)
    if len(header) != frame.width:
        raise EvenhandError(f"--names has {len(header)} names, but {source} has {frame.width} columns.")
    frame.columns = file_names(header, wanted, source)
    return frame.slice(above), above + 1


def _refuse_if_huge(path: Path, source: str) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise EvenhandError(f"{source} unpacks to over {MOST_UNPACKED_BYTES >> 30} GB. Save it as CSV.")
            for entry in archive.infolist():
                if entry.filename.startswith("xl/worksheets/") and entry.filename.endswith(".xml"):
                    _refuse_far_cell(archive, entry, source)


def _refuse_far_cell(archive: zipfile.ZipFile, sheet: zipfile.ZipInfo, source: str) -> None:
    """The reader lays out every cell up to the farthest filled one, and aborts the process if they do not fit."""
    most = max(MOST_EMPTY_CELLS, sheet.file_size)
    with archive.open(sheet) as stream:
        chunk = stream.read(_CHUNK_BYTES)
        if (stated := _LAST_CELL.search(chunk)) and _column_number(stated[1]) * int(stated[2]) <= most:
            return
        # The stated size also counts cells that are only formatted.
        column, row = b"", 0
        while chunk:
            filled = _FILLED_CELL.findall(chunk)
            column = max({column, *(letters for letters, _ in filled)}, key=_column_number)
            row, chunk = int(filled[-1][1]) if filled else row, stream.read(_CHUNK_BYTES)
            if _column_number(column) * row > most:
                raise EvenhandError(
                    f"A sheet of {source} is nearly empty, but has cells as far as column {column.decode()} and row "
                    f"{row:,}. Delete the stray cells, or save the table as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))


def _choose_sheet(
    workbook: fastexcel.ExcelReader, wanted: Sequence[str], options: FileOptions, source: str
) -> tuple[str, pl.DataFrame]:
    names = [
        name for name in workbook.sheet_names if options.sheet is None or name_key(name) == name_key(options.sheet)
    ]
    if not names:
        raise EvenhandError(f"{source} has no sheet {quoted(options.sheet)}, only {listing(workbook.sheet_names)}.")
    loaded = [workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names]
    visible = [sheet for sheet in loaded if sheet.visible == "visible"]
    sheets = {sheet.name: sheet.to_polars() for sheet in visible or loaded if sheet.height and sheet.width}
    if not sheets:
        raise EvenhandError(f"{source} is empty.")
    held = {name: header_fit(_header(frame, wanted)[1], wanted)[0] for name, frame in sheets.items()}
    best = [name for name in sheets if held[name] == max(held.values())]
    if len(best) > 1 and (options.names or held[best[0]] == len({name_key(name) for name in wanted})):
        raise EvenhandError(f"The sheets {listing(best)} of {source} all hold the columns. Choose one with --sheet.")
    return best[0], sheets[best[0]]


def _header(text: pl.DataFrame, wanted: Sequence[str]) -> tuple[int, list[str]]:
    rows = [[cell or "" for cell in row] for row in text.head(ROWS_SEARCHED).rows()]
    index = max(range(len(rows)), key=lambda index: header_fit(rows[index], wanted))
    return index + 1, rows[index]
