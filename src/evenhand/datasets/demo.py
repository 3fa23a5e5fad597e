"""A synthetic cohort of discharged patients, with a risk score that has known faults."""

import numpy as np
import polars as pl
from scipy.special import expit

PLANTED = (
    "Two gaps are planted. The score counts recorded visits, and uninsured patients have fewer on record at the same "
    "risk. It also misses frailty, which matters after 75. Nothing is planted by sex."
)


def demo_cohort(rows: int = 20_000, seed: int = 0) -> pl.DataFrame:
    """Nobody in it is real. `risk` is the score, and `readmitted` the outcome."""
    rng = np.random.default_rng(seed)
    age = rng.normal(62, 16, rows).clip(18, 99).round()
    sex = rng.choice(["female", "male"], rows)
    insurance = rng.choice(["private", "public", "uninsured", "military"], rows, p=[0.5, 0.33, 0.16, 0.01])
    illness, frailty = rng.normal(size=(2, rows))
    is_old, is_uninsured = age > 75, insurance == "uninsured"
    visits = rng.poisson(np.exp(0.7 + 0.5 * illness) * np.where(is_uninsured, 0.45, 1))
    lab_index = (illness + rng.normal(0, 0.8, rows)).round(2)
    true_log_odds = -1.7 + np.where(is_old, 0.45 * illness + 1.1 * frailty, 1.2 * illness)
    return pl.DataFrame(
        {
            "age": age.astype(int),
            "sex": sex,
            "insurance": insurance,
            "earlier_visits": visits,
            "lab_index": lab_index,
            "copay_band": (rng.normal(0, 1, rows) + 2 * is_uninsured).clip(-1, 3).round().astype(int) + 2,
            "risk": expit(-2.15 + 0.48 * lab_index + 0.26 * visits).round(4),
            "readmitted": (rng.random(rows) < expit(true_log_odds)).astype(int),
        }
    )
