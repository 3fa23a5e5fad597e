import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from evenhand import EvenhandError
from evenhand.core.files import FITS
from evenhand.learn import learners
from evenhand.learn.execution import FitFolder, Fitter, LocalCores, open_fitter
from evenhand.learn.learners import built_in, from_classifier, learners_of
from tests.learn.tables import fit_of, options_of, patients

BUILT_IN = ["logistic", "forest", "xgboost"]


def test_logistic_is_scikit_learns_on_standardised_columns():
    data = patients()
    fit = fit_of(data)
    columns = np.column_stack([data["x"], data["near"]])
    plain = make_pipeline(StandardScaler(), LogisticRegression()).fit(columns[:200], data["y"][:200])
    ours = replace(fit, features=fit.features.only(["x", "near"])).run()
    np.testing.assert_allclose(ours.scores, plain.predict_proba(columns[200:]), atol=1e-3)


def test_the_forest_ranks_as_well_as_scikit_learns():
    data = patients(1500)
    learners = built_in("forest", 30), from_classifier(RandomForestClassifier(30, min_samples_leaf=5))
    ours, theirs = (roc_auc_score(data["y"][1000:], fit_of(data, each).run().scores[:, 1]) for each in learners)
    assert ours > theirs - 0.02 > 0.7


@pytest.mark.parametrize("learner", BUILT_IN)
def test_a_class_that_training_lacks_scores_zero(learner):
    data = patients()
    data["y"] = np.r_[np.where(data["near"] > 1, 3, 2 * data["y"])[:-1], 1]
    scores = fit_of(data, learner).run().scores
    assert (scores[:, 1] == 0).all()
    np.testing.assert_allclose(scores.sum(axis=1), 1)


def test_one_class_or_no_column_gives_everybody_the_shares():
    fit = fit_of(patients())
    assert (replace(fit, train=np.flatnonzero(fit.target)).run().scores == [0, 1]).all()
    np.testing.assert_allclose(replace(fit, features=fit.features.only([])).run().scores[:, 1], fit.target[:200].mean())


def test_copies_of_rows_count_as_they_do_in_scikit_learn():
    data, copies = patients(), np.repeat(np.arange(200), np.arange(200) % 4)
    learners = "logistic", from_classifier(LogisticRegression(max_iter=1000))
    ours, theirs = (fit_of(data, learner, train=copies).run().scores for learner in learners)
    np.testing.assert_allclose(ours, theirs, atol=2e-3)


@pytest.mark.parametrize("learner", [*BUILT_IN, KNeighborsClassifier(), make_pipeline(StandardScaler(), LinearSVC())])
def test_weights_reach_every_learner(learner):
    fit = fit_of(patients(), learners_of([learner], 20)[0])
    heavier = replace(fit, weight=1 + 9.0 * fit.target[fit.train])
    assert heavier.run().scores[:, 1].mean() > fit.run().scores[:, 1].mean() + 0.1


@pytest.mark.parametrize(
    ("learner", "message"),
    [("forrest", "Did you mean 'forest'"), (LinearRegression(), "regressor"), (LogisticRegression, "A learner is")],
)
def test_what_is_no_learner_is_refused(learner, message):
    with pytest.raises(EvenhandError, match=message):
        learners_of([learner])


def test_a_fit_that_is_asked_for_twice_runs_once_and_answers_each():
    fit, seen = fit_of(patients()), []
    other_rows = replace(fit, scored=np.array([250, 3, 3]))
    fitter = Fitter(progress=lambda *step: seen.append(step))
    first, second = fitter.fit([fit, other_rows])
    fitter.fit([fit_of(patients())])
    assert (fitter.fits_run, seen[:2]) == (1, [(0, 1), (1, 1)])
    assert (first.scores == fit.run().scores).all()
    assert (second.scores == other_rows.run().scores).all()


def test_any_number_of_cores_gives_the_same_scores():
    fits = [fit_of(patients(), learner, seed=seed) for learner in BUILT_IN for seed in (0, 1)]
    for one, two in zip(*(Fitter(LocalCores(jobs)).fit(fits) for jobs in (1, 2)), strict=True):
        assert (one.scores == two.scores).all()


def test_a_kept_fit_is_reused_only_while_nothing_has_changed(tmp_path):
    data = patients()
    fit = fit_of(data, "forest")

    def fits_run(fit):
        fitter = Fitter(folder=FitFolder(tmp_path))
        assert (fitter.fit([fit])[0].scores == fit.run().scores).all()
        return fitter.fits_run

    assert [fits_run(fit), fits_run(fit_of(data, "forest"))] == [1, 0]
    changed = [
        fit_of({**data, "x": np.r_[data["x"][:-1], 9]}, "forest"),
        fit_of({**data, "y": np.r_[1 - data["y"][0], data["y"][1:]]}, "forest"),
        replace(fit, learner=built_in("forest", 11)),
        replace(fit, features=fit.features.without(["g"])),
        replace(fit, train=fit.train[1:]),
        replace(fit, weight=np.arange(1.0, 201)),
        replace(fit, seed=1),
        replace(fit, scored=np.arange(5)),
    ]
    assert [fits_run(each) for each in changed] == [1] * len(changed)
    (tmp_path / f"{fit.key}.fit").write_bytes(b"cut short")
    assert fits_run(fit) == 1


def test_fits_are_kept_after_a_failure_and_removed_after_success(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_fitter(options_of(), tmp_path) as fitter:
        fitter.fit([fit_of(patients())])
        raise KeyboardInterrupt
    (tmp_path / FITS / "mine.txt").write_text("not a fit")
    with open_fitter(options_of(), tmp_path) as fitter:
        fitter.fit([fit_of(patients())])
    assert fitter.fits_run == 0
    assert [path.name for path in (tmp_path / FITS).iterdir()] == ["mine.txt"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("raise ValueError('Library (libxgboost.dylib) could not be loaded.\\nlibomp.dylib')", "dylib.*brew install"),
        ("", "Booster"),
    ],
)
def test_an_xgboost_that_does_not_load_is_named_with_its_cause(source, said, tmp_path, monkeypatch):
    (tmp_path / "xgboost.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "xgboost", None)  # So that whatever was there before is put back.
    del sys.modules["xgboost"]
    with pytest.raises(EvenhandError, match=f"XGBoost could not be imported: .*{said}"):
        fit_of(patients(), "xgboost").run()


def test_the_digest_of_the_code_is_the_same_with_windows_line_ends(tmp_path, monkeypatch):
    expected = learners.code_digest()
    for source in Path(learners.__file__).parent.glob("*.py"):
        (tmp_path / source.name).write_text(source.read_text("utf-8"), "utf-8", newline="\r\n")
    monkeypatch.setattr(learners, "__file__", tmp_path / "learners.py")
    assert learners.code_digest.__wrapped__() == expected
