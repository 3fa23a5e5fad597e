"""Seeded tables of any shape."""

import numpy as np
import polars as pl
from scipy.special import expit

RACES = ["White", "Black", "Hispanic", "Asian", "Other"]


def scored_table(rows, seed=0, features=0, sites=1000):
    """Scores with no ties; about three rows a person, so `person` is found as the cluster."""
    generator = np.random.default_rng(seed)
    race = generator.choice(5, rows, p=[0.55, 0.2, 0.15, 0.07, 0.03])
    inputs = generator.normal(size=(features, rows)) + 0.15 * race
    signal = inputs[:8].sum(axis=0) / np.sqrt(8) if features else generator.normal(size=rows) + 0.1 * race
    score = expit(signal - 1.3)
    return pl.DataFrame(
        {
            "outcome": (generator.random(rows) < score).astype(np.int8),
            "score": score,
            "race": pl.Series(RACES).gather(race),
            "sex": pl.Series(["female", "male"]).gather(generator.integers(0, 2, rows)),
            "site": pl.Series([f"site {n}" for n in range(sites)]).gather(generator.integers(0, sites, rows)),
            "weight": generator.lognormal(0, 0.5, rows).round(3),
            "person": generator.integers(0, max(rows // 3, 1), rows),
            **{f"x{index}": column.round(3) for index, column in enumerate(inputs)},
        }
    )
