import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import f1_score, roc_auc_score

from evenhand.inference.paired import read, shift, variance_shift
from evenhand.inference.sample import Sample
from evenhand.metrics.definitions import ACCURACY, AUC, CLASS_WEIGHTED_AUC, F1_WEIGHTED, PRECISION_WEIGHTED
from evenhand.metrics.grouping import Attribute


def sample_of(outcome, group=None, weight=None, cluster=None):
    group = np.zeros(len(outcome), int) if group is None else group
    column = Attribute("group", tuple(map(str, range(group.max() + 1))), group)
    return Sample.of([column], outcome, weight, cluster, classes=outcome.max() + 1)


def cautious(sample, metric, output):
    return read(sample, metric, output, cautious=True)


def two_models(random, rows, noise=(1.0, 1.0)):
    signal = random.normal(size=rows)
    outcome = (random.random(rows) < expit(2 * signal)).astype(int)
    return outcome, *(signal + each * random.normal(size=rows) for each in noise)


def test_readings_are_scikit_learns_with_weights_and_three_classes():
    random = np.random.default_rng(0)
    score, weight = random.dirichlet([1, 1, 1], 200), random.uniform(0.2, 3, 200)
    outcome, group = (score + random.random((200, 3))).argmax(axis=1), random.integers(2, size=200)
    sample, own = sample_of(outcome, group, weight), group == 1
    arguments = {"average": "weighted", "sample_weight": weight[own]}
    auc = roc_auc_score(outcome[own], score[own], multi_class="ovr", **arguments)
    assert cautious(sample, CLASS_WEIGHTED_AUC, score).value[2] == pytest.approx(auc)
    f1 = f1_score(outcome[own], score[own].argmax(axis=1), **arguments)
    assert cautious(sample, F1_WEIGHTED, score.argmax(axis=1)).value[2] == pytest.approx(f1)


@pytest.mark.parametrize(("gained", "lost"), [(4, 0), (5, 0), (9, 0), (15, 9), (60, 35), (200, 170)])
def test_a_change_in_accuracy_agrees_with_mcnemars_exact_test(gained, lost):
    outcome, row = np.arange(2000) % 2, np.arange(2000)
    new, old = outcome ^ ((row >= gained) & (row < gained + lost)), outcome ^ (row < gained)
    sample = sample_of(outcome)
    p_value = shift(cautious(sample, ACCURACY, new), cautious(sample, ACCURACY, old)).p_value[0]
    assert p_value == pytest.approx(binomtest(gained, gained + lost).pvalue, abs=0.04)
    assert (p_value < 0.05) == (binomtest(gained, gained + lost).pvalue < 0.05)


def test_the_interval_of_a_change_in_auc_matches_a_bootstrap():
    random = np.random.default_rng(1)
    outcome, new, old = two_models(random, 3000, (0.5, 0.8))
    sample = sample_of(outcome)
    change = shift(cautious(sample, AUC, new), cautious(sample, AUC, old))
    resamples = random.integers(3000, size=(300, 3000))
    changes = [roc_auc_score(outcome[at], new[at]) - roc_auc_score(outcome[at], old[at]) for at in resamples]
    assert (change.high - change.low)[0] == pytest.approx(2 * 1.96 * np.std(changes), rel=0.15)


def test_equally_good_models_are_seldom_said_to_differ_even_with_repeated_people():
    random, false = np.random.default_rng(2), []
    for _ in range(200):
        outcome, new, old = (np.repeat(each, 3) for each in two_models(random, 240))
        sample = sample_of(outcome, np.arange(720) // 120, cluster=np.arange(720) // 3)
        for readings in (
            (cautious(sample, AUC, s) for s in (new, old)),
            (cautious(sample, F1_WEIGHTED, s > 0) for s in (new, old)),
        ):
            after, before = readings
            variance = variance_shift(after, before, np.arange(7) > 0)
            false.append([np.mean(shift(after, before).p_value[1:] < 0.05), variance.p_value[0] < 0.05])
    assert (np.mean(false, axis=0) < 0.06).all()


def test_a_real_fall_in_variance_is_found():
    outcome, good, poor = two_models(np.random.default_rng(3), 2000, (0.3, 4))
    group = np.arange(2000) % 2
    sample = sample_of(outcome, group)
    change = variance_shift(
        cautious(sample, AUC, good), cautious(sample, AUC, np.where(group, poor, good)), np.arange(3) > 0
    )
    assert change.high[0] < 0


def test_a_jump_in_precision_from_two_decisions_is_no_finding():
    outcome = (np.arange(5000) < 500).astype(int)
    sample = sample_of(outcome)
    change = shift(*(cautious(sample, PRECISION_WEIGHTED, np.arange(5000) < called) for called in (2, 0)))
    assert change.value[0] > 0.1
    assert change.p_value[0] > 0.05


def test_an_auc_from_a_few_events_is_not_tested():
    sample = sample_of((np.arange(100) < 3).astype(int))
    assert np.isnan(shift(cautious(sample, AUC, -np.arange(100.0)), cautious(sample, AUC, np.arange(100.0))).p_value[0])
