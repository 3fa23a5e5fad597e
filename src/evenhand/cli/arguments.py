"""Flags made from a command's declared options."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from typing import Any

from evenhand.core.options.base import Options, flag_of
from evenhand.core.options.cohort import CohortOptions, FileOptions

# Help lists these first, and the ways of reading a file last.
_FIRST = ("outcome", "score", "decision", "protected")


def add_data(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA [options]"
    parser.add_argument("data", metavar="DATA", help="A CSV, TSV, Parquet, Excel, SAS, Stata or SPSS file.")


def add_options(parser: ArgumentParser, kind: type[Options]) -> None:
    columns, own, cohort, file = map(
        parser.add_argument_group, ("columns", kind.command, "the cohort", "reading the file")
    )
    sections = dict.fromkeys(CohortOptions.declarations(), cohort) | dict.fromkeys(FileOptions.declarations(), file)
    sections |= dict.fromkeys(_FIRST, columns)
    defaults = {each.name: each.default for each in fields(kind)}
    for name, declaration in kind.declarations().items():
        default = f" Default: {defaults[name]}." if type(defaults[name]) in (int, float, str) else ""
        text, section = (declaration.help + default).replace("%", "%%"), sections.get(name, own)
        if declaration.placeholder:
            action = "store" if declaration.repeats == "no" else "append"
            section.add_argument(flag_of(name), action=action, metavar=declaration.placeholder, help=text)
        else:
            section.add_argument(flag_of(name), action="store_true", default=None, help=text)
    own.add_argument("--plan", metavar="FILE", help="Run with the options in a saved plan.toml; others override them.")


def given_options(arguments: Namespace, kind: type[Options]) -> dict[str, Any]:
    """The keyword arguments for the command's Python twin."""
    given = {"plan": arguments.plan}
    for name, declaration in kind.declarations().items():
        if (value := getattr(arguments, name)) is not None:
            given[name] = ",".join(value) if declaration.repeats == "commas" else value
    return given
