"""`evenhand predict`."""

from argparse import ArgumentParser, Namespace

import evenhand
from evenhand.cli.arguments import add_data, add_options, given_options
from evenhand.cli.output import PASSED, print_result
from evenhand.core.options.predict import PredictOptions


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="The folder that mitigate wrote.")
    add_data(parser)
    parser.usage = "%(prog)s MODEL DATA --out FILE [options]"
    parser.add_argument("--events", metavar="FILE", help="The rows' measurements, for a model that reads events.")
    add_options(parser, PredictOptions)
    output = parser.add_argument_group("output")
    output.add_argument("--out", metavar="FILE", required=True, help="A CSV or Parquet file for the decisions.")
    output.add_argument("--json", action="store_true", help="Print the summary as JSON, and nothing else.")


def run(arguments: Namespace) -> int:
    options = given_options(arguments, PredictOptions)
    prediction = evenhand.predict(
        arguments.model, arguments.data, events=arguments.events, out=arguments.out, **options
    )
    print_result(prediction, arguments, f"Decisions: {arguments.out}")
    return PASSED
