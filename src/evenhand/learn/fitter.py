"""The one cached fit: however often, and by whom, a fit is asked for, it runs once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evenhand.learn.fit import Fit, Fitted
from evenhand.learn.folder import FitFolder
from evenhand.learn.runners import LocalCores, Runner

# Told how many of the distinct fits asked for so far are finished, and how many there are.
Progress = Callable[[int, int], None]


@dataclass(eq=False)
class Fitter:
    runner: Runner = field(default_factory=LocalCores)
    folder: FitFolder | None = None
    progress: Progress | None = None
    fits_run: int = field(default=0, init=False)  # Not counting those found in the folder.
    _finished: dict[str, Fitted] = field(default_factory=dict, init=False, repr=False)

    def fit(self, fits: Sequence[Fit]) -> list[Fitted]:
        """A result for each fit, in order. Ask for as many at once as possible: they share the cores."""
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
        """Whether a finished fit can answer this one: by its predictor, or by having scored these rows."""
        found = self._finished.pop(fit.key, None) or (self.folder.read(fit.key) if self.folder else None)
        if found and (found.predictor or (not fit.keep_predictor and np.isin(fit.scored, found.rows).all())):
            self._finished[fit.key] = found
        return fit.key in self._finished

    def _report(self, total: int) -> None:
        if self.progress:
            self.progress(len(self._finished), total)


def _merged(alike: Sequence[Fit]) -> Fit:
    scored = np.flatnonzero(np.bincount(np.concatenate([fit.scored for fit in alike])))
    return replace(alike[0], scored=scored, keep_predictor=any(fit.keep_predictor for fit in alike))


def _answer(fit: Fit, found: Fitted) -> Fitted:
    if found.predictor and not np.isin(fit.scored, found.rows).all():
        scores = found.predictor.scores(fit.features, fit.scored)
    else:
        scores = found.scores[np.searchsorted(found.rows, fit.scored)]
    return Fitted(fit.scored, scores, found.predictor if fit.keep_predictor else None)
