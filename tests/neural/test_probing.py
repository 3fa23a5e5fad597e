import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from torch import nn

from evenhand.neural import Dense, fit_multitask, probe
from tests.neural.cases import cohort, quick, untrained


def test_the_probe_agrees_with_scikit_learn_and_skips_unknown_groups():
    random = np.random.default_rng(0)
    groups = random.choice([-1, 0, 1, 2], p=[0.1, 0.6, 0.2, 0.1], size=1500)
    inputs = random.normal(size=(1500, 4)) + groups[:, None] * [1, -0.5, 0, 0.2] + 3
    (ours,) = probe(untrained(nn.Dropout(), inputs), inputs[:1000], groups[:1000], inputs[1000:])
    known = np.flatnonzero(groups[:1000] >= 0)
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(inputs[known], groups[known]).predict_proba(inputs[1000:])
    np.testing.assert_allclose(ours, theirs, atol=0.005)


@pytest.mark.parametrize(("scale", "auc"), [(1, 1.0), (1e-5, 1.0), (0, 0.5)])
def test_the_probe_finds_an_attribute_that_is_only_faint_but_not_one_that_is_gone(scale, auc):
    inputs, _, group = cohort(rows=4000)
    trunk = nn.Linear(5, 5, bias=False)
    trunk.weight.data = torch.diag(torch.tensor([1.0, scale, 1, 1, 1]))
    (proba,) = probe(untrained(trunk, inputs), inputs[:2000], group[:2000], inputs[2000:])
    assert roc_auc_score(group[2000:], proba[:, 1]) == pytest.approx(auc, abs=0.04)


def test_the_method_probes_each_fine_tuned_trunk_unless_told_not_to():
    inputs, target, group = cohort()
    result = fit_multitask(Dense(), inputs[:70], target[:70], group[:70], inputs[70:], options=quick())
    (alone,) = probe(result.tuned.network(1), inputs[:70], group[:70], inputs[70:], device="cpu")
    np.testing.assert_array_equal(result.probe[0][1], alone)
    assert fit_multitask(Dense(), inputs, target, group, inputs, options=quick(probe=False)).probe == ()
