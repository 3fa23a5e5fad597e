"""The remedies. To add one, add a module here that defines `REMEDY`; its name, with hyphens, is the remedy's."""

import pkgutil


def remedy_names() -> list[str]:
    """Nothing is imported to find them."""
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__) if not module.ispkg]
