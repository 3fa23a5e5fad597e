"""Small, quick studies."""

import evenhand

QUICK = {"outcome": "y", "protected": "g", "folds": 2, "trees": 5, "jobs": 1}
FLAGS = [f"--{name}={value}" for name, value in QUICK.items()]


def study(data, **options):
    return evenhand.study(data, **(QUICK | options))


def experiment(record, learner="logistic", features="all", sampling="none", split="test", protected="g"):
    wanted = {"learner": learner, "features": features, "sampling": sampling, "split": split, "protected": protected}
    return next(each for each in record["experiments"] if wanted.items() <= each.items())


def value(group, metric):
    return group["metrics"][metric]["value"]
