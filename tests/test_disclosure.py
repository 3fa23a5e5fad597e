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
from evenhand.data.ids import may_name_somebody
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


def clinic(seed, people=1500):
    generator = np.random.default_rng(seed)
    site = generator.choice(["a", "b", "c", "d", "e"], people, p=[0.4, 0.3, 0.2, 0.06, 0.04])
    s, region = generator.random(people), np.where(np.isin(site, ["a", "e"]), "east", "west")
    sex = generator.choice(["f", "m"], people)
    return {"site": site, "region": region, "sex": sex, "s": s, "y": generator.random(people) < s}


def shared_audit(data, **options):
    return evenhand.audit(data, outcome="y", score="s", **options)._run.shared.result


def smallest_difference(shown):
    """The fewest people, above none, in one group less any others, or in the whole less any groups."""
    sizes = []
    for outer in shown:
        inside = [inner for inner in shown if not (inner & ~outer).any()]
        for parts in itertools.chain(*(itertools.combinations(inside, n) for n in range(min(len(inside), 5)))):
            if (times := sum(parts, 0 * outer)).max() < 2:
                sizes.append(outer.sum() - times.sum())
    return min(filter(None, sizes), default=np.inf)


@pytest.mark.parametrize("seed", range(6))
def test_two_rules_do_not_give_away_the_people_between_them(seed):
    data, capacity = clinic(seed), [0.2, 0.201, 0.22 + 0.02 * seed, 0.4]
    result = shared_audit(data, protected="site,region,sex", capacity=capacity)
    assert [own.rule.capacity for own in result.by_rule] == [0.2, *capacity[2:]]
    for first, second in itertools.combinations(result.by_rule, 2):
        between = (data["s"] >= first.rule.threshold) != (data["s"] >= second.rule.threshold)
        shown = [own.key for own in second.evaluation.groups[1:] if not own.hidden]
        rows = [between & (data[column] == value) for (column,), (value,) in shown]
        assert smallest_difference([between, *rows]) >= 11


def test_the_copy_says_which_rules_and_groups_it_lacks(tmp_path):
    data, options = clinic(0), {"score": "s", "protected": "site", "compare": "t"}
    data["t"] = data["s"] ** 2
    page, cells = files(data, tmp_path, capacity=[0.002, 0.2, 0.26], **options)
    assert "no figures for capacity 0.2%" in page
    assert re.search("It shows [^.]*site e under only some rules", page)
    assert cells.count("a") > cells.count("e") > 0
    page, cells = files(data, tmp_path, capacity=0.002, **options)
    assert "This copy has no figures" in page
    assert not [cell for cell in cells if isinstance(cell, int | float)]


def test_rules_that_lie_well_apart_are_both_shown():
    result = shared_audit(clinic(0, 3000), protected="site,sex", threshold="7.5%,20%")
    assert [len(own.evaluation.hidden) for own in result.by_rule] == [0, 0]


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (evenhand.audit, {"score": "s"}),
        (evenhand.scan, {"score": "s", "features": "sex", "jobs": 1}),
        (evenhand.study, {"learners": "logistic", "folds": 2, "jobs": 1}),
        (evenhand.mitigate, {"score": "s", "goal": "tpr_gap<=0.5", "remedies": "none", "jobs": 1}),
    ],
)
def test_stray_names_and_small_counts_of_excluded_rows_are_not_shared(function, options, tmp_path):
    data = clinic(0, 400) | {"name": [f"Lopez{row}" for row in range(400)]}
    data["sex"] = np.array(["Maria Lopez"] * 4 + ["Annex"] * 4 + list(data["sex"][8:]))
    function(data, outcome="y", protected="sex", exclude={"name": ["Lopez20", "Mr Lopez"]}, out=tmp_path, **options)
    page, cells = (tmp_path / "report.html").read_text(), [c.value for c in workbook_cells(tmp_path / "tables.xlsx")]
    assert "Lopez" not in page + str(cells)
    assert "sex Annex and 1 more" in page
    assert "Rows of fewer than 11 people left out" in page


def test_ordinary_labels_are_told_from_names_ids_and_remarks():
    ordinary = ["Annex", "Native American", "Native Hawaiian or Other Pacific Islander", "<=40", "Site 12", "A+B"]
    private = ["Maria Lopez", "Lopez, M", "448812", "MRN4488", "a@b.org", "1961-04-02", "declined to say at the desk"]
    assert [label for label in ordinary + private if may_name_somebody(label)] == private


@pytest.mark.parametrize("visits", [1, 4])
def test_no_count_of_left_out_rows_gives_a_small_one(visits):
    data = clinic(0) | {"who": np.arange(1500), "gone": np.full(1500, "no ")}
    for site, people in {"a": 30, "b": 12, "c": 3}.items():
        data["gone"][np.flatnonzero(data["site"] == site)[:people]] = "yes"
    data = {name: np.repeat(values, visits) for name, values in data.items()}
    [left_out] = shared_audit(data, protected="site", cluster="who", exclude="gone=yes").rows.left_out
    assert (left_out.n, [own.n for own in left_out.groups]) == (45 * visits, [30 * visits, None, None])


def test_an_uneven_loss_is_named_even_where_its_counts_are_withheld():
    data = clinic(0)
    for sex, people in {"f": 300, "m": 3}.items():
        data["s"][np.flatnonzero(data["sex"] == sex)[:people]] = np.nan
    [warning] = shared_audit(data, protected="sex", threshold=0.5).warnings
    assert "unevenly: on sex f." in warning
