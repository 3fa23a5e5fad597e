"""Find out whether a classifier works equally well for every group of people, why not, and what a fix costs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evenhand.core.errors import EvenhandError as EvenhandError

if TYPE_CHECKING:
    from evenhand.api.audit import Audit as Audit
    from evenhand.api.audit import audit as audit
    from evenhand.api.demo import demo as demo
    from evenhand.api.mitigate import Mitigation as Mitigation
    from evenhand.api.mitigate import mitigate as mitigate
    from evenhand.api.predict import load as load
    from evenhand.api.predict import predict as predict
    from evenhand.api.reproduce import reproduce as reproduce
    from evenhand.api.scan import Scan as Scan
    from evenhand.api.scan import scan as scan
    from evenhand.api.study import Study as Study
    from evenhand.api.study import study as study

# Each name is imported when it is first used, so that `import evenhand` loads nothing heavy.
_MODULES = {
    "Audit": "evenhand.api.audit",
    "audit": "evenhand.api.audit",
    "demo": "evenhand.api.demo",
    "Mitigation": "evenhand.api.mitigate",
    "mitigate": "evenhand.api.mitigate",
    "load": "evenhand.api.predict",
    "predict": "evenhand.api.predict",
    "reproduce": "evenhand.api.reproduce",
    "Scan": "evenhand.api.scan",
    "scan": "evenhand.api.scan",
    "Study": "evenhand.api.study",
    "study": "evenhand.api.study",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return ["EvenhandError", *_MODULES]
