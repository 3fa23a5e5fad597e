"""A mitigation's report and workbook give no small group, and no one person, away."""

import itertools
import re

import numpy as np
import polars as pl
import pytest

import evenhand
from tests.mitigations import cohort, scored, trained
from tests.support import contents, group, workbook_cells


def shared_files(result, folder):
    result.save(folder)
    return (folder / "report.html").read_bytes(), [cell.value for cell in workbook_cells(folder / "tables.xlsx")]


def from_sizes(*sizes):
    return pl.DataFrame([row for *row, count in sizes for _ in range(count)], ["g", "s", "y"], orient="row")


def with_few(table, seed, design):
    """The first six people are in a group of their own; under clusters, with several rows each."""
    random, row = np.random.default_rng(seed), pl.int_range(pl.len())
    is_few = row < (18 if design == "cluster" else 6)
    return table.with_columns(
        ward=pl.when(is_few).then(pl.lit("annex")).otherwise("ward"),
        w=pl.Series(random.uniform(0.5, 3, len(table))),
        who=row // 3 + seed * 100_000,
        is_few=is_few,
    )


def with_outcome(table, outcome):
    return table.with_columns(y=pl.when("is_few").then(pl.lit(outcome)).otherwise("y"))


@pytest.mark.parametrize(
    ("design", "options"),
    [
        ("columns", {"goal": "odds_gap<=0.3", "maximize": "net_benefit"}),
        ("intersect", {"intersect": True, "goal": "tpr_gap<=0.4"}),
        ("weight", {"weight": "w", "goal": "min_tpr>=0.5"}),
        ("cluster", {"cluster": "who", "goal": "tpr_gap<=0.3", "capacity": 0.3}),
    ],
)
def test_the_outcomes_of_people_too_few_to_pool_leave_the_shared_files_unchanged(design, options, tmp_path):
    train, test = (with_few(cohort(rows, seed), seed, design) for rows, seed in ((2_000, 1), (1_500, 2)))
    results = [scored(train, test=with_outcome(test, y), **{"protected": "g,ward"} | options) for y in ("yes", "no")]
    first, second = (shared_files(result, tmp_path / str(index)) for index, result in enumerate(results))
    assert group(results[0].to_dict())["counts"] != group(results[1].to_dict())["counts"]
    assert first == second
    assert b"Of the test rows, this copy leaves out the people of ward annex" in first[0]
    assert f"tested on {test.filter(~pl.col('is_few')).height:,} others".encode() in first[0]


def test_under_a_given_threshold_the_same_holds_for_the_training_rows(tmp_path):
    train, options = with_few(cohort(), 1, "plain"), {"protected": "g,ward", "remedies": "none", "threshold": 0.5}
    test = with_few(cohort(seed=2), 2, "plain").filter(~pl.col("is_few"))
    results = (scored(with_outcome(train, y), test=test, **options) for y in ("yes", "no"))
    assert shared_files(next(results), tmp_path / "1") == shared_files(next(results), tmp_path / "2")


def test_nothing_about_the_few_test_people_reaches_the_networks_figures(tmp_path):
    options = {"remedies": "multitask", "epochs": 3, "passes": 10, "device": "cpu", "features": "x,hint", "drop": None}
    train, test = (with_few(cohort(600, seed), seed, "plain") for seed in (1, 2))
    moved = with_outcome(test, "yes").with_columns(x=pl.col("x") + 3 * pl.col("is_few"))
    first, second = (trained(train, test=rows, protected="g,ward", **options) for rows in (test, moved))
    assert first.to_dict()["multitask"] != second.to_dict()["multitask"]
    assert shared_files(first, tmp_path / "1") == shared_files(second, tmp_path / "2")
    exact, shared = (
        result.networks[0].columns[0].checkpoints[-1] for result in (first._run.exact, first._run.shared.result)
    )
    assert exact.uncertainty != shared.uncertainty == pytest.approx(exact.uncertainty, rel=0.5)
    assert exact.probe_auc != shared.probe_auc


@pytest.mark.parametrize(("small_in", "others"), [("test", 2), ("training", 0)])
def test_a_group_hidden_in_one_part_cannot_be_had_from_the_pooled_rates(small_in, others, tmp_path):
    """With `others` of its size it stays in that part, as a member of a pool."""
    large = [("a", 0.9, "yes", 160), ("a", 0.2, "yes", 40), ("a", 0.1, "no", 300)]
    large += [("b", 0.9, "yes", 80), ("b", 0.2, "yes", 20), ("b", 0.1, "no", 100)]

    def files(found):
        few = [("c", 0.9, "yes", found), ("c", 0.2, "yes", 3 - found), ("c", 0.1, "no", 4)]
        if others:
            few += [("d", 0.9, "yes", 3 - found), ("d", 0.2, "yes", found), ("d", 0.1, "no", 4), ("e", 0.1, "no", 8)]
        parts = from_sizes(*large, ("c", 0.9, "yes", 20), ("c", 0.2, "yes", 30), ("c", 0.1, "no", 40))
        train, test = (parts, from_sizes(*large, *few))[:: 1 if small_in == "test" else -1]
        return shared_files(scored(train, test=test, goal="tpr_gap<=0.1", threshold=0.5, remedies="none"), tmp_path)

    assert files(1) == files(2)


