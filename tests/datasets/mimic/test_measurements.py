import polars as pl
import pytest

from evenhand.datasets.mimic.measurements import BENCHMARK, clean


@pytest.mark.parametrize(
    ("item", "value", "unit", "expected"),
    [
        (678, "98.6", "Deg. F", 37.0),
        (676, "98.6", "Deg. C", 37.0),
        (223761, "37", "?F", 37.0),
        (226531, "200", None, 90.7184),
        (3582, "160", None, 4.53592),
        (763, "200", "lbs", 90.7184),
        (226512, "80", "kg", 80.0),
        (1394, "70", None, 178.0),
        (226730, "170", "cm", 170.0),
        (223835, "40", None, 0.4),
        (223835, "0.4", None, 0.4),
        (189, "0.5", "torr", 0.5),
        (189, "60", "torr", None),
        (646, "0.97", "%", 97.0),
        (51, "120/80", "mmHg", 120.0),
        (8368, "120/80", "mmHg", 80.0),
        (220179, "11647", "mmHg", None),
        (807, "20", None, 33.0),
        (807, "NaN", None, None),
        (780, ".", None, None),
        (51491, "6.5", None, None),
        (115, "Brisk", None, "0.0"),
        (115, "Abnormal >3 secs", None, "1.0"),
        (115, "Other/Remarks", None, None),
        (198, "15.0", None, "15"),
        (198, "2", None, None),
        (220739, "None", None, "None"),
    ],
)
def test_a_charted_value_is_converted_or_dropped(item, value, unit, expected):
    schema = {"itemid": pl.Int64, "value": pl.String, "valueuom": pl.String}
    cleaned = clean(pl.DataFrame([(item, value, unit)], schema=schema, orient="row"), BENCHMARK)
    values = [level or number for number, level in cleaned.select("number", "level").rows()]
    assert values == ([] if expected is None else [pytest.approx(expected)])
