from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score, average_precision_score, roc_auc_score

from evenhand.inference.criteria import Criteria
from evenhand.inference.sample import Sample
from evenhand.learn.network_inputs import NetworkInputs
from evenhand.metrics.grouping import Attribute
from evenhand.neural import Dense, Training, predict
from evenhand.remedies.networks.examination import Examination
from evenhand.remedies.networks.findings import BASELINE, MOST_UNCERTAIN, PUBLISHED
from evenhand.remedies.networks.task import Task

ROWS = 3000


@pytest.fixture(scope="module")
def task():
    """`signal` drives the outcome, `proxy` gives the group away, and `ward` is one-hot noise with an unused level."""
    random = np.random.default_rng(0)
    group, signal = random.integers(2, size=ROWS), random.normal(size=ROWS)
    outcome = (random.random(ROWS) < 1 / (1 + np.exp(1 - 3 * signal - group))).astype(int)
    values = np.column_stack([signal, 2 * group + random.normal(size=ROWS), np.eye(3)[random.integers(2, size=ROWS)]])
    owner = np.array([0, 1, 2, 2, 2])
    inputs = NetworkInputs(values.astype(np.float32), ("signal", "proxy", "ward"), owner, owner == 2)
    return Task(
        inputs,
        Dense(),
        Training(epochs=12, batch_size=64, passes=20, device="cpu"),
        {"y": outcome.astype(float)},
        Sample.of([Attribute("g", ("a", "b"), group)], outcome),
        Criteria(reference={"g": "b"}),
        *np.split(np.arange(ROWS), [1500, 2200]),
    )


@pytest.fixture(scope="module")
def trained(task):
    return task.baseline().network(-1), task.multitask()


def examined(task, trained, threshold=0.5, **options):
    examination = Examination(task, "accuracy", lambda scores, outcomes: threshold, **options)
    return examination.columns(trained[1], {BASELINE: examination.candidate(trained[0])})[0]


def plain_figures(task, network, rows):
    score = predict(network, task.inputs.values[rows]).targets[:, 0]
    outcome, in_a = task.sample.outcome[rows], task.sample.attributes[0].codes[rows] == 0
    return {
        "accuracy": accuracy_score(outcome, score >= 0.5),
        "auc": roc_auc_score(outcome, score),
        "auprc": average_precision_score(outcome, score),
        "dir": np.mean(score[in_a] >= 0.5) / np.mean(score[~in_a] >= 0.5),
    }


def test_the_front_and_the_pick_equal_brute_force(task, trained):
    found = examined(task, trained)
    plain = [plain_figures(task, trained[1].tuned.network(index), task.validation) for index in range(12)]
    points = [(-each["accuracy"], abs(1 - each["dir"])) for each in plain]
    front = [not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points) for p in points]
    assert [each.on_front for each in found.checkpoints] == front
    assert 1 < sum(front) < 12
    fairest = sorted(np.flatnonzero(front), key=lambda index: points[index][1])
    assert found.contender(PUBLISHED).epoch == fairest[0] + 1
    assert examined(task, trained, among_fairest=2).contender(PUBLISHED).epoch == fairest[1] + 1
    uncertainty = trained[1].protected_uncertainty.value[:, 0]
    assert found.contender(MOST_UNCERTAIN).epoch == uncertainty.argmax() + 1
    assert found.correlation_with_dir == pytest.approx(np.corrcoef(uncertainty, [p["dir"] for p in plain])[0, 1])


def test_the_pick_is_reported_on_the_test_rows(task, trained):
    pick = examined(task, trained).contender(PUBLISHED)
    expected = plain_figures(task, trained[1].tuned.network(pick.epoch - 1), task.test)
    assert {name: pick.test.performance.get(name, pick.test.dir) for name in expected} == pytest.approx(expected)


def test_the_test_rows_play_no_part_in_the_pick(task, trained):
    flipped = task.sample.outcome ^ np.isin(np.arange(ROWS), task.test)
    other = replace(task, sample=replace(task.sample, outcome=flipped), targets={"y": flipped.astype(float)})
    assert examined(other, (trained[0], other.multitask())).checkpoints == examined(task, trained).checkpoints


@pytest.mark.parametrize("threshold", [0, 2])
def test_a_model_that_treats_everybody_alike_is_never_the_fairest(task, trained, threshold):
    found = examined(task, trained, threshold)
    assert found.contender(PUBLISHED) is None
    assert found.correlation_with_dir is None


def test_saliency_finds_the_planted_features_and_credits_levels_only_with_their_differences(task, trained):
    maps = examined(task, trained).saliency
    assert (maps.baseline.argmax(), maps.protected.argmax()) == (0, 1)
    rows = torch.tensor(task.inputs.values[task.test], requires_grad=True)
    trained[0](rows).sigmoid().sum().backward()
    assert maps.baseline[0, 2] == pytest.approx((rows.grad[:, 2] - rows.grad[:, 3]).abs().mean().item(), rel=1e-4)
    assert maps.shift.sum() == pytest.approx(0)


def test_the_probe_recovers_about_what_the_proxy_gives_away(task, trained):
    rows = task.validation
    ceiling = roc_auc_score(task.sample.attributes[0].codes[rows], task.inputs.values[rows, 1])
    assert examined(task, trained).checkpoints[-1].probe_auc == pytest.approx(ceiling, abs=0.02)


def test_reweighing_moves_the_ratio_towards_one(task, trained):
    baseline, reweighed = (plain_figures(task, each, task.test) for each in (trained[0], task.reweighed().network(-1)))
    assert baseline["dir"] + 0.05 < reweighed["dir"]
