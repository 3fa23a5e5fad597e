"""Runs fits, each only once: on local cores or on a Dask cluster, and resuming from a folder."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed, parallel_config
from safetensors import SafetensorError
from safetensors.numpy import load, save
from threadpoolctl import threadpool_limits

from evenhand.core.files import fits_folder, write_errors
from evenhand.core.options.training import TrainingOptions
from evenhand.core.workers import connected
from evenhand.learn.fit import Fit, Fitted
from evenhand.learn.predictors import Predictor

Runner = Callable[[Sequence[Fit]], Iterator[tuple[str, Fitted]]]


def one_thread() -> Any:
    """Holds the numerical libraries to one thread, until it is left as a context or its limits are restored."""
    # The limit reaches only the libraries that are loaded by then.
    import sklearn.linear_model  # noqa: F401

    return threadpool_limits(1)


def keyed_result(fit: Fit) -> tuple[str, Fitted]:
    return fit.key, fit.run()


@dataclass(frozen=True)
class LocalCores:
    """One fit on each core, with every library held to one thread."""

    jobs: int | None = None

    def __call__(self, fits: Sequence[Fit]) -> Iterator[tuple[str, Fitted]]:
        cores = min(self.jobs or cpu_count(), cpu_count())
        with one_thread():
            # The built-in learners release the interpreter's lock, so threads spare them copies of the data.
            yield from _in_threads([fit for fit in fits if fit.learner.built_in], cores)
            # A user's classifier may keep global state, as libsvm's random numbers do, so it gets processes.
            if others := [fit for fit in fits if not fit.learner.built_in]:
                # Without max_nbytes=None, joblib would hand them the rows through temporary files.
                with parallel_config("loky", inner_max_num_threads=1, max_nbytes=None):
                    pool = Parallel(min(cores, len(others)), return_as="generator_unordered")
                yield from pool(delayed(keyed_result)(fit) for fit in others)


def _in_threads(fits: Sequence[Fit], threads: int) -> Iterator[tuple[str, Fitted]]:
    """Ctrl-C never lands inside a fit, and Python waits for these threads before it frees XGBoost's memory at exit.

    It does not wait for joblib's, and the process then aborts with a double free.
    """
    pool = ThreadPoolExecutor(threads)
    try:
        waiting = {pool.submit(keyed_result, fit) for fit in fits}
        while waiting:
            # On Windows, Ctrl-C cannot interrupt a wait that has no end.
            done, waiting = wait(waiting, timeout=0.2, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


# Told how many of the distinct fits asked for so far are finished, and how many there are.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class FitFolder:
    """Finished fits on disk, so that an interrupted run resumes. Each is a file of arrays, named by its key."""

    path: Path

    def read(self, key: str) -> Fitted | None:
        """Return a finished fit, or `None` where its file is absent or damaged."""
        try:
            arrays = load((self.path / f"{key}.fit").read_bytes())
            rows, scores = arrays.pop("rows"), arrays.pop("scores")
            files = {name: content.tobytes() for name, content in arrays.items()}
            return Fitted(rows, scores, Predictor.from_files(files) if files else None)
        except (OSError, SafetensorError, KeyError, TypeError, ValueError):
            return None

    def write(self, key: str, fitted: Fitted) -> None:
        """The file appears whole or not at all, and only its owner can read it: it holds people's scores."""
        files = fitted.predictor.to_files() if fitted.predictor else {}
        arrays = {name: np.frombuffer(content, dtype=np.uint8) for name, content in files.items()}
        with write_errors(self.path):
            with NamedTemporaryFile(dir=self.path, prefix=key, suffix=".part", delete=False) as part:
                part.write(save({"rows": fitted.rows, "scores": fitted.scores, **arrays}))
            Path(part.name).replace(self.path / f"{key}.fit")


@dataclass(eq=False)
class Fitter:
    runner: Runner = field(default_factory=LocalCores)
    folder: FitFolder | None = None
    progress: Progress | None = None
    fits_run: int = field(default=0, init=False)  # Not counting those found in the folder.
    _finished: dict[str, Fitted] = field(default_factory=dict, init=False, repr=False)

    def fit(self, fits: Sequence[Fit]) -> list[Fitted]:
        """Return a result for each fit, in order. Ask for as many at once as possible: they share the cores."""
        alike: dict[str, list[Fit]] = {}
        for fit in fits:
            alike.setdefault(fit.key, []).append(fit)
        wanted = {key: _merged(same) for key, same in alike.items()}
        waiting = [fit for fit in wanted.values() if not self._recall(fit)]
        total = len(self._finished) + len(waiting)
        self._report(total)
        for key, fitted in self.runner(waiting) if waiting else ():
            self._finished[key] = fitted
            self.fits_run += 1
            if self.folder and wanted[key].learner.built_in:
                self.folder.write(key, fitted)
            self._report(total)
        return [_answer(fit, self._finished[fit.key]) for fit in fits]

    def _recall(self, fit: Fit) -> bool:
        """Return whether a finished fit can answer this one: by its predictor, or by having scored these rows."""
        finished = self._finished.pop(fit.key, None) or (self.folder.read(fit.key) if self.folder else None)
        if finished and (finished.predictor or (not fit.keep_predictor and np.isin(fit.scored, finished.rows).all())):
            self._finished[fit.key] = finished
        return fit.key in self._finished

    def _report(self, total: int) -> None:
        if self.progress:
            self.progress(len(self._finished), total)


def _merged(alike: Sequence[Fit]) -> Fit:
    scored = np.flatnonzero(np.bincount(np.concatenate([fit.scored for fit in alike])))
    return replace(alike[0], scored=scored, keep_predictor=any(fit.keep_predictor for fit in alike))


def _answer(fit: Fit, finished: Fitted) -> Fitted:
    if np.array_equal(fit.scored, finished.rows):
        scores = finished.scores  # A study holds hundreds of these, so they are shared.
    elif finished.predictor and not np.isin(fit.scored, finished.rows).all():
        scores = finished.predictor.scores(fit.features, fit.scored)
    else:
        scores = finished.scores[np.searchsorted(finished.rows, fit.scored)]
    return Fitted(fit.scored, scores, finished.predictor if fit.keep_predictor else None, fit.key)


@contextmanager
def open_fitter(
    options: TrainingOptions, out: str | PathLike[str] | None = None, progress: Progress | None = None
) -> Iterator[Fitter]:
    """Return a fitter that keeps finished fits under `out` while the block lasts. Save the result inside the block."""
    with ExitStack() as stack:
        folder = None if out is None else FitFolder(stack.enter_context(fits_folder(Path(out).expanduser())))
        yield Fitter(_runner(options, stack), folder, progress)


def _runner(options: TrainingOptions, stack: ExitStack) -> Runner:
    if options.scheduler is None:
        return LocalCores(options.jobs)
    client = stack.enter_context(connected(options.scheduler))
    from evenhand.learn.dask_workers import DaskWorkers

    return DaskWorkers(client, stack)
