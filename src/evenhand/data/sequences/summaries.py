"""Readings as an ordinary table, so that the classic learners can compete with the networks."""

from collections import Counter

import polars as pl

from evenhand.core.errors import EvenhandError, quoted
from evenhand.data.sequences.readings import Readings
from evenhand.data.sequences.recipe import Recipe
from evenhand.data.sequences.variables import Variable

MOST_SUMMARIES = 2**30


def to_summaries(readings: Readings, recipe: Recipe) -> pl.DataFrame:
    """One line per row, with columns named '<variable> <statistic>'. What was never measured stays missing.

    Every reading in the window counts, not only the last of each step.
    """
    _check_table(readings.rows, [name for variable in recipe.variables for name in summary_names(variable)])
    rows = pl.DataFrame({"row": pl.int_range(readings.rows, dtype=pl.UInt32, eager=True)})
    columns: list[pl.Series] = []
    for variable, decoded in recipe.decode(readings):
        statistics = _of_levels(variable) if variable.levels else _of_numbers(recipe.layout.steps)
        summary = decoded.group_by("row").agg(**statistics, count=pl.len())
        summary = rows.join(summary, on="row", how="left", maintain_order="left").drop("row")
        summary = summary.with_columns(pl.col("count").fill_null(0)).cast(pl.Float64)
        columns.extend(cells.alias(f"{variable.name} {cells.name}") for cells in summary)
    return pl.DataFrame(columns)


def summary_names(variable: Variable) -> list[str]:
    statistics = _of_levels(variable) if variable.levels else _of_numbers(1)
    return [f"{variable.name} {statistic}" for statistic in (*statistics, "count")]


def _check_table(rows: int, names: list[str]) -> None:
    if rows * len(names) > MOST_SUMMARIES:
        raise EvenhandError(
            f"{rows:,} rows x {len(names):,} summaries would take over {MOST_SUMMARIES * 8 // 2**30} GB. "
            "Use fewer rows, or fewer variables with many levels."
        )
    if shared := [name for name, count in Counter(names).items() if count > 1]:
        raise EvenhandError(f"Two variables would each have a summary named {quoted(shared[0])}. Rename one of them.")


def _of_numbers(steps: int) -> dict[str, pl.Expr]:
    value = pl.col("value")
    return {
        "first": value.first(),
        "last": value.last(),
        "min": value.min(),
        "max": value.max(),
        "mean": value.mean(),
        "deviation": value.std(ddof=0),
        "change": value.last() - value.first(),
        "late mean": value.filter(pl.col("step") >= steps * 3 // 4).mean(),
    }


def _of_levels(variable: Variable) -> dict[str, pl.Expr]:
    matches = {level: pl.col("value") == code for code, level in enumerate(variable.levels)}
    shares = {f"share={level}": match.mean() for level, match in matches.items()}
    return shares | {f"last={level}": match.last() for level, match in matches.items()}
