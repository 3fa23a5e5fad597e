"""Every job on small, large, wide, many-group, weighted and clustered tables, as a command and in Python."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import evenhand
from benchmarks.tables import scored_table
from benchmarks.timing import EVENHAND, Timing, best_of, flags, process

# Rows, features, and the options that make the shape.
SHAPES = {
    "2,000 rows": (2_000, 8, {}),
    "100,000 rows": (100_000, 8, {}),
    "100,000 rows, weights and clusters": (100_000, 8, {"weight": "weight", "cluster": "person"}),
    "100,000 rows, 1,000 groups": (100_000, 8, {"protected": "site"}),
    "2,000 rows, 2,000 columns": (2_000, 2_000, {}),
}
QUICK = {"trees": 20, "folds": 3, "learners": "xgboost", "drop": "score"}
JOBS = {
    "audit": {"score": "score", "capacity": "20%"},
    "scan": {"score": "score", "capacity": "20%"},
    "study": QUICK,
    "mitigate": QUICK | {"goal": "tpr_gap<=0.1"},
}


def both_ways(job, shape, arguments, options):
    command = process(*EVENHAND, job, *arguments, *flags(**options))
    seconds = best_of(partial(getattr(evenhand, job), *arguments, **options), 3 if command.seconds < 3 else 1)
    return Timing(f"{job}, {shape}", seconds, note=f"command {command.seconds:.3g} s, {command.gigabytes:.2f} GB")


def timings():
    with TemporaryDirectory() as name:
        path, fixed = Path(name, "rows.csv"), Path(name, "fixed")
        for shape, (rows, features, design) in SHAPES.items():
            options = {"outcome": "outcome", "protected": "race"} | design
            unused = {"race", "site", "weight", "person"} - set(options.values())
            scored_table(rows, features=features).drop(unused).write_csv(path)
            for job, own in JOBS.items():
                yield both_ways(job, shape, [path], options | own)
            evenhand.mitigate(path, **options | JOBS["mitigate"], remedies="none").save(fixed)
            yield both_ways("predict", shape, [fixed, path], {"out": Path(name, "decisions.csv")})
