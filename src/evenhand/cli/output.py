"""Where a command's result goes: the screen, JSON, a folder, and the exit status."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evenhand.api.result import Result

PASSED, FAILED, CANNOT_TELL = 0, 1, 3


def add_output(parser: ArgumentParser, check: str = "", out: str | None = None) -> None:
    """`check` is the help of `--check`, for a command that has it."""
    group = parser.add_argument_group("output")
    where = "Write report.html, tables.xlsx, result.json and plan.toml here." + (f" Default: {out}." if out else "")
    group.add_argument("--out", metavar="DIR", default=out, help=where)
    group.add_argument("--json", action="store_true", help="Print the result as JSON, and nothing else.")
    if check:
        group.add_argument("--check", action="store_true", help=check)


def deliver(result: "Result", arguments: Namespace, next_step: str = "", saved: bool = False) -> None:
    """`saved` says that the job has already written its files to `--out`."""
    from evenhand.report.blocks import Paragraph

    report = arguments.out and (Path(arguments.out, "report.html") if saved else result.save(arguments.out))
    if arguments.json:
        from evenhand.report.records import json_text

        sys.stdout.write(json_text(result.to_dict()))
        sys.stdout.flush()
        return
    from evenhand.report.terminal import show

    closing = [f"Report: {report}" if report else "For a report, add --out DIR", next_step]
    show([*result.screen(), Paragraph("     ".join(filter(None, closing)))])
