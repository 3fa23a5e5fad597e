"""Numbers cut into bands that are closed on the right."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.core.arrays import Bools, Floats
from evenhand.data.labels import Labels
from evenhand.data.numbers import refuse_infinite, try_numbers
from evenhand.data.tables import Column

_OPEN_ENDED = r"^(?<before>[<>]=?)?\s*(?<number>-?\d+(?:\.\d+)?)\s*(?<after>\+)?$"


class Ranges(NamedTuple):
    """Where each cell lies. The two ends differ only for an open-ended cell, such as the age ">89"."""

    least: Floats
    greatest: Floats
    unreadable: Bools

    @property
    def nearest(self) -> Floats:
        """The finite end of each range."""
        return np.where(np.isinf(self.least), self.greatest, self.least)


def ranges(column: Column) -> Ranges:
    values, unreadable = try_numbers(column)
    refuse_infinite(column, values)
    if not unreadable.any():
        return Ranges(values, values, unreadable)
    parts = column.cells.filter(unreadable).cast(pl.String).str.strip_chars().str.extract_groups(_OPEN_ENDED).struct
    number = parts["number"].cast(pl.Float64, strict=False).to_numpy()
    sign = parts["before"].fill_null(parts["after"]).fill_null("").to_numpy()
    least, greatest = values.copy(), values.copy()
    above, at_least, below, at_most = sign == ">", (sign == ">=") | (sign == "+"), sign == "<", sign == "<="
    least[unreadable] = np.select(
        [above, at_least, below | at_most], [np.nextafter(number, np.inf), number, -np.inf], np.nan
    )
    greatest[unreadable] = np.select(
        [below, at_most, above | at_least], [np.nextafter(number, -np.inf), number, np.inf], np.nan
    )
    return Ranges(least, greatest, unreadable & np.isnan(least))


def quartile_edges(found: Ranges, repeats: Floats | None = None) -> tuple[float, ...]:
    """Observed values, so that the bands' names are exact. No edge cuts through an open-ended cell."""
    known = ~np.isnan(found.least)
    values, weights = found.nearest[known], None if repeats is None else repeats[known]
    edges = np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="inverted_cdf", weights=weights))
    if edges[-1] == values.max():
        edges = np.unique([*edges[:-1], values[values < edges[-1]].max()])
    return tuple(float(edge) for edge in edges if not ((found.least <= edge) & (found.greatest > edge)).any())


def band_names(edges: Sequence[float]) -> list[str]:
    written = [np.format_float_positional(edge, trim="-") for edge in edges]
    return [f"<={written[0]}", *(f"({low},{high}]" for low, high in pairwise(written)), f">{written[-1]}"]


def banded(column: Column, found: Ranges, edges: Sequence[float], strict: bool = True) -> Labels:
    """Unless `strict`, a cell that fits no band counts as not recorded."""
    codes = np.searchsorted(edges, found.least, side="left")
    straddles = codes != (
        codes if found.greatest is found.least else np.searchsorted(edges, found.greatest, side="left")
    )
    if strict and found.unreadable.any():
        raise column.fault(
            int(found.unreadable.argmax()),
            f"but is cut into bands of numbers. If it means missing, add it to --missing; to keep every value as a "
            f"group, give --bins {column.name}=none",
        )
    if strict and straddles.any():
        raise column.fault(int(straddles.argmax()), "which could lie in either of two bands. Choose other --bins.")
    codes[np.isnan(found.least) | straddles] = len(edges) + 1
    return Labels((*band_names(edges), None), codes)
