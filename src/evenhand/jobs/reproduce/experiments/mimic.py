"""Zanna and Sano's Tables 3 and 4: in-hospital mortality in MIMIC-III, for those who have the database."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from evenhand.core.errors import EvenhandError
from evenhand.core.options.commands import ReproduceOptions
from evenhand.datasets.mimic.mortality import build_mortality
from evenhand.jobs.reproduce.networks.intensive_care import (
    AGE_GROUP,
    METRICS,
    OLDER,
    Stays,
    mortality_claims,
    mortality_figures,
    screen_figures,
)
from evenhand.jobs.reproduce.networks.protocol import VALIDATION_NOTE, over_seeds, sample_of, split_of
from evenhand.jobs.reproduce.result import Figure, Reproduction
from evenhand.remedies.networks.findings import BASELINE, PUBLISHED, REWEIGHING, NetworkFindings

MARITAL, TEST_SHARE, FULL_COHORT = "marital_status", 0.15, 21_139
PRIVILEGED = {"age": OLDER, "gender": "M", "insurance": "private or self-paid", MARITAL: "married or partnered"}
TABLE_3 = {"age": 1.008, MARITAL: 1.308, "gender": 1.182, "insurance": 1.021}
TABLE_4 = {
    BASELINE: (0.866, 0.603, 0.181, 1.308),
    REWEIGHING: (0.883, 0.777, 0.332, 1.188),
    PUBLISHED: (0.883, 0.797, 0.367, 1.043),
}


def run(options: ReproduceOptions, progress: Callable[[int, int], None]) -> Reproduction:
    if options.mimic_dir is None:
        raise EvenhandError(
            "MIMIC-III needs PhysioNet's credentials. Give the folder of your copy with --mimic-dir, or run the same "
            "protocol on open data: evenhand reproduce physionet"
        )
    data = build_mortality(options.mimic_dir)
    sample = sample_of(_two_groups_each(data.rows), "died", PRIVILEGED, "subject_id")
    stays = Stays(data.readings(), data.variables, sample, PRIVILEGED)
    results = over_seeds(partial(_one_seed, stays, options), options, 1, progress)
    table_4 = {(model, metric): row[at] for model, row in TABLE_4.items() for at, metric in enumerate(METRICS)}
    figures = [
        Figure("Stays", FULL_COHORT, len(sample), digits=0),
        Figure("Share who died", 0.1323, float(sample.outcome.mean()), digits=4),
        *screen_figures(results, TABLE_3),
        *mortality_figures(results, {MARITAL: table_4}),
    ]
    notes = [VALIDATION_NOTE, "The test patients are a random 15%, not the benchmark's fixed list."]
    judged = mortality_claims(results)
    if len(sample) < FULL_COHORT / 2:
        judged = [replace(claim, outcome="cannot tell") for claim in judged]
        notes.insert(
            0,
            f"This is not the full database: {len(sample):,} stays stand in for {FULL_COHORT:,}. The run shows that "
            "the pipeline works. Its figures say nothing about the paper.",
        )
    return Reproduction(
        title="MIMIC-III: death in hospital, from the first 48 hours",
        credit="Zanna and Sano 2024, Tables 3 and 4. Cohort: Harutyunyan et al. 2019. Data: Johnson et al. 2016.",
        protocol=f"A channel-wise LSTM on 48 x 76 inputs, for {len(results[0].columns[0].checkpoints)} epochs, with "
        "loss weights of 5 to 0.5. The method takes the better AUROC of its front's two fairest points.",
        figures=tuple(figures),
        claims=tuple(judged),
        notes=tuple(notes),
        networks=(results[0],),
    )


def _one_seed(stays: Stays, options: ReproduceOptions, seed: int) -> NetworkFindings:
    split = split_of(stays.sample, np.arange(len(stays.sample)), TEST_SHARE, seed)
    return stays.run(split, MARITAL, options, seed, epochs=100, batch_size=8)


def _two_groups_each(rows: pl.DataFrame) -> pl.DataFrame:
    """The paper's Table 2. An unknown marital status stays unknown."""
    insurance = dict.fromkeys(("Private", "Self Pay"), PRIVILEGED["insurance"])
    marital = dict.fromkeys(("MARRIED", "LIFE PARTNER"), PRIVILEGED[MARITAL])
    marital |= dict.fromkeys(("SINGLE", "WIDOWED", "DIVORCED", "SEPARATED"), "no partner")
    return rows.with_columns(
        AGE_GROUP,
        pl.col("insurance").replace_strict(insurance, default="government"),
        pl.col(MARITAL).replace_strict(marital, default=None),
    )
