"""Find out whether a classifier works equally well for every group of people, why not, and what a fix costs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evenhand.core.errors import EvenhandError as EvenhandError

if TYPE_CHECKING:
    from evenhand.api.audit import Audit as Audit
    from evenhand.api.audit import audit as audit
    from evenhand.api.demo import demo as demo

# Each name is imported when it is first used, so that `import evenhand` loads nothing heavy.
_MODULES = {
    "Audit": "evenhand.api.audit",
    "audit": "evenhand.api.audit",
    "demo": "evenhand.api.demo",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return ["EvenhandError", *_MODULES]
