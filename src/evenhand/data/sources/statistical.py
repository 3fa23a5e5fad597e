"""SAS, Stata and SPSS files."""

from collections import Counter
from pathlib import Path

import polars as pl

from evenhand.core.errors import EvenhandError, quoted
from evenhand.data.numbers import is_number

READERS = {
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
}


def read_statistical(path: Path, encoding: str | None) -> tuple[pl.DataFrame, dict[str, dict[str, str]]]:
    """Return the rows, with each code that has a value label as that label; and each such column's codes by label."""
    try:
        import pyreadstat
    except ImportError:
        raise EvenhandError(
            'SAS, Stata and SPSS files need an extra. In a clone, run: pip install ".[stats]"'
        ) from None
    read = getattr(pyreadstat, READERS[path.suffix.casefold()])
    try:
        frame, metadata = read(str(path), output_format="polars", encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise EvenhandError(f"Cannot read {quoted(path.name)}: {error}") from None
    codes = {}
    for name, labels in metadata.variable_value_labels.items():
        if frame[name].dtype.is_numeric() or frame[name].dtype == pl.String:
            by_code = {str(code).removesuffix(".0"): str(label) for code, label in labels.items()}
            frame = frame.with_columns(frame[name].cast(pl.String).str.strip_suffix(".0").replace(by_code))
            # A label that is a number is the value itself, and one that two codes share stands for neither.
            uses = Counter(by_code.values())
            codes[name] = {label: code for code, label in by_code.items() if uses[label] == 1 and not is_number(label)}
    return frame, codes
