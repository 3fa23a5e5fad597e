"""`evenhand demo`."""

from argparse import ArgumentParser, Namespace

import evenhand
from evenhand.cli.output import PASSED, add_output, deliver


def configure(parser: ArgumentParser) -> None:
    add_output(parser, out="evenhand-demo")


def run(arguments: Namespace) -> int:
    deliver(evenhand.demo(), arguments)
    return PASSED
