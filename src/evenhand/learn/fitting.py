"""The fitter that a job's options call for: on local cores or on a cluster, and able to resume."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

from evenhand.core.cluster import connected
from evenhand.core.options.training import TrainingOptions
from evenhand.learn.fitter import Fitter, Progress
from evenhand.learn.folder import FitFolder
from evenhand.learn.runners import LocalCores, Runner

FITS = ".fits"


@contextmanager
def fitting(
    options: TrainingOptions, out: str | PathLike[str] | None = None, progress: Progress | None = None
) -> Iterator[Fitter]:
    """Finished fits wait under `out` for a run that starts again, until the block ends without an error.

    They hold people's scores, so they are then removed. Save the result inside the block.
    """
    folder = None if out is None else FitFolder(Path(out).expanduser() / FITS)
    with ExitStack() as stack:
        yield Fitter(_runner(options, stack), folder, progress)
    if folder:
        folder.clear()


def _runner(options: TrainingOptions, stack: ExitStack) -> Runner:
    if options.scheduler is None:
        return LocalCores(options.jobs)
    client = stack.enter_context(connected(options.scheduler))
    from evenhand.learn.cluster import DaskWorkers

    return DaskWorkers(client, stack)
