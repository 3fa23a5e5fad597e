"""The remedies. To add one, add a module here that defines `REMEDY`; its name, with hyphens, is the remedy's."""

import pkgutil


def remedy_names() -> list[str]:
    """Return the remedies' names, without importing them."""
    modules = (module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)
    return [name.replace("_", "-") for name in modules if name != "search"]
