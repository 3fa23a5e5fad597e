"""Beyond the paper: what `mitigate` makes of the same rows."""

from typing import Any

import polars as pl

from evenhand.core.options.mitigate import MitigateOptions
from evenhand.data.splits import Split
from evenhand.jobs.mitigate.result import MitigateResult
from evenhand.jobs.mitigate.run import run_search
from evenhand.learn.execution import Fitter, LocalCores
from evenhand.learn.learners import built_in


def searched(rows: pl.DataFrame, split: Split, events: pl.DataFrame | None, **given: Any) -> MitigateResult:
    options = MitigateOptions.parsed(given)
    learners = [built_in(name, options.trees) for name in options.learners]
    return run_search(rows[split.train], rows[split.test], options, learners, Fitter(LocalCores(1)), events).result()
