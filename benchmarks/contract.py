"""How often `predict` refuses an honest batch, and one in which a column has changed. No model is fitted.

python -m benchmarks.contract [SEED...]

The rule was chosen on seed 0. A seed sets both the split into training and new people, and the batches.
"""

import sys
from collections import Counter, defaultdict

import numpy as np
import polars as pl

from benchmarks.timing import DATA
from evenhand.core.options.commands import MitigateOptions
from evenhand.data.tables import Column, Table
from evenhand.datasets.adult import load_adult
from evenhand.datasets.diabetes130 import load_readmission
from evenhand.datasets.physionet2012 import load_physionet
from evenhand.datasets.support2 import load_support2
from evenhand.jobs.mitigate.contract import fit_contract
from evenhand.jobs.mitigate.prepare import prepare
from evenhand.learn.execution import Fitter, LocalCores
from evenhand.learn.learners import built_in
from evenhand.store.contract import RARELY, Contract, Inspection, ShiftCheck

SIZES = (1, 10, 30, 50, 100, 300, 1_000, 10_000)
HONEST_DRAWS, CHANGED_DRAWS = 200, 20
CHANGES = {
    "x 10": lambda values, lots: values * 10,
    "/ 10": lambda values, lots: values / 10,
    "-999 in a fifth": lambda values, lots: np.where(lots < 0.2, -999, values),
    "9999 in a fifth": lambda values, lots: np.where(lots < 0.2, 9999, values),
    "blank": lambda values, lots: values * np.nan,
}


def cohorts():
    """Yield each table's name, rows, events and options, and what stands for a ward in it."""
    yield "Adult", load_adult(DATA), None, {"outcome": "income", "positive": ">50K", "protected": "sex"}, "occupation"
    options = {"outcome": "readmitted", "positive": "<30", "protected": "gender", "cluster": "patient_nbr"}
    yield "Diabetes 130", load_readmission(DATA), None, options, "medical_specialty"
    yield "SUPPORT2", load_support2(DATA), None, {"outcome": "hospdead", "protected": "sex"}, "dzgroup"
    data = load_physionet(DATA)
    units = data.measurements.filter(variable="ICUType").unique("record_id").select("record_id", unit="value")
    stays = data.rows.join(units, on="record_id", maintain_order="left")
    options = {"outcome": "died", "protected": "gender", "id": "record_id", "drop": "set,unit"}
    yield "PhysioNet", stays, data.measurements, options, "unit"


def inspected(rows, events, options, seed):
    """Return the contract of half of the people, the other half's rows, and what it sees in those."""
    options = MitigateOptions.parsed(options | {"goal": "tpr_gap<=0.1", "test_share": 0.5, "seed": seed})
    search = prepare(rows, None, events, options, [built_in("logistic", 1)], Fitter(LocalCores(1)))
    table, new = search.cohort.table, search.split.test
    contract = fit_contract(search, set(table.frame.columns))
    inspection = contract.read(table)[1]
    if windows := search.windows:
        inspection |= contract.read_windows(windows.readings, windows.recipe.variables)[1]
    flagged = np.any(list(inspection.flags.values()), axis=0)[new].mean()
    return contract, table.frame[new], {rules: own[new] for rules, own in inspection.evidence.items()}, flagged


def checked(contract, frame, rows, evidence):
    check, people = ShiftCheck(contract), frame.select(contract.person or "age")[rows]
    check.add(Table(people, rows), Inspection(evidence=evidence))
    return check


def honest(contract, frame, evidence, ward, random):
    """Yield how each batch was drawn, and its check. No row comes twice in a batch."""
    rows = frame.with_row_index("row")
    for kind, key in {"everybody": pl.lit(0), "one age band": pl.col("age") // 10, "one ward": pl.col(ward)}.items():
        pools = [
            pool.to_numpy() for pool in rows.group_by(key, maintain_order=True).agg("row")["row"] if len(pool) >= 30
        ]
        for draw in range(HONEST_DRAWS):
            batch = random.permutation(pools[random.integers(len(pools))])[: SIZES[draw % len(SIZES)]]
            yield kind, checked(contract, frame, batch, {rules: own[batch] for rules, own in evidence.items()})


def changed(contract, frame, evidence, random):
    """Yield each change and measured column, and whether a batch of 100 rows was refused, flagged or missed."""
    alone = Contract((), (), contract.person)
    measured = [rules for rules in evidence if rules.usual and not rules.usual.is_coded and rules.blank < RARELY]
    for rules in measured:
        for name, change in CHANGES.items():
            for _ in range(CHANGED_DRAWS):
                batch = random.choice(len(frame), 100, replace=False)
                before = evidence[rules][batch]
                after = rules.read(Column(rules.name, pl.Series(change(before, random.random(100))), batch))
                is_flagged = (rules.flagged(after) & (after.evidence != before)).any()
                is_refused = checked(alone, frame, batch, {rules: after.evidence}).refusals()
                yield name, rules.name, "refused" if is_refused else "flagged" if is_flagged else "missed"


def shares(counts, *names):
    return ", ".join(f"{counts[name] / counts.total():.1%} {name}" for name in names) + f" of {counts.total():,}"


def main(seeds):
    overall = defaultdict(Counter)
    for name, rows, events, options, ward in cohorts():
        counts, causes, flagged = defaultdict(Counter), defaultdict(Counter), []
        for seed in seeds:
            random = np.random.default_rng(seed)
            contract, frame, evidence, share = inspected(rows, events, options, seed)
            flagged.append(share)
            for kind, check in honest(contract, frame, evidence, ward, random):
                refusals = check.refusals()
                counts[kind]["refused" if refusals else "warned" if check.doubts() else "passed"] += 1
                causes[kind].update(list(refusals))
            for kind, column, result in changed(contract, frame, evidence, random):
                counts[kind][result] += 1
                causes[kind].update([column] * (result != "refused"))
        print(f"{name}: {np.mean(flagged):.1%} of honest rows are flagged")
        for kind, own in counts.items():
            overall[kind] += own
            print(
                f"  {kind}: {shares(own, 'refused', 'missed' if kind in CHANGES else 'warned')}",
                dict(causes[kind]) or "",
                flush=True,
            )
    for kind, own in overall.items():
        print(f"All, {kind}: {shares(own, 'refused', *(['flagged', 'missed'] if kind in CHANGES else ['warned']))}")


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [1, 2, 3])
