"""`evenhand demo`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import evenhand
from evenhand.cli.output import PASSED, add_output, deliver


def configure(parser: ArgumentParser) -> None:
    add_output(parser, out="evenhand-demo")


def run(arguments: Namespace) -> int:
    deliver(evenhand.demo(out=arguments.out), arguments, f"The fix: {Path(arguments.out, 'fix', 'report.html')}")
    return PASSED
