"""Nothing that is made for sharing gives a small group away."""

import itertools
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import evenhand
from evenhand.disclosure import joined_categories
from evenhand.inference.sample import Sample
from evenhand.metrics.grouping import Attribute
from tests.support import audit, from_counts, group, workbook_cells


def files(data, folder, **options):
    evenhand.audit(data, outcome="y", out=folder, **options)
    return (folder / "report.html").read_text(), [cell.value for cell in workbook_cells(folder / "tables.xlsx")]


def hospital(seed, people=900):
    """Two small groups in different columns, and in some tables several rows a person."""
    generator = np.random.default_rng(seed)
    site = generator.choice(["east", "north", "south"], people).astype(object)
    sex = generator.choice(["f", "m"], people).astype(object)
    site[: generator.integers(1, 11)], sex[8 : generator.integers(9, 19)] = "annex", "x"
    person = np.repeat(np.arange(people), generator.geometric(generator.choice([1, 0.4]), people))
    s = expit(generator.normal(-1, 1, len(person)))
    columns = {"site": site[person], "sex": sex[person], "who": person, "w": generator.lognormal(size=people)[person]}
    return columns | {"s": s, "y": generator.random(len(s)) < s, "other": s + generator.normal(0, 0.2, len(s))}


@pytest.mark.parametrize(
    ("seed", "options"),
    list(
        enumerate(
            [
                {"capacity": 0.2, "cluster": "who"},
                {"threshold": 0.3, "intersect": True, "weight": "w", "cluster": "who"},
                {
                    "threshold": "0.2,0.4",
                    "compare": "other",
                    "cluster": "who",
                    "metric": "tpr,ppv,auc,calibration_slope",
                },
            ]
        )
    ),
)
def test_the_outcomes_of_people_too_few_to_pool_change_no_shared_file(seed, options, tmp_path):
    data = hospital(seed)
    is_hidden = (data["site"] == "annex") | (data["sex"] == "x")
    first, second = (
        files(data | {"y": np.where(is_hidden, y, data["y"])}, tmp_path, score="s", protected="site,sex", **options)
        for y in (False, True)
    )
    assert first == second
    assert "leaves out the people of site annex and sex x" in first[0]
    assert first[0].count("<svg") > 4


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


def sample_of(*columns):
    attributes = [Attribute(f"c{n}", tuple(map(str, range(codes.max() + 1))), codes) for n, codes in enumerate(columns)]
    return Sample.of(attributes, np.zeros(len(columns[0]), dtype=int), intersect=True)


