"""`evenhand audit`."""

import sys
from argparse import ArgumentParser, Namespace

import evenhand
from evenhand.cli.arguments import add_data, add_options, given_options
from evenhand.cli.output import CANNOT_TELL, FAILED, PASSED, add_output, deliver
from evenhand.core.options.audit import AuditOptions


def configure(parser: ArgumentParser) -> None:
    add_data(parser)
    add_options(parser, AuditOptions)
    add_output(parser, check="Exit with 1 on a gap, and with 3 where the audit cannot tell.")


def run(arguments: Namespace) -> int:
    result = evenhand.audit(arguments.data, **given_options(arguments, AuditOptions))
    deliver(result, arguments)
    if not arguments.check:
        return PASSED
    from evenhand.report.terminal import show

    show(result.check(), sys.stderr)
    return {"ok": PASSED, "gap": FAILED, "unclear": CANNOT_TELL}[result.verdict]
