"""Tables in which the score's faults are known. The tests scan a few; benchmarks/discovery.py scans many."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

import evenhand

GAP_FAULTS = ("miscalibration", "flat", "ranking", "calibrated but weak", "outcome_rates")


class Planted(NamedTuple):
    data: dict
    columns: set
    inside: np.ndarray


def correlated(seed, rows=50_000, columns=50, times=1.0, share=0.05, design="plain"):
    """Predictive columns that share five factors. The score is the true risk, but for `times` in one subgroup.

    The design "clustered" gives each person about four rows whose outcomes go together; "weighted" adds survey weights.
    """
    generator = np.random.default_rng(seed)
    person = np.sort(generator.integers(rows // 4, size=rows)) if design == "clustered" else np.arange(rows)
    factors = generator.normal(size=(5, rows))[:, person]
    x = 0.7 * factors[np.arange(columns) % 5] + 0.7 * generator.normal(size=(columns, rows))
    signal = generator.uniform(0.5, 1.5, columns) @ x
    score = expit(-2.3 + signal / signal.std())
    pair = generator.choice(columns, 2, replace=False)
    first, second = x[pair] * generator.choice([-1, 1], (2, 1))
    inside = first > np.quantile(first, 1 - generator.uniform(3, 6) * share)
    inside &= second > np.quantile(second[inside], 1 - share / inside.mean())
    own, shared = generator.normal(size=(2, rows))
    luck = 0.55 * own + 0.835 * shared[person] if design == "clustered" else own
    outcome = luck < ndtri(np.minimum(np.where(inside, times * score, score), 1))
    data = {f"x{index}": column for index, column in enumerate(x)} | {"s": score, "y": outcome.astype(int)}
    data |= {"clustered": {"who": person}, "weighted": {"w": generator.lognormal(0, 1, rows)}}.get(design, {})
    return Planted(data, {f"x{index}" for index in pair}, inside)


def gap(fault, rows=20_000, seed=0):
    """Group b differs from the larger group a in one way."""
    generator = np.random.default_rng(seed)
    in_b = generator.random(rows) < 0.3
    signal, noise = generator.normal(size=(2, rows))
    true = said = -1.5 + 1.2 * signal
    if fault == "miscalibration":
        said = true - 0.7 * in_b
    elif fault == "flat":
        said = np.where(in_b, -1.3 + 0.5 * signal, true)
    elif fault == "ranking":
        said = np.where(in_b, -1.5 + 1.2 * (0.4 * signal + 0.917 * noise), true)
    elif fault == "calibrated but weak":
        true = said = np.where(in_b, -1.25 + 0.5 * signal, true)
    elif fault == "outcome_rates":
        true = said = true - 0.9 * in_b
    return {"g": np.where(in_b, "b", "a"), "s": expit(said), "y": (generator.random(rows) < expit(true)).astype(int)}


def two_humps(seed, rows=4000):
    """The score is the true risk as a percentile. One strong yes-or-no input makes risk jump between two ranks."""
    generator = np.random.default_rng(seed)
    x, ill = generator.normal(size=rows), generator.random(rows) < 0.15
    risk = expit(-3.5 + 0.5 * x + 3 * ill)
    percentile = 100 * np.argsort(np.argsort(risk)) / rows
    return {"x": x, "ill": ill.astype(int), "s": percentile, "y": (generator.random(rows) < risk).astype(int)}


def scan(data, **options):
    """A scan's JSON, for the columns y and s, and who and w where the table has them."""
    defaults = {"outcome": "y", "score": "s", "cluster": "who", "weight": "w"}
    return evenhand.scan(data, **{name: c for name, c in defaults.items() if c in data} | options).to_dict()


def confirmed(result):
    return [each for each in result["subgroups"] if each["confirmed"]]


def flagged(result):
    return [each["column"] for each in result["unknown_protected"] if each["flagged"]]


def members(subgroup, data):
    """The rows that meet a reported subgroup's conditions."""
    inside = np.ones(len(data["y"]), dtype=bool)
    for condition in subgroup["conditions"]:
        column = np.asarray(data[condition["column"]])
        if condition["values"] is not None:
            inside &= np.isin(column, condition["values"])
        if condition["above"] is not None:
            inside &= column > condition["above"]
        if condition["at_most"] is not None:
            inside &= column <= condition["at_most"]
    return inside


def overlap(one, other):
    """Jaccard's index."""
    return (one & other).sum() / (one | other).sum()


def recovers(result, planted):
    """Whether a confirmed rule names both planted columns, and shares at least half of its rows with the truth."""
    return any(
        each["fault"] == "underestimated"
        and planted.columns <= {condition["column"] for condition in each["conditions"]}
        and overlap(members(each, planted.data), planted.inside) >= 0.5
        for each in confirmed(result)
    )