@settings(max_examples=150)
@given(st.integers(0, 2**32 - 1), st.booleans())
def test_no_small_group_lies_in_the_span_of_what_is_shown(seed, is_nested):
    """Whatever a reader adds or subtracts is a combination of the shown groups' rows."""
    generator = np.random.default_rng(seed)
    rows = generator.integers(40, 400)
    columns = [generator.choice(n, rows, p=generator.dirichlet(np.full(n, 0.7))) for n in generator.integers(2, 9, 2)]
    sample = sample_of(columns[0], columns[0] // 3 if is_nested else columns[1])
    redaction = sample.redaction(11)
    kept = sample.take(redaction.keep)
    groups = {
        key: partition.group_of_cell[kept.cell] == index
        for partition in kept.grouping.partitions
        for index, key in enumerate(partition.keys)
    }
    shown = [rows for key, rows in groups.items() if rows.sum() >= 11 and key not in redaction.withheld]
    for key, rows in groups.items():
        if shown and 0 < rows.sum() < 11 and (len(key.attributes) == 1 or not in_span(groups, rows)):
            assert np.linalg.matrix_rank([*shown, rows]) > np.linalg.matrix_rank(shown), key


def in_span(groups, rows):
    """Whether two columns' own totals give a combination, which then no choice of combinations can hide."""
    totals = [each for key, each in groups.items() if len(key.attributes) < 2 and each.sum() >= 11]
    return np.linalg.matrix_rank([*totals, rows]) == np.linalg.matrix_rank(totals)


def test_many_small_groups_stay_as_a_pool_unless_another_column_parts_it():
    site = np.repeat(np.arange(42), [200, 200, *[5] * 40])
    sex = np.arange(len(site)) % 2
    assert sample_of(site, sex).redaction(11).keep.all()
    region = np.isin(site, [0, 2]).astype(int)
    assert np.unique(site[~sample_of(site, region).redaction(11).keep]).tolist() == [2]


def test_a_group_that_becomes_too_small_goes_too():
    site, sex = np.repeat([0, 1, 1, 0, 0], [3, 2, 3, 9, 300]), np.repeat([0, 1, 0, 1, 0], [3, 2, 3, 9, 300])
    assert sample_of(site, sex).redaction(11).keep.sum() == 303


def test_a_thin_category_takes_the_next_smallest_with_it():
    codes = np.repeat(np.arange(4), [50, 3, 20, 30])
    assert joined_categories(codes, 4, None, 11).tolist() == [False, True, True, False]
    assert not joined_categories(codes[codes != 1] // 2, 2, None, 11).any()


def test_thin_combinations_take_nobody_out_of_compas(data_dir, tmp_path):
    options = {"score": "decile_score", "threshold": 5, "protected": "race,sex,age_cat", "intersect": True}
    evenhand.audit(data_dir / "compas/compas.csv", outcome="two_year_recid", out=tmp_path, **options)
    counts = pl.read_excel(tmp_path / "tables.xlsx", sheet_name="Counts")
    races = dict(counts.filter(Protected="race").select("Group", "People").rows())
    assert (len(races), sum(races.values()), races["Asian"], races["Native American"]) == (6, 7214, 32, 18)
    crossed = counts.filter(Protected="race & sex")["Group"].to_list()
    assert "African-American & Female" in crossed
    assert "Asian & Male" not in crossed


@pytest.mark.parametrize("repeats", [1, 4])
def test_no_step_of_a_curve_or_printed_threshold_singles_anybody_out(repeats):
    generator = np.random.default_rng(0)
    site = np.repeat(["small", "east", "north"], [45, 700, 600])
    s = generator.random(len(site))
    data = {
        "site": site,
        "sex": np.arange(len(s)) % 2,
        "s": s,
        "y": generator.random(len(s)) < s,
        "who": np.arange(len(s)),
    }
    data = {name: np.repeat(values, repeats) for name, values in data.items()}
    result = evenhand.audit(data, outcome="y", score="s", protected="site,sex", capacity=0.5, cluster="who")
    cuts = [result.plot(name).axes[0].lines[-1].get_xdata() for name in ("sweep site", "sweep sex")]
    assert np.array_equal(*cuts)
    assert len(cuts[0]) > 3
    drawn = [text.get_text().strip() for text in result.plot("curves site").legends[0].texts]
    for rows in (*(site == name for name in drawn), ~np.isin(site, drawn)):
        people = np.histogram(s[rows], [*cuts[0], np.inf])[0]
        assert ((people == 0) | (people >= 11)).all()
    printed = {
        float(text)
        for text in re.findall(r">(0\.\d{4,})<|(?:is|gives|=) (0\.\d{4,})", result.to_html())
        for text in text
        if text
    }
    assert not any(abs(a - b) < 1e-6 for a, b in itertools.product(printed, s))


def test_a_shared_copy_never_says_ok_alone_and_says_what_it_omits(tmp_path):
    """Ten people with very many rows are left out, and they are what makes the gap."""
    data = from_counts(a=(8000, 2000, 2000, 8000), b=(8000, 2000, 2000, 8000))
    extra = {"g": "b", "y": 1, "d": 0}
    data = {name: np.append(values, np.full(10, extra[name])) for name, values in data.items()}
    is_extra = np.arange(len(data["g"])) >= 40_000
    data |= {"site": np.where(is_extra, "annex", np.arange(len(is_extra)) % 2), "w": np.where(is_extra, 60, 1)}
    options = {"decision": "d", "protected": "g,site", "weight": "w"}
    assert evenhand.audit(data, outcome="y", **options).verdict == "unclear"
    assert "No gap:" not in files(data, tmp_path, **options)[0]

    crossed = from_counts(ax=(400, 99, 100, 900), ay=(100, 99, 400, 900), bx=(400, 99, 100, 900), by=(2, 1, 1, 2))
    crossed |= {name: np.array([cell[at] for cell in crossed["g"]]) for at, name in enumerate(("first", "second"))}
    page = files(crossed, tmp_path, decision="d", protected="first,second", intersect=True)[0]
    assert "has a finding that this copy omits: first a &amp; second y (true positive rate)" in page


def test_left_out_rows_of_a_small_group_are_not_counted(tmp_path):
    def page(blanks):
        data = pl.DataFrame(from_counts(a=(80, 20, 20, 80), b=(80, 20, 20, 80), c=(2, 2, 2, 2))).with_row_index()
        data = data.with_columns(y=pl.when(pl.col("index").is_between(15, 407 - blanks)).then("y"))
        return files(data, tmp_path, decision="d", protected="g")

    assert page(0) == page(3)
    assert "15 rows left out" in page(3)[0]


def test_a_table_of_small_groups_alone_still_gets_its_files(tmp_path):
    data = from_counts(a=(2, 2, 2, 2), b=(2, 2, 2, 2))
    assert (
        "there are no figures"
        in files(data | {"s": data["d"] / 2}, tmp_path, score="s", threshold=0.3, protected="g")[0]
    )
