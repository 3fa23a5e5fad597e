"""In every command, a user's names stay text, and a small group's figures stay out."""

import csv
import json
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

from evenhand.datasets.demo import demo_cohort
from tests.support import run, workbook_cells

NAMES = ["<script>alert(1)</script>", "=SUM(A1)", "[bold]x[/bold]", "$10k-$20k", "_under\x1b[31m"]
COLUMN, SMALL = "<img src=x>$a$", "tiny"
COMMANDS = {
    "audit": "--score risk --threshold 0.2 --compare earlier_visits",
    "scan": "--score risk --jobs 1",
    "study": "--drop risk --learners logistic --folds 2 --trees 5 --jobs 1",
    "mitigate": "--score risk --goal tpr_gap<=0.2 --attribute-use direct --remedies group-thresholds --jobs 1",
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.drawn, self.text = [], [], set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.text += data
        self.drawn |= {data} if self.tags[-1:] == ["text"] else set()


def records(value):
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from records(each)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    frame = demo_cohort(3000).drop("insurance", "age")
    names = pl.Series(COLUMN, NAMES).gather(np.arange(3000) % 5).scatter(range(9), SMALL)
    labelled = frame.with_columns(names, readmitted=frame["readmitted"].replace_strict({0: "@no", 1: "=1+1"}))
    labelled.write_csv(path := tmp_path_factory.mktemp("cohort") / "<b>.csv")
    return path


@pytest.mark.parametrize("command", COMMANDS)
def test_names_stay_text_and_the_small_group_has_no_figures(command, cohort, tmp_path):
    columns = ["--outcome", "readmitted", "--positive", "=1+1", "--protected", COLUMN]
    result = run(command, cohort, *columns, *COMMANDS[command].split(), "--out", tmp_path)
    assert result.status == 0, result.err
    assert COLUMN in result.out
    assert "\x1b" not in result.out
    page = Page(tmp_path / "report.html")
    assert not {"script", "img", "b"} & set(page.tags)
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert all(name in page.text for name in NAMES[:4])
    assert command == "scan" or any(NAMES[3] in label for label in page.drawn)
    cells = workbook_cells(tmp_path / "tables.xlsx")
    assert "f" not in {cell.data_type for cell in cells}
    assert any(NAMES[1] in str(cell.value) for cell in cells)
    small_rows = {(cell.parent, cell.row) for cell in cells if str(cell.value).endswith(SMALL) and cell.column < 4}
    assert not [c for c in cells if (c.parent, c.row) in small_rows and isinstance(c.value, int | float)]
    for record in records(json.loads((tmp_path / "result.json").read_text())):
        if record.get("values") == [SMALL]:
            assert not [each for inner in records(record) for each in inner.values() if type(each) in (int, float)]
    if command == "mitigate":
        assert NAMES[2] in result.out
        assert run("predict", tmp_path, cohort, "--keep", COLUMN, "--out", tmp_path / "out.csv").status == 0
        with (tmp_path / "out.csv").open(encoding="utf-8") as stream:
            assert not [cell for row in csv.reader(stream) for cell in row if cell.startswith(("=", "@"))]
