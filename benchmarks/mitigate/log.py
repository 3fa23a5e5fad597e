"""Results that are kept as they come, so that a long run can stop and resume."""

import json

import polars as pl


def read_log(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path and path.exists() else []


def add_to_log(path, records):
    if path:
        with path.open("a") as file:
            file.write("".join(json.dumps(each) + "\n" for each in records))
    return records


def print_table(frame):
    print("| " + " | ".join(frame.columns) + " |\n|" + "---|" * frame.width)
    for row in frame.with_columns(pl.selectors.float().round(4)).iter_rows():
        print("| " + " | ".join("" if cell is None else str(cell) for cell in row) + " |")
    print()
