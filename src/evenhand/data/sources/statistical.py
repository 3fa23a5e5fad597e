"""SAS, Stata and SPSS files."""

from pathlib import Path

import polars as pl

from evenhand.core.errors import EvenhandError, quoted

READERS = {
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
}


def read_statistical(path: Path, encoding: str | None) -> pl.DataFrame:
    """Codes become their value labels, in columns where every code has one."""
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
    return frame.with_columns(
        frame[name].replace_strict({code: labels[code] for code in codes}, default=None, return_dtype=pl.String)
        for name, labels in metadata.variable_value_labels.items()
        if (codes := set(frame[name].drop_nulls().unique())) and codes <= set(labels)
    )
