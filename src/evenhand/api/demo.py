"""`evenhand.demo`."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evenhand.api.audit import Audit
from evenhand.api.keywords import Out
from evenhand.api.mitigate import Mitigation, mitigate
from evenhand.api.predict import Prediction
from evenhand.core.files import write_files
from evenhand.core.options.audit import AuditOptions
from evenhand.datasets.demo import PLANTED, demo_cohort
from evenhand.jobs.audit.result import AuditResult
from evenhand.jobs.audit.run import run_audit
from evenhand.report.blocks import Block, Heading

_PROGRAMME = {"outcome": "readmitted", "score": "risk", "capacity": "20%"}
_AUDIT = {"protected": "insurance,age,sex", "bins": "age=50,75"}
_FIX: dict[str, Any] = {
    "protected": "insurance",
    "merge": "insurance=military+public",
    "goal": "tpr_gap<=0.1",
    "drop": "age,sex",
    "trees": 30,
}


class Demo(Audit):
    """An audit, with the `fix` of one of its gaps and that fix's `prediction` for new people."""

    def __init__(self, found: AuditResult, fix: Mitigation, prediction: Prediction) -> None:
        super().__init__(found)
        self.fix, self.prediction = fix, prediction

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"fix": self.fix.to_dict(), "prediction": self.prediction.to_dict()}

    def screen(self) -> list[Block]:
        return [
            Heading("1. evenhand audit: does the risk score reach every group alike?"),
            *super().screen(),
            Heading("2. evenhand mitigate: what does it cost to close the gap by insurance?"),
            *self.fix.screen(),
            Heading("3. evenhand predict: the fix, applied to new synthetic patients"),
            *self.prediction.screen(),
        ]

    def save(self, folder: str | PathLike[str]) -> Path:
        """Also writes the fix's own folder, the decisions, and the cohort that the manual's examples use."""
        folder = Path(folder).expanduser()
        if not (folder / "cohort.csv").exists():  # One that is there may be the user's own.
            write_files(folder, {"cohort.csv": demo_cohort().write_csv().encode()})
        self.fix.save(folder / "fix")
        self.prediction.save(folder / "fix" / "decisions.csv")
        return super().save(folder)


def demo(*, out: Out = None) -> Demo:
    """Audits a seeded, synthetic cohort with known gaps, fixes one, and applies the fix. It needs no network.

    out: A folder to save the result in.
    """
    with TemporaryDirectory() as folder:
        # The file's name heads each report.
        demo_cohort().write_parquet(cohort := Path(folder, "synthetic cohort.parquet"))
        found = run_audit(cohort, AuditOptions.parsed(_PROGRAMME | _AUDIT))
        fix = mitigate(cohort, **(_PROGRAMME | _FIX))
    note = f"This cohort is synthetic: nobody in it is real. {PLANTED}"
    result = Demo(replace(found, notes=(note, *found.notes)), fix, fix.model.predict(demo_cohort(2000, seed=1)))
    return result.saved_to(out)
