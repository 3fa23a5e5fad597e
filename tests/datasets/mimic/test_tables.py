import gzip
from datetime import datetime

import polars as pl
import pytest

from evenhand.core.errors import EvenhandError
from evenhand.datasets.mimic import tables

COLUMNS = {"value": pl.String, "hadm_id": pl.Int64, "charttime": pl.Datetime}
TEXT = (
    b'"HADM_ID","CHARTTIME","OTHER","VALUE"\r\n1,2100-01-02 03:04:05,x,"None"\r\n'
    b',,"two\nlines, ""quoted""\n",""\r\n3,2100-01-03 00:00:00,,"5"'
)


@pytest.mark.parametrize("name", ["LABEVENTS.csv", "labevents.csv", "LABEVENTS.csv.gz", "LabEvents.CSV.GZ"])
@pytest.mark.parametrize("block", [1, 45, 10_000])
def test_any_spelling_packing_and_block_size_gives_the_same_rows(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr(tables, "BLOCK_BYTES", block)
    (tmp_path / name).write_bytes(gzip.compress(TEXT) if name.lower().endswith("gz") else TEXT)
    assert tables.read_table(tmp_path, "LABEVENTS", COLUMNS).rows() == [
        ("None", 1, datetime(2100, 1, 2, 3, 4, 5)),
        (None, None, None),
        ("5", 3, datetime(2100, 1, 3)),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("other.csv", TEXT, r"no LABEVENTS\.csv"),
        ("LABEVENTS.csv", b"hadm_id,value\n", "lacks the column 'charttime'"),
        ("LABEVENTS.csv", TEXT.replace(b"2100-01-02", b"02/01/2100"), "cannot be read"),
        ("LABEVENTS.csv.gz", gzip.compress(TEXT, mtime=0)[:-20], "cannot be read"),
    ],
    ids=["absent", "column", "dates", "cut"],
)
def test_a_wrong_or_damaged_file_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(EvenhandError, match=cause):
        tables.read_table(tmp_path, "LABEVENTS", COLUMNS)
