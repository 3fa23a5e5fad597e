"""The paper's experiment on in-hospital mortality, for MIMIC-III and for its open stand-in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from evenhand.core.options.commands import ReproduceOptions
from evenhand.data.sequences import Readings, Variable, fit_recipe, to_sequences
from evenhand.data.splits import Split
from evenhand.inference.criteria import Criteria
from evenhand.inference.sample import Sample
from evenhand.jobs.reproduce.networks import claims
from evenhand.jobs.reproduce.networks.protocol import (
    STOPPED_EARLY,
    VALIDATION_SHARE,
    NetworkExperiment,
    split_of,
    training_of,
)
from evenhand.jobs.reproduce.result import Claim, Figure
from evenhand.learn.network_inputs import NetworkInputs
from evenhand.neural import ChannelwiseLSTM
from evenhand.remedies.networks.findings import BASELINE, PUBLISHED, REWEIGHING, ColumnFindings, NetworkFindings
from evenhand.remedies.networks.task import Task

OLDER, YOUNGER = ">60", "<=60"
MODELS = (BASELINE, STOPPED_EARLY, REWEIGHING, PUBLISHED)
METRICS = ("accuracy", "auc", "auprc", "dir")
NOTABLE_AUROC = 0.01
AGE_GROUP = pl.when(pl.col("age") > 60).then(pl.lit(OLDER)).otherwise(pl.lit(YOUNGER)).alias("age")


@dataclass(frozen=True, eq=False)
class Stays:
    readings: Readings
    variables: Sequence[Variable]
    sample: Sample
    privileged: Mapping[str, str]

    def run(self, split: Split, always: str, options: ReproduceOptions, seed: int, **published: int) -> NetworkFindings:
        """Mitigates the label `always`, and any other whose DIR is unacceptable on the validation rows."""
        inner = split_of(self.sample, split.train, VALIDATION_SHARE, seed)
        recipe = fit_recipe(self.readings, inner.train, self.variables)
        inputs = NetworkInputs.of_sequences(to_sequences(self.readings, recipe))
        task = Task(
            inputs,
            ChannelwiseLSTM(inputs.channels),
            training_of(options, seed, target_weight=5, protected_weight=0.5, **published),
            {"death in hospital": self.sample.outcome.astype(float)},
            self.sample,
            Criteria(reference=self.privileged),
            inner.train,
            inner.test,
            split.test,
        )
        experiment = NetworkExperiment(task, "A channel-wise LSTM", "auc", among_fairest=2)
        biased = [pair.attribute for pair in experiment.screen(task.validation) if pair.biased]
        return experiment.findings(
            "Mortality", [experiment.mitigated(name) for name in dict.fromkeys([always, *biased])]
        )


def _by_label(results: Sequence[NetworkFindings]) -> dict[str, list[ColumnFindings]]:
    runs: dict[str, list[ColumnFindings]] = {}
    for column in (column for repeat in results for column in repeat.columns):
        runs.setdefault(column.attribute, []).append(column)
    return runs


def mortality_figures(
    results: Sequence[NetworkFindings], published: Mapping[str, Mapping[tuple[str, str], float]]
) -> list[Figure]:
    """A label is mitigated only in the repeats whose screen flags it."""
    figures = []
    for label, runs in _by_label(results).items():
        prefix = label if len(runs) == len(results) else f"{label} ({len(runs)} of {len(results)} repeats)"
        figures += claims.model_figures(prefix, runs, METRICS, published.get(label, {}), MODELS)
    return figures


def screen_figures(results: Sequence[NetworkFindings], published: Mapping[str, float]) -> list[Figure]:
    pairs = [pair for repeat in results for pair in repeat.screen]
    return [
        Figure.over_repeats(
            f"Screen: baseline DIR by {name}",
            published.get(name),
            [pair.decision_dir.value for pair in pairs if pair.attribute == name],
        )
        for name in dict.fromkeys([*published, *(pair.attribute for pair in pairs)])
    ]


def mortality_claims(results: Sequence[NetworkFindings]) -> list[Claim]:
    runs = [column for repeat in results for column in repeat.columns]
    last, stopped, ours = (
        claims.mean(claims.tested(runs, name, "auc")) for name in (BASELINE, STOPPED_EARLY, PUBLISHED)
    )
    passed = [claims.at_least(ours, rival + NOTABLE_AUROC) for rival in (last, stopped)]
    performance = Claim(
        "The method also raises AUROC.",
        claims.by_count(passed),
        f"It reaches {claims.text(ours)}, against {claims.text(last)} for the baseline's last epoch and "
        f"{claims.text(stopped)} for a baseline that stops early. A rise of {NOTABLE_AUROC} would count.",
    )
    return [claims.reaches_band(_by_label(results)), performance, *claims.method_claims(runs)]
