"""`evenhand reproduce`."""

from argparse import ArgumentParser, Namespace

import evenhand
from evenhand.cli.arguments import add_options, given_options
from evenhand.cli.output import PASSED, add_output, deliver
from evenhand.core.options.reproduce import ReproduceOptions
from evenhand.jobs.reproduce.run import experiment_names


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s NAME [options]"
    parser.add_argument("name", metavar="NAME", help=f"The experiment: {', '.join(experiment_names())}.")
    add_options(parser, ReproduceOptions)
    add_output(parser)


def run(arguments: Namespace) -> int:
    deliver(
        evenhand.reproduce(arguments.name, out=arguments.out, **given_options(arguments, ReproduceOptions)), arguments
    )
    return PASSED