def test_a_failure_and_a_finding_that_only_the_exact_run_shows_are_owned_up_to():
    """Each of b's people is in a ward of a few, so the shared copy has none of them."""
    rest = [(name, *cell) for name in "ac" for cell in ((0.9, "yes", 900), (0.2, "yes", 100), (0.1, "no", 900))]
    train = from_sizes(*rest).with_columns(ward=pl.Series(["east", "west"] * 1_900))
    missed = from_sizes(("b", 0.2, "yes", 14)).with_columns(ward=pl.Series(["annex", "hut"] * 7))
    options = {"protected": "g,ward", "goal": "tpr_gap<=0.1", "threshold": 0.5, "remedies": "none"}
    result = scored(train, test=pl.concat([train, missed]), **options)
    html = result.to_html()
    assert result.status == "not_met"
    assert "Not met: the test rows show that the model fails the goal, in figures that this copy omits" in html
    assert "this copy omits: g b (true positive rate)" in html


def test_the_copy_is_not_confirmed_where_the_exact_run_is_not():
    def table(missed):
        sizes = [(name, *cell) for name in "ab" for cell in ((0.9, "yes", 90), (0.2, "yes", 10), (0.1, "no", 90))]
        rows = from_sizes(*sizes).with_columns(ward=pl.Series(["east", "west"] * 190))
        return pl.concat([rows, from_sizes(("b", 0.2, "yes", missed)).with_columns(ward=pl.lit("annex"))])

    options = {"protected": "g,ward", "goal": "tpr_gap<=0.1", "threshold": 0.5, "remedies": "none"}
    without, with_few = (scored(table(0), test=table(missed), **options) for missed in (0, 9))
    assert (without.status, with_few.status) == ("confirmed", "estimate_only")
    assert "Confirmed:" not in with_few.to_html()


def test_a_test_set_of_which_nobody_can_be_shown_still_gives_a_report(tmp_path):
    train, test = (table.with_columns(w=2.0) for table in (cohort(600), cohort(12, seed=1)))
    result = trained(train, test=test, remedies="steer", weight="w", out=tmp_path)
    assert "tested on 0 others" in result.to_html()


def test_no_two_printed_rules_differ_by_a_few_people_of_a_group():
    train, test = cohort(4_000), cohort(2_000, seed=1)
    result = scored(train, test=test, remedies="group-thresholds,fairness-threshold")
    entries, shared = result._run.candidates.entries, result._run.shared.result
    for part, rows in (("validation", train), ("test", test)):
        printed = [index for index, candidate in enumerate(shared.candidates) if getattr(candidate, part)]
        assert 3 < len(printed) < len(entries)
        for pair in set(itertools.combinations(printed, 2)) - {tuple(sorted([shared.chosen, shared.unmitigated]))}:
            differs = entries[pair[0]].decisions[part] != entries[pair[1]].decisions[part]
            assert (rows.filter(differs)["g"].value_counts()["count"] >= 11).all()
    unprinted = next(candidate.id for candidate in shared.candidates if not candidate.validation)
    assert not re.search(rf"{unprinted}\b", result.to_html())


def test_a_printed_threshold_is_nobodys_score_and_a_small_group_has_none(tmp_path):
    table = with_few(cohort(), 0, "plain").with_columns(pl.col("s") + pl.int_range(pl.len()) * 1e-9)
    for remedy in ("none", "group-thresholds"):
        result = scored(table, protected="ward", remedies=remedy, goal="selection_rate_gap<=0.05")
        rule = re.search(r"The rule\b.*?How sure this is", result.to_html(), re.DOTALL)[0]
        printed = [float(number) for number in re.findall(r"about (0\.\d+)", rule)]
        assert len(printed) == (1 if remedy == "none" else 3)
        assert not set(printed) & set(table["s"])
        assert "annex" not in rule


def test_where_nobody_is_hidden_the_shared_figures_are_the_exact_ones():
    run = scored(cohort())._run
    assert run.shared.result.after.test is run.exact.after.test


def test_names_are_no_input_and_free_text_is_neither_quoted_nor_saved(tmp_path):
    remark = "Spoke to Mrs Okafor about her son"
    table = cohort(600).with_columns(
        patient_name=pl.format("Person Number{}", pl.int_range(pl.len()) % 30),
        hint=pl.when(pl.int_range(pl.len()) == 7).then(pl.lit(remark)).otherwise(pl.col("hint").cast(pl.String)),
    )
    result = trained(table, remedies="none", out=tmp_path)
    written = b"".join(filter(None, contents(tmp_path).values())).decode(errors="ignore").casefold()
    written += str([cell.value for cell in workbook_cells(tmp_path / "tables.xlsx")]).casefold()
    assert set(result.model.columns) == {"hint", "ward", "x"}
    assert not re.search(r"okafor|number\d", written)
    blank = table.with_columns(pl.col("hint").replace(remark, None))
    assert evenhand.predict(tmp_path, table).table.equals(evenhand.predict(tmp_path, blank).table)
    flags = evenhand.predict(tmp_path, table.with_columns(pl.col("hint").replace(remark, "twelve")))["flags"]
    assert flags.filter(table["hint"] == remark).str.contains("hint").all()
