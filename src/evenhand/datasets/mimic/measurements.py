"""The measurements of each stay's first hours, streamed from the chart and the laboratory, in one unit per variable.

They are the 17 variables of Harutyunyan et al. (Scientific Data 6:96, 2019), and common blood tests.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path

import polars as pl

from evenhand.datasets.mimic.tables import Columns, find_file, read_blocks


@dataclass(frozen=True)
class ChartVariable:
    """A variable and its item ids. A number beyond `limits` is dropped; others are clipped to `valid`."""

    name: str
    items: tuple[int, ...]
    normal: float | str | None = None
    valid: tuple[float, float] = (0, inf)
    limits: tuple[float, float] = (0, inf)
    levels: tuple[str, ...] = ()


# Names and levels keep the benchmark's order and spelling, so that the 76 columns line up with published models.
# Its items for glucose and pH in urine and other fluids (50831, 51094, 51478, 51491) are left out: they are not blood.
# fmt: off
BENCHMARK = (
    ChartVariable("Capillary refill rate", (115, 3348, 8377), "0.0", levels=("0.0", "1.0")),
    ChartVariable(
        "Diastolic blood pressure",
        (8368, 8440, 8441, 8502, 8503, 8504, 8506, 8507, 8555, 220051, 220180, 224643, 225310),
        59, (0, 375), (0, 375),
    ),
    ChartVariable("Fraction inspired oxygen", (189, 727, 3420, 3422, 223835), 0.21, (0.21, 1), (0.2, 1.1)),
    ChartVariable(
        "Glascow coma scale eye opening", (184, 220739), "4 Spontaneously",
        levels=(
            "To Pain", "3 To speech", "1 No Response", "4 Spontaneously", "None", "To Speech", "Spontaneously",
            "2 To pain",
        ),
    ),
    ChartVariable(
        "Glascow coma scale motor response", (454, 223901), "6 Obeys Commands",
        levels=(
            "1 No Response", "3 Abnorm flexion", "Abnormal extension", "No response", "4 Flex-withdraws",
            "Localizes Pain", "Flex-withdraws", "Obeys Commands", "Abnormal Flexion", "6 Obeys Commands",
            "5 Localizes Pain", "2 Abnorm extensn",
        ),
    ),
    ChartVariable(
        "Glascow coma scale total", (198,), "15",
        levels=("11", "10", "13", "12", "15", "14", "3", "5", "4", "7", "6", "9", "8"),
    ),
    ChartVariable(
        "Glascow coma scale verbal response", (723, 223900), "5 Oriented",
        levels=(
            "1 No Response", "No Response", "Confused", "Inappropriate Words", "Oriented", "No Response-ETT",
            "5 Oriented", "Incomprehensible sounds", "1.0 ET/Trach", "4 Confused", "2 Incomp sounds",
            "3 Inapprop words",
        ),
    ),
    ChartVariable("Glucose", (807, 811, 1529, 3745, 220621, 225664, 226537, 50809, 50931), 128, (33, 2000), (0, 2200)),
    ChartVariable("Heart Rate", (211, 220045), 86, (0, 350), (0, 390)),
    ChartVariable("Height", (1394, 226707, 226730), 170, (0, 240), (0, 275)),
    ChartVariable(
        "Mean blood pressure",
        (52, 224, 456, 3312, 3314, 3316, 3320, 3322, 6702, 220052, 220181, 224322, 225312),
        77, (14, 330), (0, 375),
    ),
    ChartVariable("Oxygen saturation", (646, 834, 8498, 220227, 220277, 50817), 98, (0, 100), (0, 150)),
    ChartVariable(
        "Respiratory rate", (614, 615, 618, 651, 3603, 220210, 224422, 224689, 224690), 19, (0, 300), (0, 330)
    ),
    ChartVariable(
        "Systolic blood pressure",
        (51, 442, 455, 3313, 3315, 3317, 3321, 3323, 6701, 220050, 220179, 224167, 225309, 227243),
        118, (0, 375), (0, 375),
    ),
    ChartVariable("Temperature", (676, 677, 678, 679, 3654, 3655, 223761, 223762), 36.6, (26, 45), (14.2, 47)),
    ChartVariable("Weight", (763, 3580, 3581, 3582, 3693, 224639, 226512, 226531), 81, (0, 250), (0, 250)),
    ChartVariable("pH", (780, 860, 1126, 1673, 3839, 4202, 4753, 220274, 223830, 50820), 7.4, (6.3, 8.4), (6.3, 10)),
)
# fmt: on
BLOOD_TESTS = (
    ChartVariable("Albumin", (50862,)),
    ChartVariable("Anion gap", (50868,)),
    ChartVariable("Bicarbonate", (50882,)),
    ChartVariable("Bilirubin", (50885,)),
    ChartVariable("Creatinine", (50912,)),
    ChartVariable("Haemoglobin", (51222,)),
    ChartVariable("INR", (51237,)),
    ChartVariable("Lactate", (50813,)),
    ChartVariable("Platelets", (51265,)),
    ChartVariable("Potassium", (50971,)),
    ChartVariable("Sodium", (50983,)),
    ChartVariable("Urea nitrogen", (51006,)),
    ChartVariable("White cells", (51301,)),
)


# Items whose label in D_ITEMS gives a unit that their rows often leave blank.
POUNDS = (3581, 226531)
OUNCES = (3582,)
INCHES = (920, 1394, 226707)
KG_PER_POUND = 0.453592
REFILL = {"Brisk": "0.0", "Normal <3 secs": "0.0", "Delayed": "1.0", "Abnormal >3 secs": "1.0"}
LABORATORY: Columns = {
    "hadm_id": pl.Int64,
    "itemid": pl.Int64,
    "charttime": pl.Datetime,
    "value": pl.String,
    "valueuom": pl.String,
}
CHART: Columns = {**LABORATORY, "icustay_id": pl.Int64, "storetime": pl.Datetime, "error": pl.Int64}


def clean(events: pl.DataFrame, variables: Sequence[ChartVariable]) -> pl.DataFrame:
    """Adds `variable`, and its `number` or `level`, to rows of `itemid`, `value` and `valueuom`. Drops the unusable."""
    items = pl.DataFrame(
        [(item, v.name, list(v.levels), *v.valid, *v.limits) for v in variables for item in v.items],
        schema=["itemid", "variable", "levels", "low", "high", "lowest", "highest"],
        schema_overrides={"variable": pl.Enum([v.name for v in variables]), "levels": pl.List(pl.String)},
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


def read_events(
    folder: str | Path, windows: pl.DataFrame, variables: Sequence[ChartVariable], keep_charted: pl.Expr
) -> pl.DataFrame:
    """Clean measurements from `start` to `end` of each `hadm_id` in `windows`, in order of time and then of value.

    `keep_charted` is a further condition on chart rows, and may use the other columns of `windows`.
    """
    find_file(folder, "LABEVENTS")  # Fail now, not after an hour of CHARTEVENTS.
    wanted = pl.col("itemid").is_in([item for variable in variables for item in variable.items])
    not_withdrawn = pl.col("error").ne_missing(1)
    in_window = pl.col("charttime").is_between("start", "end")
    parts = [
        clean(block.join(windows, on="hadm_id").filter(in_window & keep), variables).select(
            "hadm_id", "charttime", "variable", "number", "level"
        )
        for table, columns, keep in (
            ("CHARTEVENTS", CHART, not_withdrawn & keep_charted),
            ("LABEVENTS", LABORATORY, pl.lit(True)),
        )
        for block in read_blocks(folder, table, columns, wanted)
    ]
    return pl.concat(parts).sort(pl.all())
