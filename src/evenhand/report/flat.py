"""A table's figures as one flat dictionary, for an experiment tracker.

MLflow takes names of up to 250 letters, digits, spaces and `_-./`. It may store them as paths, so no part of one is
empty or a dot, and none is the folder of another.
"""

import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence

import polars as pl

_SIGNS = {"<=": "le_", ">=": "ge_", "<": "lt_", ">": "gt_", "=": "eq_", "+": "_plus"}
_ROOM = 200  # For all of a row's labels. The rest is for the table's name and the column's.


def flat_figures(name: str, table: pl.DataFrame, labels: Sequence[str]) -> dict[str, float]:
    """Return the finite numbers, as `groups/sex/F/tpr` and `groups/sex/F/tpr.low`. `labels` tell the rows apart."""
    labels = [label for label in labels if label in table]
    parts = [
        _path_parts(table[label].cast(pl.String).fill_null("").to_list(), _ROOM // len(labels)) for label in labels
    ]
    numbers = table.drop(labels).select(pl.selectors.numeric())
    endings = ["" if column == "value" else "." + _plain(column) for column in numbers.columns]
    return {
        "/".join([name, *path]) + ending: float(number)
        for row, *path in zip(numbers.iter_rows(), *parts, strict=True)
        for ending, number in zip(endings, row, strict=True)
        if number is not None and math.isfinite(number)
    }


def _path_parts(labels: Sequence[str], longest: int) -> list[str]:
    """Labels that would be too long or look alike, if only to a file system that ignores case, get a checksum."""
    parts = {label: _plain(label) for label in set(labels)}
    counts = Counter(part.casefold() for part in parts.values())
    for label, part in parts.items():
        if counts[part.casefold()] > 1 or len(part) > longest:
            parts[label] = f"{part[: longest - 9]}_{zlib.crc32(label.encode()):08x}"
    return [parts[label] for label in labels]


def _plain(label: str) -> str:
    worded = re.sub(r"[<>]?=|[<>+]", lambda sign: _SIGNS[sign[0]], label)
    return re.sub(r"(?:_*[^\w.-]_*)+", "_", worded).strip("_.") or "all"
