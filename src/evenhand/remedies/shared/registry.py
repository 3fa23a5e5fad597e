"""Which remedies a search tries."""

from importlib import import_module

from evenhand.core.errors import EvenhandError, listing, quoted, suggestion
from evenhand.core.options.mitigate import ATTRIBUTE_USES, MitigateOptions
from evenhand.remedies import remedy_names
from evenhand.remedies.shared.search import Remedy

UNMITIGATED, ALL = "none", "all"


def remedies_for(options: MitigateOptions) -> dict[str, Remedy]:
    """Doing nothing is always among them. One that was named and cannot be used is an error."""
    every = {name: import_module(f"evenhand.remedies.{name.replace('-', '_')}").REMEDY for name in remedy_names()}
    named = [name.casefold().replace("_", "-") for name in options.remedies]
    if ALL in named:
        named = [*(name for name, each in every.items() if not _obstacle(each, options)), *(set(named) - {ALL})]
    for name in named:
        if name not in every:
            raise EvenhandError(
                f"There is no remedy {quoted(name)}.{suggestion(name, every)} The choices are {listing(every, 30)}."
            )
        if obstacle := _obstacle(every[name], options):
            raise EvenhandError(f"The remedy {quoted(name)} {obstacle}.")
        if check := every[name].check:
            check(options)
    wanted = named or [name for name, each in every.items() if each.by_default and not _obstacle(each, options)]
    return {name: every[name] for name in sorted({UNMITIGATED, *wanted}, key=lambda name: (every[name].order, name))}


def _obstacle(remedy: Remedy, options: MitigateOptions) -> str | None:
    if remedy.trains and options.score:
        return "trains a new model, so it cannot mend a given score. Leave out --score, or this remedy"
    if ATTRIBUTE_USES.index(remedy.attribute_use) > ATTRIBUTE_USES.index(options.attribute_use):
        what = "reads the protected columns" if remedy.attribute_use == "direct" else "estimates the protected columns"
        return f"{what} when it decides. If that is lawful for you, add --attribute-use {remedy.attribute_use}"
    return None
