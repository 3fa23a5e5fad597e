"""The thesis's Appendix A and Table 4.2: a stay of four days or more, by race, age and gender."""

from collections.abc import Callable

from evenhand.core.options.reproduce import ReproduceOptions
from evenhand.datasets.diabetes130 import load_length_of_stay
from evenhand.datasets.mimic.length_of_stay import build_length_of_stay
from evenhand.jobs.reproduce.result import Figure, Reproduction
from evenhand.jobs.reproduce.thesis.claims import thesis_claims
from evenhand.jobs.reproduce.thesis.repeats import auc_figures, repeated_studies, splits_text, tested

STUDY = {"outcome": "long_stay", "protected": "race,age,gender", "bins": "age=40,70", "folds": 2}
PUBLISHED_AUC = {"xgboost": 0.7066, "forest": 0.6951, "logistic": 0.6557}
PUBLISHED_VARIANCE = {"xgboost": 0.000279, "forest": 0.000215, "logistic": 0.000169}
REPEATS = 5
_STAND_IN = (
    "No --mimic-dir was given, so this ran on Diabetes 130, from the columns known at admission. That is another "
    "cohort with far fewer columns, and ages in decades: its figures are not expected to match the thesis's."
)
_OWN_TABLE = "The thesis does not list its 212 features. These are known a day after admission."


def run(options: ReproduceOptions, progress: Callable[[int, int], None]) -> Reproduction:
    if options.mimic_dir:
        table, person = build_length_of_stay(options.mimic_dir).drop("hadm_id"), "subject_id"
        name, credit, note = "MIMIC-III", "Johnson, Pollard and Mark, PhysioNet", _OWN_TABLE
    else:
        table, person = load_length_of_stay(options.data_dir, download=options.download), "patient_nbr"
        name, credit, note = "Diabetes 130", "Strack et al. 2014, UCI", _STAND_IN
    studies = repeated_studies(table, {**STUDY, "cluster": person}, REPEATS, options, progress)
    return Reproduction(
        title=f"Length of stay on {name}, by race, age and gender",
        credit=f"Yuan 2018, Table 4.2 and Appendix A. Data: {credit}.",
        protocol=f"A fifth of the patients are held out: {splits_text(studies)}.",
        figures=(
            Figure("Stays", 46_630, len(table), digits=0),
            Figure("Share of long stays", 0.25, float(table["long_stay"].to_numpy().mean()), digits=2),
            *auc_figures(studies, PUBLISHED_AUC),
            *(
                Figure.over_repeats(
                    f"Variance of AUC by race, {learner}",
                    variance,
                    (tested(study, learner, "auc", variance=True) for study in studies),
                    digits=6,
                )
                for learner, variance in PUBLISHED_VARIANCE.items()
            ),
        ),
        claims=thesis_claims(studies, is_small=False),
        notes=(note,),
    )
