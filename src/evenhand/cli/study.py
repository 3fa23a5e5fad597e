"""`evenhand study`."""

from argparse import ArgumentParser, Namespace

import evenhand
from evenhand.cli.arguments import add_data, add_options, add_test, given_options
from evenhand.cli.output import PASSED, add_output, deliver
from evenhand.core.options.study import StudyOptions


def configure(parser: ArgumentParser) -> None:
    add_data(parser)
    add_test(parser)
    add_options(parser, StudyOptions)
    add_output(parser)


def run(arguments: Namespace) -> int:
    options = given_options(arguments, StudyOptions)
    deliver(evenhand.study(arguments.data, test=arguments.test, out=arguments.out, **options), arguments)
    return PASSED
