"""Zanna and Sano's section 6.1: income in Adult by age, race and sex. Steering is run on the same splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from evenhand.core.options.commands import ReproduceOptions
from evenhand.data.splits import Split
from evenhand.datasets.adult import load_adult
from evenhand.inference.criteria import Criteria
from evenhand.jobs.mitigate.result import CandidateResult
from evenhand.jobs.reproduce.networks import claims
from evenhand.jobs.reproduce.networks.protocol import (
    VALIDATION_NOTE,
    VALIDATION_SHARE,
    NetworkExperiment,
    over_seeds,
    sample_of,
    searched,
    split_of,
    training_of,
)
from evenhand.jobs.reproduce.result import Claim, Figure, Reproduction
from evenhand.learn.network_inputs import NetworkInputs
from evenhand.neural import Dense
from evenhand.remedies.networks.findings import BASELINE, PUBLISHED, REWEIGHING, ColumnFindings, NetworkFindings
from evenhand.remedies.networks.task import Task

FEATURES = ("workclass", "education", "marital_status", "occupation", "relationship")
PRIVILEGED = {"age": "<=40", "race": "White or Asian-Pac-Islander", "sex": "Male"}
CODES, ONE_HOT = "Integer codes", "One-hot"
TEST_SHARE, REPEATS = 0.25, 5
LABEL_DIR: dict[str, float | str] = {"age": "over 2", "race": 0.47, "sex": 0.36}
BASELINE_DIR = {"age": "over 3", "race": "about 0.5", "sex": "under 0.1"}
GAINS = {REWEIGHING: {"age": 0.84, "race": 0.0067, "sex": 0.159}, PUBLISHED: {"age": 1.28, "race": 0.042, "sex": 0.32}}
ACCURACY_COST = 0.017


@dataclass(frozen=True)
class AdultRepeat:
    by_encoding: dict[str, NetworkFindings]
    steering: dict[str, CandidateResult]


def run(options: ReproduceOptions, progress: Callable[[int, int], None]) -> Reproduction:
    rows = load_adult(options.data_dir, download=options.download).select(
        *FEATURES,
        "sex",
        age=pl.when(pl.col("age") <= 40).then(pl.lit("<=40")).otherwise(pl.lit(">40")),
        race=pl.col("race").replace_strict(["White", "Asian-Pac-Islander"], [PRIVILEGED["race"]] * 2, default="other"),
        income=(pl.col("income") == ">50K").cast(pl.Int8),
    )
    results = over_seeds(partial(_one_seed, rows, options), options, REPEATS, progress)
    figures = [Figure("Rows", 45_222, rows.height, digits=0)]
    for label in PRIVILEGED:
        figures += [Figure(f"{label}: DIR of the labels", LABEL_DIR[label], _label_dir(rows, label))]
        figures += _figures(label, results)
    by_label = {label: _runs(results, CODES, label) for label in PRIVILEGED}
    runs = [run for of_label in by_label.values() for run in of_label]
    one_hot = claims.method_claims([run for label in PRIVILEGED for run in _runs(results, ONE_HOT, label)])
    general = [
        replace(coded, evidence=f"{coded.evidence} With one-hot inputs: {other.outcome}. {other.evidence}")
        for coded, other in zip(claims.method_claims(runs), one_hot, strict=True)
    ]
    return Reproduction(
        title="Adult: income by age, race and sex",
        credit="Zanna and Sano 2024, section 6.1. Data: Becker and Kohavi, UCI Machine Learning Repository.",
        protocol="Two dense layers on five features, with loss weights of 4.5 to 0.25, split 75 to 25 "
        f"(repeats: {len(results)}). The method takes the fairest point of its front. The paper's inputs are integer "
        "codes, and its findings are judged on those; one-hot inputs are run too.",
        figures=tuple(figures),
        claims=(
            claims.reaches_band(by_label),
            _gain_claim(by_label),
            _cost_claim(runs),
            *general,
            _saliency_claim(runs),
        ),
        notes=(
            VALIDATION_NOTE,
            "The paper does not give its layer's width, its batch size or the order of its codes. Ours are 32, 256 and "
            "alphabetical. A gain is the fall in the distance of DIR from 1.",
            "Steering is not in the paper. It is what mitigate chooses with --remedies multitask --maximize accuracy "
            "--goal dir=0.8..1.2, and reads no protected column.",
        ),
        networks=tuple(results[0].by_encoding.values()),
    )


def _one_seed(rows: pl.DataFrame, options: ReproduceOptions, seed: int) -> AdultRepeat:
    sample, training = sample_of(rows, "income", PRIVILEGED), training_of(options, seed)
    outer = split_of(sample, np.arange(rows.height), TEST_SHARE, seed)
    inner = split_of(sample, outer.train, VALIDATION_SHARE, seed)
    targets, criteria, findings = {"income": sample.outcome.astype(float)}, Criteria(reference=PRIVILEGED), {}
    for encoding, inputs in _encodings(rows).items():
        task = Task(inputs, Dense(), training, targets, sample, criteria, inner.train, inner.test, outer.test)
        experiment = NetworkExperiment(task, "A dense network", "accuracy")
        findings[encoding] = experiment.findings(encoding, [experiment.mitigated(label) for label in PRIVILEGED])
    return AdultRepeat(findings, {label: _steering(rows, outer, label, options, seed) for label in PRIVILEGED})


def _encodings(rows: pl.DataFrame) -> dict[str, NetworkInputs]:
    codes = rows.select(pl.col(FEATURES).rank("dense") - 1).to_numpy()
    sizes = codes.max(axis=0) + 1
    one_hot = np.hstack([np.eye(size, dtype=np.float32)[column] for size, column in zip(sizes, codes.T, strict=True)])
    features = np.arange(len(FEATURES))
    return {
        CODES: NetworkInputs(codes.astype(np.float32), FEATURES, features, np.zeros(len(FEATURES), dtype=bool)),
        ONE_HOT: NetworkInputs(one_hot, FEATURES, features.repeat(sizes), np.ones(sizes.sum(), dtype=bool)),
    }


def _steering(rows: pl.DataFrame, split: Split, label: str, options: ReproduceOptions, seed: int) -> CandidateResult:
    roles = {"outcome": "income", "protected": label, "features": FEATURES, "reference": {label: PRIVILEGED[label]}}
    search = {"remedies": "multitask", "learners": "logistic", "maximize": "accuracy", "goal": "dir=0.8..1.2"}
    network = {"epochs": options.epochs, "batch_size": options.batch_size, "device": options.device}
    result = searched(rows, split, None, **roles, **search, **network, seed=seed)
    return result.candidates[result.chosen]


def _label_dir(rows: pl.DataFrame, label: str) -> float:
    privileged, income = pl.col(label) == PRIVILEGED[label], pl.col("income")
    return float(rows.select(income.filter(~privileged).mean() / income.filter(privileged).mean()).item())


def _runs(results: Sequence[AdultRepeat], encoding: str, label: str) -> list[ColumnFindings]:
    return [
        column for repeat in results for column in repeat.by_encoding[encoding].columns if column.attribute == label
    ]


def _figures(label: str, results: Sequence[AdultRepeat]) -> list[Figure]:
    coded, metrics = _runs(results, CODES, label), ("dir", "accuracy")
    published = {(BASELINE, "dir"): BASELINE_DIR[label], (PUBLISHED, "accuracy"): "0.77 to 0.80"}
    return [
        *claims.model_figures(f"{label}, codes", coded, metrics, published),
        *(
            claims.figure(f"{label}, codes: {name}, gain", GAINS[name][label], claims.gains(coded, name))
            for name in GAINS
        ),
        *claims.model_figures(f"{label}, one-hot", _runs(results, ONE_HOT, label), metrics, {}),
        *(
            claims.figure(
                f"{label}, one-hot: steering, {claims.LABELS[metric]}",
                None,
                [repeat.steering[label].test[metric].value for repeat in results],
            )
            for metric in metrics
        ),
    ]


def _gain_claim(by_label: dict[str, list[ColumnFindings]]) -> Claim:
    ours = {label: claims.mean(claims.gains(runs, PUBLISHED)) for label, runs in by_label.items()}
    return Claim(
        "The method gains 1.28 for age, 0.042 for race and 0.32 for sex.",
        claims.by_count([claims.at_least(gain, GAINS[PUBLISHED][label] / 2) for label, gain in ours.items()]),
        f"Here it gains {', '.join(map(claims.text, ours.values()))}. Half of the published gain would count.",
    )


def _cost_claim(runs: Sequence[ColumnFindings]) -> Claim:
    cost = claims.mean(
        np.subtract(claims.tested(runs, BASELINE, "accuracy"), claims.tested(runs, PUBLISHED, "accuracy"))
    )
    evidence = f"It costs {claims.text(100 * cost, '.1f')} points. Up to twice the published cost would count."
    return Claim(
        "The method costs about 1.7 points of accuracy.",
        claims.by_count([claims.at_least(2 * ACCURACY_COST, cost)]),
        evidence,
    )


def _saliency_claim(runs: Sequence[ColumnFindings]) -> Claim:
    orders = [np.argsort(run.saliency.baseline[0]) for run in runs]
    first = [FEATURES[order[-1]] == "workclass" for order in orders]
    last = [FEATURES[order[0]] == "relationship" for order in orders]
    shares = np.mean([run.saliency.baseline[0] / run.saliency.baseline.sum() for run in runs], axis=0)
    evidence = ", ".join(f"{name} {share:.0%}" for name, share in zip(FEATURES, shares, strict=True))
    return Claim(
        "Workclass has the most saliency, and relationship none.",
        claims.by_count([*first, *last]),
        f"The baseline's shares are {evidence}.",
    )
