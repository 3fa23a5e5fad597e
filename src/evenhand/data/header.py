"""Column names as people type them, and the search for the row that holds them."""

import re
from collections.abc import Sequence

from evenhand.core.errors import EvenhandError, listing, quoted, suggestion
from evenhand.core.limits import MOST_COLUMNS
from evenhand.core.options.parsers import name_key as name_key

ROWS_SEARCHED = 100
REPEAT = "\x1f"  # Joins a name that the header has had before to its position, until their cells can be compared.


def find_column(name: str, columns: Sequence[str], source: str) -> int:
    """The position of the one column that a user means."""
    key = name_key(name)
    matches = [index for index, column in enumerate(columns) if column.strip() == name] or [
        index for index, column in enumerate(columns) if name_key(column) == key and REPEAT not in column
    ]
    if len(matches) > 1:
        raise namesakes(name, len(matches), source)
    if not matches:
        raise EvenhandError(
            f"{source} has no column {quoted(name)}.{suggestion(name, columns)} "
            f"Its columns are {listing([column for column in columns if column.strip()], most=30)}."
        )
    return matches[0]


def namesakes(name: str, count: int, source: str) -> EvenhandError:
    return EvenhandError(f"{source} has {count} columns called {quoted(name)}. Rename all but one.")


def original_name(name: str) -> str:
    """The name of the column that this one repeats, or else its own."""
    return name.partition(REPEAT)[0]


def header_fit(cells: Sequence[str], wanted: Sequence[str]) -> tuple[int, int]:
    """How like the header a row is: the wanted names that it holds, or failing any, its filled cells."""
    keys = {name_key(cell) for cell in cells} - {""}
    held = len(keys & {name_key(name) for name in wanted})
    return held, 0 if held else sum(bool(cell.strip()) for cell in cells)


def file_names(header: Sequence[str], wanted: Sequence[str], source: str) -> list[str]:
    """`checked_names` for a file, whose first row may be no header at all."""
    try:
        return checked_names(header, wanted, source)
    except EvenhandError as error:
        if header_fit(header, wanted)[0] or not any(re.match(r"\s*[-+.]?\d", cell) for cell in header):
            raise
        raise EvenhandError(f"{error.with_flags} If the file has no header, name its columns with --names.") from None


def checked_names(header: Sequence[str], wanted: Sequence[str], source: str) -> list[str]:
    """Distinct names for a header's cells, once each wanted column is known to be there."""
    if len(header) > MOST_COLUMNS:
        raise EvenhandError(f"{source} has {len(header):,} columns; the limit is {MOST_COLUMNS:,}.")
    for name in wanted:
        find_column(name, list(dict.fromkeys(cell.strip() for cell in header)), source)
    names: dict[str, None] = {}
    for position, cell in enumerate(header, start=1):
        name = cell.strip() or f"column {position}"
        names[f"{name}{REPEAT}{position}" if name in names else name] = None
    return list(names)
