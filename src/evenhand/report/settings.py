"""The options that a job ran with, for the end of its report."""

from collections.abc import Mapping
from typing import Any

from evenhand.core.options.base import Options, flag_of
from evenhand.report.blocks import TableBlock
from evenhand.report.cells import exact_text


def settings_table(options: Options) -> TableBlock:
    rows = [[flag_of(name), _text(value)] for name, value in options.to_dict().items() if value is not False]
    return TableBlock(
        "Settings", ["Option", "Value"], rows, "plan.toml holds the same settings, to run again with --plan."
    )


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{name} = {_text(item) or 'none'}" for name, item in value.items())
    if isinstance(value, tuple):
        return ", ".join("+".join(map(str, item)) if isinstance(item, tuple) else _text(item) for item in value)
    return "yes" if value is True else exact_text(value) if isinstance(value, float) else str(value)
