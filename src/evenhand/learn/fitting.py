"""The fitter that a job's options call for: on local cores or on a cluster, and able to resume."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

from evenhand.core.cluster import connected
from evenhand.core.files import fits_folder
from evenhand.core.options.training import TrainingOptions
from evenhand.learn.fitter import Fitter, Progress
from evenhand.learn.folder import FitFolder
from evenhand.learn.runners import LocalCores, Runner


@contextmanager
def fitting(
    options: TrainingOptions, out: str | PathLike[str] | None = None, progress: Progress | None = None
) -> Iterator[Fitter]:
    """A fitter that keeps finished fits under `out` while the block lasts. Save the result inside the block."""
    with ExitStack() as stack:
        folder = None if out is None else FitFolder(stack.enter_context(fits_folder(Path(out).expanduser())))
        yield Fitter(_runner(options, stack), folder, progress)


def _runner(options: TrainingOptions, stack: ExitStack) -> Runner:
    if options.scheduler is None:
        return LocalCores(options.jobs)
    client = stack.enter_context(connected(options.scheduler))
    from evenhand.learn.cluster import DaskWorkers

    return DaskWorkers(client, stack)
