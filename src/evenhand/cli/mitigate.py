"""`evenhand mitigate`."""

import sys
from argparse import ArgumentParser, Namespace

import evenhand
from evenhand.cli.arguments import add_data, add_options, given_options
from evenhand.cli.output import CANNOT_TELL, FAILED, PASSED, add_output, deliver
from evenhand.core.options.mitigate import MitigateOptions
from evenhand.remedies import remedy_names


def configure(parser: ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("--test", metavar="FILE", help="The test rows; by default a share of DATA is held out.")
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
    deliver(result, arguments, next_step if arguments.out else "Without it the model is not saved.", saved=True)
    if not arguments.check:
        return PASSED
    from evenhand.report.terminal import show

    show(result.check(), sys.stderr)
    return {"confirmed": PASSED, "not_met": FAILED, "estimate_only": CANNOT_TELL}[result.status]
