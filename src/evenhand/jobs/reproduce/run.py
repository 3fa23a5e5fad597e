"""Finds an experiment by its name. Only that one is imported, as some need PyTorch."""

from collections.abc import Callable
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from evenhand.core.errors import EvenhandError, listing, quoted, suggestion
from evenhand.core.options.commands import ReproduceOptions
from evenhand.jobs.reproduce import experiments

if TYPE_CHECKING:
    from evenhand.jobs.reproduce.result import Reproduction

_OF_THE_THESIS = ("compas", "los", "pima", "thyroid")


def experiment_names() -> list[str]:
    return sorted([*_OF_THE_THESIS, *(module.name for module in iter_modules(experiments.__path__))])


def run_reproduction(name: str, options: ReproduceOptions, progress: Callable[[int, int], None]) -> "Reproduction":
    """`progress` is told how many repeats are finished, and how many there are."""
    names = experiment_names()
    if name not in names:
        raise EvenhandError(
            f"There is no experiment {quoted(name)}.{suggestion(name, names)} The choices are {listing(names)}."
        )
    if name in _OF_THE_THESIS:
        return getattr(import_module("evenhand.jobs.reproduce.thesis"), name)(options, progress)
    return import_module(f"{experiments.__name__}.{name}").run(options, progress)
