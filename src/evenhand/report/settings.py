"""The options that a job ran with, for the end of its report."""

from collections.abc import Mapping
from typing import Any

from evenhand.core.options.base import Options, flag_of
from evenhand.data.ids import identifier, is_id_name, may_name_somebody
from evenhand.report.blocks import TableBlock
from evenhand.report.cells import exact_text, plural


def settings_table(options: Options) -> TableBlock:
    settings = options.to_dict()
    for column, values in settings.get("exclude", {}).items():
        is_id = identifier(column) is not None or is_id_name(column) or column == settings.get("cluster")
        settings["exclude"] = {**settings["exclude"], column: _unless_private(values, is_id)}
    if "missing" in settings:
        settings["missing"] = _unless_private(settings["missing"])
    rows = [[flag_of(name), _text(value)] for name, value in settings.items() if value is not False]
    return TableBlock(
        "Settings", ["Option", "Value"], rows, "plan.toml holds the same settings, to run again with --plan."
    )


def _unless_private(values: tuple[str, ...], is_id: bool = False) -> tuple[str, ...] | str:
    is_private = is_id or any(map(may_name_somebody, values))
    return f"{plural(len(values), 'value')}, not shown" if is_private else values


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{name} = {_text(item) or 'none'}" for name, item in value.items())
    if isinstance(value, tuple):
        return ", ".join("+".join(map(str, item)) if isinstance(item, tuple) else _text(item) for item in value)
    return "yes" if value is True else exact_text(value) if isinstance(value, float) else str(value)
