"""Sequences from intensive care: speed against a pandas loop, the summaries' AUROC, and memory on a large chart.

python -m benchmarks.sequences [--chart-rows 50000000]
"""

import argparse
import gzip
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier

from evenhand.data.sequences import fit_recipe, to_sequences, to_summaries
from evenhand.datasets.physionet2012 import load_physionet

DATA = Path(os.environ.get("EVENHAND_DATA", "../shared/data"))
BUILD_COHORT = """
import sys
from evenhand.data.sequences import fit_recipe, to_sequences
from evenhand.datasets.mimic.mortality import build_mortality
data = build_mortality(sys.argv[1])
readings = data.readings()
print("  inputs:", to_sequences(readings, fit_recipe(readings, range(readings.rows), data.variables)).values.shape)
# Unlike getrusage, this peak does not inherit the parent's.
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"  peak memory: {int(peak.split()[1]) * 1024 / 1e9:.2f} GB")
"""


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def with_evenhand(data):
    readings = data.readings()
    recipe = fit_recipe(readings, np.arange(readings.rows), data.variables)
    return recipe, to_sequences(readings, recipe).values


def with_pandas(stays, events, recipe):
    """One pivot per stay. It is handed the fitted recipe, which evenhand's time includes."""
    names = [variable.name for variable in recipe.variables]
    [unit], numeric = recipe.variables[:1], recipe.variables[1:]
    normal = pd.Series([float(variable.normal) for variable in recipe.variables], names)
    mean, scale = np.array([(variable.mean, variable.scale) for variable in numeric]).T
    clock = events.time.str.split(":", expand=True).astype(int)
    minutes = clock[0] * 60 + clock[1]
    by_stay = events.assign(minutes=minutes, step=((minutes - 1) // 60).clip(lower=0)).groupby("record_id")
    tensors = []
    for stay in stays:
        own = by_stay.get_group(stay).sort_values(["minutes", "value"])
        grid = own.pivot_table("value", "step", "variable", aggfunc="last").reindex(index=range(48), columns=names)
        carried = grid.ffill().to_numpy()
        filled = np.where(np.isnan(carried), normal, carried)
        one_hot = filled[:, :1] == np.array(unit.levels, dtype=float)
        tensors.append(np.hstack([one_hot, ((filled[:, 1:] - mean) / scale).clip(-10, 10), grid.notna()]))
    return np.array(tensors, dtype=np.float32)


def compare_speed(data):
    (recipe, ours), our_time = timed(with_evenhand, data)
    theirs, their_time = timed(with_pandas, data.rows["record_id"], data.measurements.to_pandas(), recipe)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    print(f"Tensors {ours.shape} from {data.measurements.height:,} events, equal in both:")
    print(f"  evenhand {our_time:.2f} s, pandas loop {their_time:.1f} s: {their_time / our_time:.1f} times as fast")


def score_summaries(data):
    training, died = (data.rows["set"] != "c").to_numpy(), data.rows["died"].to_numpy()
    readings = data.readings()
    summaries = to_summaries(readings, fit_recipe(readings, training, data.variables))
    for name, table in {"alone": summaries, "with age": summaries.with_columns(data.rows["age"])}.items():
        model = XGBClassifier(
            n_estimators=400, learning_rate=0.03, max_depth=4, min_child_weight=5, reg_lambda=10, subsample=0.8,
            colsample_bytree=0.3, max_bin=64, random_state=0,
        )  # fmt: skip
        inputs = table.to_numpy()
        scores = model.fit(inputs[training], died[training]).predict_proba(inputs[~training])[:, 1]
        print(f"XGBoost on {summaries.width} summaries {name}: AUROC {roc_auc_score(died[~training], scores):.3f}")


def repeat_demo(demo, folder, chart_rows):
    """Each copy of the demo gets new ids, so that the cohort grows with the chart."""
    names = ("CHARTEVENTS", "LABEVENTS", "ADMISSIONS", "ICUSTAYS", "PATIENTS")
    tables = {name: pl.read_csv(next(demo.glob(f"{name}.csv*")), infer_schema=False) for name in names}
    copies = -(-chart_rows // tables["CHARTEVENTS"].height)
    for name, table in tables.items():
        ids = pl.col("^(subject|hadm|icustay)_id$").cast(pl.Int64)
        with gzip.open(folder / f"{name}.csv.gz", "wb", compresslevel=1) as file:
            for copy in range(copies):
                file.write(table.with_columns(ids + copy * 10**6).write_csv(include_header=copy == 0).encode())
    return copies * tables["CHARTEVENTS"].height


def measure_memory(demo, chart_rows):
    with TemporaryDirectory() as folder:
        print(f"A gzipped CHARTEVENTS of {repeat_demo(demo, Path(folder), chart_rows):,} rows:", flush=True)
        _, seconds = timed(subprocess.check_call, [sys.executable, "-c", BUILD_COHORT, folder])
        print(f"  {seconds:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart-rows", type=int, default=50_000_000, help="0 skips the memory check (Linux only)")
    options = parser.parse_args()
    physionet = load_physionet(DATA)
    compare_speed(physionet)
    score_summaries(physionet)
    if options.chart_rows:
        measure_memory(DATA / "mimic3-demo", options.chart_rows)
