"""Gives a public function its command's options as keyword arguments."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields
from os import PathLike
from typing import Any, TypeVar

from evenhand.core.options.base import Options
from evenhand.core.plan import read_plan

Function = TypeVar("Function", bound=Callable[..., Any])
CommandOptions = TypeVar("CommandOptions", bound=Options)
Plan = str | PathLike[str] | None
Out = str | PathLike[str] | None


def parse_options(kind: type[CommandOptions], given: Mapping[str, Any], plan: Plan) -> CommandOptions:
    return kind.parsed(given, None if plan is None else read_plan(plan, kind.command))


def takes(kind: type[Options]) -> Callable[[Function], Function]:
    """Lists the options in the signature and the docstring, so that `help` and completion show them."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        keywords = [
            inspect.Parameter(
                each.name, inspect.Parameter.KEYWORD_ONLY, default=None if each.default is MISSING else each.default
            )
            for each in fields(kind)
            if each.name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
        lines = [f"{name}: {declaration.help}" for name, declaration in kind.declarations().items()]
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", *lines])
        return function

    return decorate
