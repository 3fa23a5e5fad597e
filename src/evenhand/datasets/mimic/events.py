"""The measurements of each stay's first hours, streamed from the chart and the laboratory."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from evenhand.datasets.mimic.files import Columns, find_file, read_blocks
from evenhand.datasets.mimic.units import clean
from evenhand.datasets.mimic.variables import Measure

LABORATORY: Columns = {
    "hadm_id": pl.Int64,
    "itemid": pl.Int64,
    "charttime": pl.Datetime,
    "value": pl.String,
    "valueuom": pl.String,
}
CHART: Columns = {**LABORATORY, "icustay_id": pl.Int64, "storetime": pl.Datetime, "error": pl.Int64}


def read_events(
    folder: str | Path, windows: pl.DataFrame, measures: Sequence[Measure], keep_charted: pl.Expr
) -> pl.DataFrame:
    """Clean measurements from `start` to `end` of each `hadm_id` in `windows`, in order of time and then of value.

    `keep_charted` is a further condition on chart rows, and may use the other columns of `windows`.
    """
    find_file(folder, "LABEVENTS")  # Fail now, not after an hour of CHARTEVENTS.
    wanted = pl.col("itemid").is_in([item for measure in measures for item in measure.items])
    not_withdrawn = pl.col("error").ne_missing(1)
    in_window = pl.col("charttime").is_between("start", "end")
    parts = [
        clean(block.join(windows, on="hadm_id").filter(in_window & keep), measures).select(
            "hadm_id", "charttime", "variable", "number", "level"
        )
        for table, columns, keep in (
            ("CHARTEVENTS", CHART, not_withdrawn & keep_charted),
            ("LABEVENTS", LABORATORY, pl.lit(True)),
        )
        for block in read_blocks(folder, table, columns, wanted)
    ]
    return pl.concat(parts).sort(pl.all())
