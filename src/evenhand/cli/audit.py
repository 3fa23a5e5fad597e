"""`evenhand audit`."""

from argparse import ArgumentParser, Namespace

import evenhand
from evenhand.cli.arguments import add_data, add_options, given_options
from evenhand.cli.output import add_output, deliver, exit_status
from evenhand.core.options.audit import AuditOptions


def configure(parser: ArgumentParser) -> None:
    add_data(parser)
    add_options(parser, AuditOptions)
    add_output(parser, check="Exit with 1 on a gap, and with 3 where the audit cannot tell.")


def run(arguments: Namespace) -> int:
    result = evenhand.audit(arguments.data, out=arguments.out, **given_options(arguments, AuditOptions))
    deliver(result, arguments)
    return exit_status(result, arguments, result.verdict)
