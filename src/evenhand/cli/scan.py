"""`evenhand scan`."""

from argparse import ArgumentParser, Namespace

import evenhand
from evenhand.cli.arguments import add_data, add_options, given_options
from evenhand.cli.output import PASSED, add_output, deliver
from evenhand.core.options.scan import ScanOptions


def configure(parser: ArgumentParser) -> None:
    add_data(parser)
    add_options(parser, ScanOptions)
    add_output(parser)


def run(arguments: Namespace) -> int:
    deliver(evenhand.scan(arguments.data, out=arguments.out, **given_options(arguments, ScanOptions)), arguments)
    return PASSED
