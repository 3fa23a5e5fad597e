from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from evenhand.core.errors import EvenhandError
from evenhand.data.dates import HOUR, holds_times, read_times
from evenhand.data.tables import Column


def read(cells, name="when", unit=None, order=None):
    return read_times(Column(name, pl.Series(cells), np.arange(2, len(cells) + 2)), unit, order)


def moments(cells, **options):
    return read(cells, **options).instant.cast(pl.Datetime("us")).to_list()


@pytest.mark.parametrize(
    "cell",
    [
        "2021-05-24 13:05",
        " 2021-05-24T13:05:00.000 ",
        "2021/5/24 13:05:00",
        "24/05/2021 13:05",
        "24.05.2021, 13:05",
        "5/24/21 1:05 PM",
        "24-May-21 13:05",
        "May 24, 2021 1:05pm",
        "24 May 2021 13:05",
        "24MAY2021:13:05:00",
        "2021-05-24T13:05:00Z",
        "2021-05-24 18:35:00+05:30",
        "2021-05-24 09:05:00 -0400",
        datetime(2021, 5, 24, 13, 5),
        datetime(2021, 5, 24, 13, 5, tzinfo=UTC),
    ],
)
def test_the_usual_spellings_give_one_moment(cell):
    assert moments([cell, None]) == [datetime(2021, 5, 24, 13, 5), None]


@pytest.mark.parametrize("cell", ["2021-05-24", "20210524", 20210524, date(2021, 5, 24), "5/24/2021 12:00 AM"])
def test_a_date_alone_is_its_midnight(cell):
    assert moments([cell]) == [datetime(2021, 5, 24)]


@pytest.mark.parametrize(
    "cell",
    ["37:30", "37:30:00", "1 days 13:30:00", "1 day, 13:30:00", "2250 min", "37.5h", "37,5 h", timedelta(hours=37.5)],
)
def test_the_usual_spellings_give_one_elapsed_time(cell):
    assert read([cell]).instant.to_list() == [37.5 * HOUR]


def test_a_decimal_comma_is_read_unless_it_may_mark_thousands():
    assert read(["1,5", "0,0625", "2,03125"], unit="hours").instant.to_list() == [1.5 * HOUR, HOUR / 16, 65 * HOUR / 32]
    with pytest.raises(EvenhandError, match="'1,440' in row 3"):
        read(["5", "1,440"], unit="minutes")


def test_elapsed_times_may_be_negative():
    assert read(["-1:30", "-1 days +22:30:00", "-90 min"]).instant.to_list() == [-1.5 * HOUR] * 3


def test_bare_numbers_need_a_unit_from_the_user_or_the_columns_name():
    assert read([90], unit="minutes").instant[0] == read(["1.5"], name="Hours_in_icu").instant[0] == 1.5 * HOUR
    with pytest.raises(EvenhandError, match="bare numbers"):
        read(["90"])


@pytest.mark.parametrize("cells", [["03/04/2021", "05/05/2021"], ["24/05/21"], ["01.02.2021 10:00"]])
def test_an_ambiguous_date_is_an_error(cells):
    with pytest.raises(EvenhandError, match=r"ambiguous.*dates="):
        read(cells)


def test_the_order_is_settled_by_any_cell_or_by_the_user():
    assert moments(["03/04/2021", "13/04/2021"])[0] == datetime(2021, 4, 3)
    assert moments(["03/04/2021", "04/13/2021"])[0] == datetime(2021, 3, 4)
    assert moments(["03/04/2021"], order="month-first") == [datetime(2021, 3, 4)]


@pytest.mark.parametrize(
    "cells",
    [
        ["13/04/2021", "04/13/2021"],
        ["2021-02-28", "2021-02-30"],
        ["2021-02-28", "2021-02-28 25:00"],
        ["2021-02-28 10:00Z", "2021-02-28 10:00"],
        ["2021-02-28", "10:00"],
        ["10:00", "soon"],
        ["20211231", "20211301"],
        ["1 h", "1e30 h"],
    ],
)
def test_an_unreadable_time_is_named_with_its_row(cells):
    with pytest.raises(EvenhandError, match=f"Column 'when' has '{cells[1]}' in row 3"):
        read(cells)


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d %m %Y", "%a, %d %b %Y", "%d%b%Y", "%Y-%b-%d", "%B %dth, %y", "%Y%m%d.0", "%m/%d/%Y %H:%M"],
)
def test_every_date_that_is_recognised_can_be_read(spelling):
    days = [datetime(1970, 1, 1) + timedelta(days=day) for day in range(0, 30_000, 97)]
    cells = [day.strftime(spelling) for day in days]
    assert holds_times(Column("when", pl.Series(cells), np.arange(len(cells))))
    assert moments(cells) == days
