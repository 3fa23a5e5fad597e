"""Times the scan, and its search for subgroups beside AIF360's bias_scan. Run: python -m benchmarks scan"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import expit

import evenhand
from benchmarks.timing import DATA, EVENHAND, Timing, best_of, flags, process
from evenhand.datasets.diabetes130 import load_readmission
from tests import planted

LEVELS = np.array(list("abcde"))
# With its default penalty of nearly zero, bias_scan returns a rule on most of the columns.
PENALTY = 3.0


def categorical(seed, rows=100_000, columns=20, times=2.0, levels_in=(1, 1)):
    """Both tools get these same five-level columns. `levels_in` gives each planted condition's number of levels."""
    generator = np.random.default_rng(seed)
    x = 0.5 * generator.normal(size=(4, rows))[np.arange(columns) % 4] + generator.normal(size=(columns, rows))
    codes = np.searchsorted(np.quantile(x, [0.2, 0.4, 0.6, 0.8]), x)
    signal = generator.uniform(0.5, 1.5, columns) @ (codes - 2)
    score = expit(-2.3 + 0.8 * signal / signal.std())
    chosen, inside = generator.choice(columns, len(levels_in), replace=False), np.ones(rows, dtype=bool)
    for column, count in zip(chosen, levels_in, strict=True):
        inside &= np.isin(codes[column], generator.choice(len(LEVELS), count, replace=False))
    outcome = generator.random(rows) < np.where(inside, times * score, score)
    data = {f"x{index}": LEVELS[each] for index, each in enumerate(codes)} | {"s": score, "y": outcome.astype(int)}
    return planted.Planted(data, {f"x{index}" for index in chosen}, inside)


def our_subgroup(data):
    """The rows of the first confirmed subgroup."""
    found = planted.confirmed(planted.scan(data))
    return planted.members(found[0], data) if found else np.zeros(len(data["y"]), dtype=bool)


def peer_subgroup(data, restarts=10):
    """The rows of bias_scan's subgroup. Ten restarts are its default."""
    from aif360.detectors import bias_scan

    frame = pd.DataFrame(data)
    outcome, score = frame.pop("y"), frame.pop("s")
    rule, _ = bias_scan(frame, outcome, score, 1, overpredicted=False, num_iters=restarts, penalty=PENALTY)
    return np.all([frame[name].isin(values) for name, values in rule.items()] or [outcome < 0], axis=0)


def timings():
    peer_subgroup(categorical(0, 200, 2).data, restarts=1)  # Loading AIF360 is no part of its time.
    for rows in (10_000, 100_000):
        data = categorical(0, rows).data
        ours = best_of(lambda: evenhand.scan(data, outcome="y", score="s"))  # noqa: B023
        theirs = best_of(lambda: peer_subgroup(data), repeats=1)  # noqa: B023
        note = "the whole scan, against the search in one direction"
        yield Timing(f"scan, {rows:,} rows, 20 columns", ours, "AIF360 bias_scan", theirs, note)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        pl.DataFrame(data).write_csv(path)
        run = process(*EVENHAND, "scan", path, *flags(outcome="y", score="s"))
        yield Timing("the same from a CSV, as a command", run.seconds, note=f"{run.gigabytes:.1f} GB")
    for rows, columns in ((1_000_000, 20), (10_000, 2_000)):
        data = planted.correlated(0, rows, columns, times=2).data
        seconds = best_of(lambda: evenhand.scan(data, outcome="y", score="s"), repeats=1)  # noqa: B023
        yield Timing(f"scan, {rows:,} rows, {columns:,} columns", seconds)
    if DATA.is_dir():
        stays = load_readmission(DATA)
        options = {"outcome": "readmitted", "positive": "<30", "protected": "race,gender,age", "capacity": 0.1}
        seconds = best_of(lambda: evenhand.scan(stays, **options), repeats=1)
        yield Timing("scan of Diabetes 130, with no score", seconds, note="trains 3 folds and 3 proxy models")
