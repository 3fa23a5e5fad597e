"""Whether what was read from a folder is a whole model. A checksum finds damage, but not a file that was rewritten."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from evenhand.store.model import Model
from evenhand.store.rules import Steered, ThresholdByGroup

_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def is_whole(model: Model) -> bool:
    rule = model.rule
    if not all(_has_type(part, type(part)) for part in (model.about, rule, *model.groups)):
        return False
    if isinstance(rule, ThresholdByGroup) and {len(each.levels) for each in rule.thresholds} != {len(model.groups)}:
        return False
    if isinstance(rule, Steered):
        read = {estimate for each in rule.steering.corrections for estimate, _ in each.classes}
        if rule.outcomes not in (1, 2) or not read <= set(range(len(model.estimators))):
            return False
    return len(model.about.classes) == 2


def _has_type(value: Any, hint: Any) -> bool:
    origin, inner = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_has_type(value, each) for each in inner)
    if origin is Mapping:
        return isinstance(value, Mapping) and all(_has_type(each, inner[1]) for each in value.values())
    if origin is tuple:
        return isinstance(value, tuple | list) and all(_has_type(each, inner[0]) for each in value)
    if is_dataclass(hint) or hasattr(hint, "_fields"):
        return all(_has_type(getattr(value, name), each) for name, each in _hints(type(value)).items())
    return hint is Any or isinstance(value, int | float if hint is float else hint)
