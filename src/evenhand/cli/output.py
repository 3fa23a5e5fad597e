"""Where a command's result goes: the screen, JSON, a folder, and the exit status."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evenhand.api.audit import Audit
    from evenhand.api.mitigate import Mitigation
    from evenhand.api.predict import Prediction
    from evenhand.api.result import Result

PASSED, FAILED, CANNOT_TELL = 0, 1, 3


def add_output(parser: ArgumentParser, check: str = "", out: str | None = None) -> None:
    """`check` is the help of `--check`, for a command that has it."""
    group = parser.add_argument_group("output")
    where = "Write report.html, tables.xlsx, result.json and plan.toml here." + (f" Default: {out}." if out else "")
    group.add_argument("--out", metavar="DIR", type=lambda typed: typed or out, default=out, help=where)
    group.add_argument("--json", action="store_true", help="Print the result as JSON, and nothing else.")
    if check:
        group.add_argument("--check", action="store_true", help=check)


def deliver(result: "Result", arguments: Namespace, next_step: str = "") -> None:
    """The job has already written its files to `--out`."""
    report = f"Report: {Path(arguments.out, 'report.html')}" if arguments.out else "For a report, add --out DIR"
    print_result(result, arguments, "     ".join(filter(None, [report, next_step])))


def print_result(result: "Result | Prediction", arguments: Namespace, closing: str) -> None:
    if arguments.json:
        from evenhand.report.records import json_text

        sys.stdout.write(json_text(result.to_dict()))
        sys.stdout.flush()
        return
    from evenhand.report.blocks import Paragraph
    from evenhand.report.terminal import show

    show([*result.screen(), Paragraph(closing)])


def exit_status(result: "Audit | Mitigation", arguments: Namespace, finding: str) -> int:
    """`finding` is an audit's verdict or a mitigation's status, which count only under `--check`."""
    if not arguments.check:
        return PASSED
    from evenhand.report.terminal import show

    show(result.check(), sys.stderr)
    return {"ok": PASSED, "confirmed": PASSED, "gap": FAILED, "not_met": FAILED}.get(finding, CANNOT_TELL)
