"""Zanna and Sano's experiment on mortality, with PhysioNet 2012 as the open stand-in for MIMIC-III."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from evenhand.core.options.commands import ReproduceOptions
from evenhand.data.splits import Split
from evenhand.datasets.physionet2012 import load_physionet
from evenhand.datasets.sources import TimedData
from evenhand.jobs.mitigate.result import MitigateResult
from evenhand.jobs.reproduce.networks import claims
from evenhand.jobs.reproduce.networks.intensive_care import (
    AGE_GROUP,
    OLDER,
    Stays,
    mortality_claims,
    mortality_figures,
    screen_figures,
)
from evenhand.jobs.reproduce.networks.protocol import VALIDATION_NOTE, over_seeds, sample_of, searched
from evenhand.jobs.reproduce.result import Figure, Reproduction
from evenhand.remedies.networks.findings import NetworkFindings

PRIVILEGED = {"age": OLDER, "gender": "Male"}
GOAL = "tpr_gap<=0.05"


@dataclass(frozen=True)
class PhysioNetRepeat:
    networks: NetworkFindings
    summaries: list[Figure]
    status: str


def run(options: ReproduceOptions, progress: Callable[[int, int], None]) -> Reproduction:
    data = load_physionet(options.data_dir, download=options.download)
    repeats = over_seeds(partial(_one_seed, data, options), options, 1, progress)
    results = [repeat.networks for repeat in repeats]
    figures = [Figure("Stays", None, data.rows.height, digits=0), *screen_figures(results, {})]
    figures += mortality_figures(results, {})
    for alike in zip(*(repeat.summaries for repeat in repeats), strict=True):
        figures.append(claims.figure(alike[0].name, None, [figure.ours for figure in alike]))
    return Reproduction(
        title="PhysioNet 2012: death in hospital, from the first 48 hours",
        credit="Zanna and Sano 2024, section 6.2. Data: the PhysioNet/CinC Challenge 2012 (Silva et al.).",
        protocol=f"A channel-wise LSTM learns from sets a and b for {len(results[0].columns[0].checkpoints)} epochs, "
        "with loss weights of 5 to 0.5, and is tested on set c. The method takes the better AUROC of its front's two "
        "fairest points.",
        figures=tuple(figures),
        claims=tuple(mortality_claims(results)),
        notes=(
            "The paper's MIMIC-III needs credentials, so these open stays stand in for it. They have other variables, "
            "and no marital status or insurance, so the paper's figures do not apply. With the database, run: "
            "evenhand reproduce mimic",
            "The paper trains for 100 epochs in batches of 8; here the default is 30 in batches of 64. "
            + VALIDATION_NOTE,
            f"Summaries are not in the paper. They are what mitigate finds with XGBoost for the goal {GOAL} by age. "
            f"Its status on set c: {', '.join(repeat.status for repeat in repeats)}.",
        ),
        networks=(results[0],),
    )


def _one_seed(data: TimedData, options: ReproduceOptions, seed: int) -> PhysioNetRepeat:
    rows, in_c = data.rows.with_columns(AGE_GROUP), (data.rows["set"] == "c").to_numpy()
    split = Split(np.flatnonzero(~in_c), np.flatnonzero(in_c))
    stays = Stays(data.readings(), data.variables, sample_of(rows, "died", PRIVILEGED), PRIVILEGED)
    networks = stays.run(split, "age", options, seed, epochs=30, batch_size=64)
    roles = {"outcome": "died", "protected": "age", "id": data.layout.id}
    table = rows.select(pl.col(list(roles.values())))
    result = searched(
        table, split, data.measurements, **roles, goal=GOAL, learners="xgboost", remedies="steer", seed=seed
    )
    return PhysioNetRepeat(networks, _summary_figures(result), result.confirmation.status)


def _summary_figures(result: MitigateResult) -> list[Figure]:
    models = {"no remedy": result.unmitigated, "chosen": result.chosen}
    metrics = {"auc": "AUROC", "balanced_accuracy": "balanced accuracy", "tpr_gap": "TPR gap by age"}
    return [
        Figure(f"Summaries: {model}, {label}", None, result.candidates[index].test[metric].value)
        for model, index in models.items()
        for metric, label in metrics.items()
    ]
