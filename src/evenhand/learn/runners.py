"""Where fits run. A runner takes fits, and yields each one's key and result as it finishes, in any order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import threadpool_limits

from evenhand.learn.fit import Fit, Fitted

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
        with one_thread():
            # The built-in learners release the interpreter's lock, so threads spare them copies of the data.
            yield from self._each([fit for fit in fits if fit.learner.built_in], backend="threading")
            # A user's classifier may keep global state, as libsvm's random numbers do, so it gets processes.
            others = [fit for fit in fits if not fit.learner.built_in]
            # Without max_nbytes=None, joblib would hand them the rows through temporary files.
            yield from self._each(others, backend="loky", inner_max_num_threads=1, max_nbytes=None)

    def _each(self, fits: Sequence[Fit], **backend: object) -> Iterator[tuple[str, Fitted]]:
        if fits:
            with parallel_config(**backend):
                pool = Parallel(min(self.jobs or cpu_count(), cpu_count(), len(fits)), return_as="generator_unordered")
            yield from pool(delayed(keyed_result)(fit) for fit in fits)
