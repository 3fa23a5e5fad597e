"""Charted text, turned into values in one unit per variable."""

from collections.abc import Sequence

import polars as pl

from evenhand.datasets.mimic.variables import Measure

# Items whose label in D_ITEMS gives a unit that their rows often leave blank.
POUNDS = (3581, 226531)
OUNCES = (3582,)
INCHES = (1394, 226707)
KG_PER_POUND = 0.453592
REFILL = {"Brisk": "0.0", "Normal <3 secs": "0.0", "Delayed": "1.0", "Abnormal >3 secs": "1.0"}


def clean(events: pl.DataFrame, measures: Sequence[Measure]) -> pl.DataFrame:
    """Adds `variable`, and its `number` or `level`, to rows of `itemid`, `value` and `valueuom`. Drops the unusable."""
    items = pl.DataFrame(
        [(item, m.name, list(m.levels), *m.valid, *m.limits) for m in measures for item in m.items],
        schema=["itemid", "variable", "levels", "low", "high", "lowest", "highest"],
        schema_overrides={"variable": pl.Enum([m.name for m in measures]), "levels": pl.List(pl.String)},
        infer_schema_length=None,
        orient="row",
    )
    plausible = (pl.col("levels").list.len() == 0) & pl.col("number").is_between("lowest", "highest")
    return (
        events.join(items, on="itemid")
        .with_columns(number=_as_number(), level=_as_level())
        .with_columns(number=_in_standard_unit())
        .select(
            *events.columns,
            "variable",
            number=pl.when(plausible & pl.col("number").is_finite()).then(pl.col("number").clip("low", "high")),
            level=pl.when(pl.col("levels").list.contains(pl.col("level"))).then("level"),
        )
        .filter(pl.col("number").is_not_null() | pl.col("level").is_not_null())
    )


def _is(variable: str) -> pl.Expr:
    return pl.col("variable") == variable


def _as_number() -> pl.Expr:
    text = pl.col("value").str.strip_chars()
    pressures = text.str.split_exact("/", 1)
    return (
        pl.when(_is("Systolic blood pressure"))
        .then(pressures.struct[0])
        .when(_is("Diastolic blood pressure"))
        .then(pl.coalesce(pressures.struct[1], text))
        .otherwise(text)
        .cast(pl.Float64, strict=False)
    )


def _as_level() -> pl.Expr:
    text = pl.col("value").str.strip_chars()
    return (
        pl.when(_is("Capillary refill rate"))
        .then(text.replace_strict(REFILL, default=None))
        .otherwise(text.str.strip_suffix(".0"))
    )


def _in_standard_unit() -> pl.Expr:
    number, item = pl.col("number"), pl.col("itemid")
    unit = pl.col("valueuom").fill_null("").str.to_lowercase()
    # No body is at 79 degrees Celsius, and staff chart either scale under either label, so the value decides.
    in_fahrenheit = number >= 79
    return (
        pl.when(_is("Temperature") & in_fahrenheit)
        .then((number - 32) * 5 / 9)
        .when(_is("Weight") & (item.is_in(OUNCES) | unit.str.contains("oz")))
        .then(number / 16 * KG_PER_POUND)
        .when(_is("Weight") & (item.is_in(POUNDS) | unit.str.contains("lb")))
        .then(number * KG_PER_POUND)
        .when(_is("Height") & (item.is_in(INCHES) | unit.str.contains("in")))
        .then((number * 2.54).round())
        .when(_is("Fraction inspired oxygen") & (number > 1) & (unit != "torr"))
        .then(number / 100)
        .when(_is("Oxygen saturation") & (number <= 1))
        .then(number * 100)
        .otherwise(number)
    )
