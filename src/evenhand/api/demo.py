"""`evenhand.demo`."""

from dataclasses import replace

from evenhand.api.audit import Audit
from evenhand.core.options.audit import AuditOptions
from evenhand.datasets.demo import PLANTED, demo_cohort
from evenhand.jobs.audit.run import run_audit

_OPTIONS = {
    "outcome": "readmitted",
    "score": "risk",
    "protected": "insurance,age,sex",
    "bins": "age=50,75",
    "capacity": "20%",
}


def demo() -> Audit:
    """Audits a seeded, synthetic cohort with known gaps. It needs no file and no network."""
    found = run_audit(demo_cohort(), AuditOptions.parsed(_OPTIONS))
    note = f"This cohort is synthetic: nobody in it is real. {PLANTED}"
    return Audit(replace(found, source="A synthetic cohort", notes=(note, *found.notes)))
