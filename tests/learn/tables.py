"""Small tables, and the steps from one to its features."""

import numpy as np
from scipy.special import expit

from evenhand.core.options.training import TrainingOptions
from evenhand.data.reading import read_table
from evenhand.learn.choosing import choose_features
from evenhand.learn.fit import Fit
from evenhand.learn.learners import built_in


def patients(rows=300, seed=0):
    """The outcome y follows x and the ward. The groups g are uneven, and `near` is related to them."""
    random = np.random.default_rng(seed)
    g = random.choice(["a", "b", "c"], rows, p=[0.55, 0.3, 0.15])
    x, ward = random.normal(size=rows).round(3), random.choice(["east", "west", "north"], rows)
    near = (random.normal(size=rows) + 1.5 * (g == "b")).round(3)
    y = (random.random(rows) < expit(1.5 * x + (ward == "east") + 0.7 * near - 0.8)).astype(int)
    return {"g": g, "x": x, "ward": ward, "near": near, "y": y}


def options_of(**given):
    return TrainingOptions.parsed({"outcome": "y", "protected": "g", **given})


def table_of(data, **given):
    return read_table(data, (), options_of(**given), every_column=True)


def choice_of(data, **given):
    return choose_features(table_of(data, **given), options_of(**given))


def fit_of(data, learner="logistic", **changes):
    """Learns from the first two thirds of the rows, and scores the rest."""
    target = np.asarray(data["y"])
    train, scored = np.split(np.arange(len(target)), [2 * len(target) // 3])
    usual = {"features": choice_of(data).every, "target": target, "classes": target.max() + 1}
    learner = built_in(learner, trees=10) if isinstance(learner, str) else learner
    return Fit(**{"learner": learner, **usual, "train": train, "scored": scored, **changes})
