"""The command line: arguments in, one call of the API, its result out."""

from evenhand.cli.entry import main as main
