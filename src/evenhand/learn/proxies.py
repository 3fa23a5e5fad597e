"""Proxies: columns that a model leans on and that are related to a protected attribute."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.data.bands import band_codes, quantile_edges
from evenhand.learn.features import Feature, Features
from evenhand.learn.predictors import Predictor, Trees

MOST_IMPORTANT = 10
LEAST_ASSOCIATION = 0.1  # Cohen's "small" effect.
_BANDS = 10


@dataclass(frozen=True)
class Proxy:
    column: str
    association: float
    importance: float


def importances(predictor: Predictor | None) -> dict[str, float]:
    """Return each feature's share of the gain of a model of trees, largest first. Other models give nothing."""
    if predictor is None or not isinstance(predictor.model, Trees):
        return {}
    gains = np.bincount(predictor.encoder.sources, predictor.model.gains())
    order = np.argsort(-gains, kind="stable")
    return {predictor.encoder.names[index]: float(gains[index] / gains.sum()) for index in order if gains[index] > 0}


def related_features(
    importance: Mapping[str, float], features: Features, group: Ints, rows: Ints, weight: Floats | None = None
) -> tuple[Proxy, ...]:
    """Of the ten most important columns, those among `features` that are related to the groups, on `rows`."""
    leading = features.only(list(importance)[:MOST_IMPORTANT])
    proxies = [Proxy(own.name, association(own, group, rows, weight), importance[own.name]) for own in leading]
    related = [proxy for proxy in proxies if proxy.association >= LEAST_ASSOCIATION]
    return tuple(sorted(related, key=lambda proxy: -proxy.association))


def association(feature: Feature, group: Ints, rows: Ints, weight: Floats | None = None) -> float:
    """Cramér's V with Bergsma's correction for chance, from 0 to 1. Numbers are cut at their deciles.

    `group` and `weight` cover the whole cohort.
    """
    values = feature.values[rows]
    first = np.unique(values if feature.levels is not None else _deciles(values), return_inverse=True)[1]
    second = np.unique(group[rows], return_inverse=True)[1]
    share = np.ones(len(rows)) if weight is None else weight[rows]
    share = share / share.sum()
    shape = np.array([first.max() + 1, second.max() + 1])
    cells, cell = np.unique(first * shape[1] + second, return_inverse=True)
    expected = np.bincount(first, share)[cells // shape[1]] * np.bincount(second, share)[cells % shape[1]]
    phi_squared = (np.bincount(cell, share) ** 2 / expected).sum() - 1
    dof = max(1 / (share**2).sum() - 1, 1)
    most_phi_squared = (shape - (shape - 1) ** 2 / dof).min() - 1
    return (
        float(np.sqrt(np.clip((phi_squared - (shape - 1).prod() / dof) / most_phi_squared, 0, 1)))
        if most_phi_squared > 0
        else 0.0
    )


def _deciles(values: Floats) -> Ints:
    """Return each value's decile. Missing values get a band of their own."""
    known = values[~np.isnan(values)]
    edges = np.unique(known)
    return band_codes(values, quantile_edges(known, _BANDS) if len(edges) > _BANDS else edges)
