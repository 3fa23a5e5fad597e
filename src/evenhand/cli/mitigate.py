"""`evenhand mitigate`."""

from argparse import ArgumentParser, Namespace

import evenhand
from evenhand.cli.arguments import add_data, add_options, add_test, given_options
from evenhand.cli.output import add_output, deliver, exit_status
from evenhand.core.options.mitigate import MitigateOptions
from evenhand.remedies import remedy_names


def configure(parser: ArgumentParser) -> None:
    add_data(parser)
    add_test(parser)
    parser.add_argument("--events", metavar="FILE", help="Timed measurements: id, time, variable, value. Needs --id.")
    add_options(parser, MitigateOptions)
    add_output(parser, check="Exit with 1 where the goal is not met, and with 3 where the test rows cannot tell.")
    parser.epilog = f"The remedies are {', '.join(remedy_names())}. --out also saves the model, in DIR/model."


def run(arguments: Namespace) -> int:
    options = given_options(arguments, MitigateOptions)
    result = evenhand.mitigate(
        arguments.data, test=arguments.test, events=arguments.events, out=arguments.out, **options
    )
    next_step = f"Next: evenhand predict {arguments.out} NEW_ROWS{' --events NEW_EVENTS' * bool(arguments.events)}"
    next_step += " --out decisions.csv"
    deliver(result, arguments, next_step if arguments.out else "Without it the model is not saved.")
    return exit_status(result, arguments, result.status)
