"""Two whole runs on public data, through the command line.

python -m benchmarks.mitigate.examples adult|readmission [--out DIR] [more options for mitigate]
"""

import argparse
import gzip
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.mitigate.log import print_table
from benchmarks.timing import DATA, EVENHAND, flags
from evenhand.datasets.adult import load_adult
from evenhand.datasets.diabetes130 import DEATH_OR_HOSPICE


def command(*arguments):
    subprocess.run([*EVENHAND, *map(str, arguments)], check=True)


def mitigate(data, out, more, **options):
    command("mitigate", data, *flags(**options, out=out), *more)
    return json.loads((out / "result.json").read_text())


def adult(folder, more):
    """By sex, with no protected column at decision time."""
    load_adult(DATA).write_csv(data := folder / "adult.csv")
    options = {"outcome": "income", "positive": ">50K", "protected": "sex", "drop": "fnlwgt", "maximize": "accuracy"}
    rows = []
    for seed in range(5):
        result = mitigate(data, folder / "adult", more, **options, goal="selection_ratio>=0.8", seed=seed)
        [chosen] = [each for each in result["candidates"] if each["id"] == result["chosen"]]
        figures = {name: chosen["test"][name]["value"] for name in ("selection_ratio", "accuracy")}
        rows.append({"chosen": chosen["id"], "use": chosen["attribute_use"], "status": result["status"], **figures})
    print_table(pl.concat([frame := pl.DataFrame(rows), frame.mean()]))


def readmission(folder, more):
    """The published file, split by patient into two raw files. `predict` must repeat the reported counts."""
    header, *lines = gzip.decompress((DATA / "diabetes130" / "diabetic_data.csv.gz").read_bytes()).splitlines(True)
    train, test = folder / "train.csv", folder / "test.csv"
    for file in (train, test):
        file.write_bytes(b"".join([header, *(x for x in lines if (int(x.split(b",")[1]) % 7 < 2) == (file is test))]))
    codes = ",".join(map(str, DEATH_OR_HOSPICE))
    bands = "+".join(f"[{age}-{age + 10})" for age in range(0, 80, 10))
    result = mitigate(
        train,
        out := folder / "readmission",
        ["--merge", f"age={bands}", "--merge", "age=[80-90)+[90-100)", *more],
        **{"test": test, "outcome": "readmitted", "positive": "<30", "protected": "race,gender,age", "missing": "?"},
        **{"exclude": f"discharge_disposition_id={codes}", "cluster": "patient_nbr", "capacity": "10%"},
        goal="tpr_gap<=0.05",
    )
    command("predict", out, test, "--out", out / "decisions.csv")
    raw, decided = (pl.read_csv(each, infer_schema=False) for each in (test, out / "decisions.csv"))
    rows = raw.hstack(decided).filter(~pl.col("discharge_disposition_id").is_in(codes.split(",")))
    y_true, selected = pl.col("readmitted") == "<30", pl.col("decision") == "<30"
    cells = {
        "tp": y_true & selected,
        "fp": ~y_true & selected,
        "fn": y_true & ~selected,
        "tn": ~y_true & ~selected,
    }
    for group in result["groups"]:
        if group["attributes"] in ([], ["race"]):
            own = rows.filter(race=group["values"][0] or "?") if group["values"] else rows
            counts = own.select(**{name: each.sum() for name, each in cells.items()}).row(0, named=True)
            print(
                group["values"], counts, "as reported" if counts == group["counts"] else f"REPORTED {group['counts']}"
            )
    for each in result["before"]["all"]["comparisons"]:
        if each["metric"] == "tpr":
            print(each["verdict"], each["values"], {name: round(end, 3) for name, end in each["difference"].items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["adult", "readmission"])
    parser.add_argument("--out", type=Path)
    arguments, more = parser.parse_known_args()
    with TemporaryDirectory() as temporary:
        (folder := arguments.out or Path(temporary)).mkdir(parents=True, exist_ok=True)
        {"adult": adult, "readmission": readmission}[arguments.name](folder, more)


if __name__ == "__main__":
    main()
