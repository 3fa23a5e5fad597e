import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats.contingency import association as cramers_v

from evenhand.learn.features import Feature
from evenhand.learn.proxies import association, importances, related_features
from evenhand.learn.sampling import balanced_rows, reweighing_weights, weighted_resample
from tests.learn.tables import fit_of, patients


@given(st.integers(0, 10_000))
def test_balanced_groups_have_the_mean_size_and_keep_their_outcome_mix(seed):
    random = np.random.default_rng(seed)
    group, outcome, rows = random.choice(3, 400, p=[0.7, 0.2, 0.1]), random.choice(3, 400), np.arange(0, 400, 2)
    drawn = balanced_rows(rows, group, outcome, seed)
    assert set(drawn) <= set(rows)
    for each in range(3):
        before, after = (np.bincount(outcome[at[group[at] == each]], minlength=3) for at in (rows, drawn))
        assert after.sum() == round(200 / 3)
        assert np.abs(after - before * after.sum() / before.sum()).max() <= 1


def test_a_group_of_few_people_is_not_blown_up():
    group, person = np.repeat([0, 1, 2], [100, 40, 20]), np.r_[np.arange(140), [140, 141] * 10]
    drawn = balanced_rows(np.arange(160), group, np.zeros(160, int), 0, min_group=11, cluster=person)
    assert np.bincount(group[drawn]).tolist() == [70, 70, 20]


def test_reweighing_gives_the_papers_example():
    group, outcome = np.repeat([0, 1], 5), np.array([1, 1, 0, 0, 0, 1, 1, 1, 1, 0])
    assert reweighing_weights(group, outcome)[0] == pytest.approx(0.5 * 0.6 / 0.2)


def test_a_resample_draws_each_row_in_proportion_to_its_weight():
    weight = np.random.default_rng(0).exponential(size=50)
    assert np.abs(np.bincount(weighted_resample(weight, 0), minlength=50) - weight / weight.mean()).max() < 1


def test_association_is_cramers_v_less_what_chance_gives():
    random, rows = np.random.default_rng(0), np.arange(20_000)
    group = random.choice(3, len(rows))
    level = np.where(random.random(len(rows)) < 0.3, group, random.choice(4, len(rows)))
    expected = cramers_v(np.histogram2d(level, group, (4, 3))[0].astype(int))
    assert association(Feature("c", level, tuple("abcd")), group, rows) == pytest.approx(expected, abs=0.002)
    assert association(Feature("n", random.normal(size=len(rows))), group, rows) < 0.02


def test_a_proxy_is_both_important_and_related():
    data = patients(1500)
    fit = fit_of(data, "xgboost", keep_predictor=True)
    group = np.unique(data["g"], return_inverse=True)[1]
    found = related_features(importances(fit.run().predictor), fit.features.without(["g"]), group, fit.train)
    assert [proxy.column for proxy in found] == ["near"]
