"""The options of `reproduce`."""

from dataclasses import dataclass

from evenhand.core.options import parsers
from evenhand.core.options.base import option
from evenhand.core.options.networks import TrainingRunOptions


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions(TrainingRunOptions):
    command = "reproduce"

    data_dir: str | None = option(parsers.text, "DIR", "The folder that holds the public data sets.", saved=False)
    download: bool = option(parsers.flag, "", "Fetch missing files from their publishers, and check them.", False)
    mimic_dir: str | None = option(parsers.text, "DIR", "Your own copy of MIMIC-III.", saved=False)
    repeats: int | None = option(
        parsers.whole(1, 1000), "N", "How many splits or seeds to run; each experiment has its own default."
    )
    seed: int = option(parsers.whole(0, 2**30), "N", "The seed of the first repeat.", 0)
    jobs: int | None = option(parsers.whole(1, 4096), "N", "Cores to use; by default all.")
