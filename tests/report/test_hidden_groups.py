"""Nothing that is made for sharing gives a small group away."""

import itertools

import numpy as np
import openpyxl
import pytest

import evenhand
from tests.support import audit, from_counts, group, workbook_cells


def shared(data, folder, **options):
    evenhand.audit(data, outcome="y", protected="g", **options).save(folder)
    return (folder / "report.html").read_text(), [cell.value for cell in workbook_cells(folder / "tables.xlsx")]


@pytest.mark.parametrize("moved", [(1, 0, 0, 0), (0, 2, -1, 0), (-2, 0, 1, 1)])
def test_different_small_groups_give_the_very_same_files(tmp_path, moved):
    """So no arithmetic on the files, however clever, can tell which of the two is the true one."""
    large, small = np.array([400, 101, 204, 700]), np.array([3, 1, 2, 2])
    first = from_counts(large=large, other=(61, 33, 52, 148), small=small)
    second = from_counts(large=large - moved, other=(61, 33, 52, 148), small=small + moved)
    assert shared(first, tmp_path / "1", decision="d") == shared(second, tmp_path / "2", decision="d")


def counts_behind(rate, about):
    """Every pair of counts near the printed ones that gives a printed rate."""
    near = itertools.product(*(range(max(count - 2, 0), count + 3) for count in about))
    return {pair for pair in near if sum(pair) and abs(pair[0] / sum(pair) - rate) <= 5e-5}


def recovered_true_positives(folder):
    """Undoes the rounding of counts with the rates' many digits, then subtracts the shown groups from the whole."""
    rows = [
        row for sheet in openpyxl.load_workbook(folder / "tables.xlsx") for row in sheet.iter_rows(values_only=True)
    ]
    header = next(row for row in rows if "tp" in row)
    found = []
    for name in ("All", "large", "other"):
        counts = dict(zip(header, next(row for row in rows[rows.index(header) :] if row[1:2] == (name,)), strict=True))
        rate = next(row[3] for row in rows if row[1:3] == (name, "tpr"))
        found.append({pair[0] for pair in counts_behind(rate, (counts["tp"], counts["fn"]))})
    return {whole - first - second for whole, first, second in itertools.product(*found)}


def test_precise_rates_do_not_undo_the_rounding(tmp_path):
    data = from_counts(large=(71, 31, 43, 100), other=(31, 13, 22, 48), small=(2, 1, 2, 2))
    data["s"] = data["d"] / 2 + np.random.default_rng(0).random(len(data["d"])) / 2
    shared(data, tmp_path / "open", score="s", threshold=0.5, min_group=1)
    shared(data, tmp_path / "hidden", score="s", threshold=0.5)
    assert recovered_true_positives(tmp_path / "open") == {2}
    assert recovered_true_positives(tmp_path / "hidden") != {2}


def test_a_small_group_has_no_figures_even_in_the_exact_copy():
    generator = np.random.default_rng(0)
    s = generator.random(308)
    data = {"s": s, "y": generator.random(308) < s, "g": ["a", "b"] * 150 + ["small"] * 8}
    result = audit(data, min_group=11)
    assert {key: group(result, "small")[key] for key in ("n", "counts", "metrics")} == {
        "n": None, "counts": None, "metrics": {}
    }  # fmt: skip
    assert {tuple(each["values"]) for each in result["comparisons"]} == {("b",)}
    sheet = result["thresholds"][0]
    assert [each["threshold"] for each in sheet["youden"] if each["values"] == ["small"]] == [None]
    assert "small" not in [each["name"] for each in sheet["candidates"]]
    found = evenhand.audit(data, outcome="y", score="s", protected="g")
    for name in found.plots:
        assert not any("small" in line.get_label() for axes in found.plot(name).axes for line in axes.lines)


@pytest.mark.parametrize("design", ["cluster", "weight"])
def test_a_hidden_person_with_many_rows_or_a_large_weight_is_not_left_by_subtraction(tmp_path, design):
    found = []
    for cell in np.eye(4, dtype=int)[[0, 2]]:
        rows = 60 if design == "cluster" else 1
        data = from_counts(large=(1950, 990, 1950, 7000), other=(611, 333, 522, 1480), small=rows * cell)
        is_small = data["g"] == "small"
        data["cluster"] = np.where(is_small, -1, np.arange(len(is_small)))
        data["weight"] = np.where(is_small, 60, 1)
        shared(data, tmp_path, decision="d", **{design: design})
        sheet = openpyxl.load_workbook(tmp_path / "tables.xlsx")["Counts"]
        tp = {row[1]: row[4] for row in sheet.iter_rows(values_only=True)}
        found.append(tp["All"] - tp["large"] - tp["other"])
    assert found[0] == found[1]


def test_a_small_site_is_not_its_region_less_the_other_sites(tmp_path):
    def files(small):
        data = from_counts(city=(400, 101, 204, 700), town=(61, 33, 52, 148), small=small)
        data["region"] = np.where(data["g"] == "city", "north", "south")
        evenhand.audit(data, outcome="y", decision="d", protected="region,g").save(tmp_path)
        return (tmp_path / "report.html").read_text(), [cell.value for cell in workbook_cells(tmp_path / "tables.xlsx")]

    assert files((3, 1, 2, 2)) == files((3, 2, 2, 1))
