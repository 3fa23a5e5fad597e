"""`plan.toml`: a command's options, saved to run again."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w

from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options.base import Options

PLAN_FORMAT = 1


def plan_text(options: Options) -> str:
    return tomli_w.dumps({"format": PLAN_FORMAT, "command": options.command, **options.to_dict()})


def read_plan(path: str | PathLike[str], command: str) -> dict[str, Any]:
    """The options in a plan for `command`, not yet parsed."""
    try:
        planned = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise EvenhandError(f"Cannot read the plan {quoted(path)}: {error}") from None
    if (saved := planned.pop("format", PLAN_FORMAT)) != PLAN_FORMAT:
        raise EvenhandError(f"The plan has format {quoted(saved)}; this version reads {PLAN_FORMAT}. Upgrade evenhand.")
    if (saved := planned.pop("command", command)) != command:
        raise EvenhandError(f"The plan is for the command {quoted(saved)}, not for {quoted(command)}.")
    return planned
