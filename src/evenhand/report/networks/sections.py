"""The multi-task method's findings as blocks."""

from functools import partial

import numpy as np

from evenhand.metrics.definitions import ACCURACY, AUC, BALANCED_ACCURACY, F1, TPR
from evenhand.metrics.grouping import group_name
from evenhand.remedies.networks.findings import ColumnFindings, NetworkFindings, SaliencyMaps, shares
from evenhand.report import cells
from evenhand.report.blocks import Block, Cell, Chart, Heading, Paragraph, Section, Sheet, TableBlock
from evenhand.report.networks.screening import screening_blocks

_LABELS = {metric.name: metric.label for metric in (ACCURACY, BALANCED_ACCURACY, F1, TPR, AUC)}


def network_section(found: NetworkFindings) -> Section:
    lead = (
        f"{found.network} learnt {found.target} together with a head for the protected label. "
        f"Each epoch's weights were then fine-tuned on the target alone. {found.rule}"
    )
    blocks: list[Block] = [Paragraph(lead), *screening_blocks(found.screen, f"screen {found.title}".strip())]
    for column in found.columns:
        blocks += _column_blocks(found, column)
    return Section(found.title or "The multi-task network", blocks, new_page=True)


def network_sheet(found: NetworkFindings) -> Sheet:
    blocks = list(screening_blocks(found.screen, ""))
    for column in found.columns:
        blocks += [_heading(column), _contender_table(found, column), _saliency_table(column.saliency)]
        blocks.append(_checkpoint_table(found, column))
    return Sheet(found.title or "Multi-task network", blocks)


def _heading(column: ColumnFindings) -> Heading:
    return Heading(f"By {column.attribute}, against {group_name((column.reference,))}")


def _column_blocks(found: NetworkFindings, column: ColumnFindings) -> list[Block]:
    from evenhand.report.networks import plots

    name, maps = f"{found.title} {column.attribute}".strip(), column.saliency
    front = (
        "Each epoch's fine-tuned network on the validation rows. No checkpoint beats those on the front in both "
        "performance and fairness. The band is a DIR from 0.8 to 1.2."
    )
    uncertainty = (
        "The variance of the protected head over passes of MC dropout, with two Monte Carlo errors either side; the "
        "star is the most uncertain checkpoint. An uncertain head does not show that the network has lost the "
        "attribute. The probe, a new linear reader of the last layer, shows how much is still there; 0.5 is chance."
    )
    saliency = (
        "How much each input moves the output: the mean absolute gradient over the test rows. A feature's columns are "
        "summed, so one with many levels stands out more. It shows what the network is sensitive to, not what causes "
        "the outcome. The shift is from the baseline to the second panel."
    )
    if (undrawn := len(maps.features) - plots.MOST_FEATURES) > 0:
        saliency += f" The workbook also has {cells.plural(undrawn, 'weaker feature')}."
    metric = found.performance
    return [
        _heading(column),
        Chart(f"checkpoints {name}", front, partial(plots.draw_front, column, metric, _LABELS[metric])),
        _contender_table(found, column),
        Paragraph(_link_text(column)),
        Chart(f"uncertainty {name}", uncertainty, partial(plots.draw_uncertainty, column)),
        Chart(f"saliency {name}", saliency, partial(plots.draw_saliency, maps)),
    ]


def _link_text(column: ColumnFindings) -> str:
    with_dir, with_distance = column.correlation_with_dir, column.correlation_with_distance
    if with_dir is None or with_distance is None:
        return "Too few checkpoints have different DIRs to relate uncertainty to fairness."
    return (
        f"Over the checkpoints, the protected head's uncertainty has a correlation of {with_dir:+.2f} with DIR, and of "
        f"{with_distance:+.2f} with its distance from 1. The method expects the second to be negative. Both drift "
        "with training, so the correlation of one run is weak evidence either way."
    )


def _contender_table(found: NetworkFindings, column: ColumnFindings) -> TableBlock:
    metrics = list(dict.fromkeys((found.performance, AUC.name)))
    rows: list[list[str | Cell]] = [
        [
            each.name,
            cells.count(each.epoch),
            *map(cells.decimal, (each.validation.performance[found.performance], each.validation.dir)),
            *(cells.decimal(each.test.performance[metric]) for metric in metrics),
            *map(cells.decimal, (each.test.dir, each.test.fnr_difference, each.test.fpr_difference)),
        ]
        for each in column.contenders
    ]
    tested = [*(_LABELS[metric] for metric in metrics), "DIR", "FNR diff.", "FPR diff."]
    header = ["Model", "Epoch", _LABELS[found.performance], "DIR", *tested]
    note = "DIR and the differences are those of the group whose DIR is furthest from 1, against the reference."
    return TableBlock("", header, rows, note, [("", 2), ("Validation", 2), ("Test", len(tested))])


def _checkpoint_table(found: NetworkFindings, column: ColumnFindings) -> TableBlock:
    rows: list[list[str | Cell]] = [
        [
            cells.count(each.epoch),
            "yes" if each.on_front else "",
            *map(cells.decimal, (card.performance[found.performance], card.dir)),
            *map(cells.decimal, (card.fnr_difference, card.fpr_difference, each.probe_auc)),
            *map(cells.significant, (each.uncertainty, each.uncertainty_error, each.target_uncertainty)),
        ]
        for each in column.checkpoints
        for card in [each.scorecard]
    ]
    header = ["Epoch", "On the front", _LABELS[found.performance], "DIR", "FNR diff.", "FPR diff.", "Probe AUC"]
    header += ["Protected uncertainty", "Its Monte Carlo error", "Target uncertainty"]
    return TableBlock("Checkpoints, on the validation rows", header, rows)


def _saliency_table(maps: SaliencyMaps) -> TableBlock:
    parts = (shares(maps.baseline), shares(maps.chosen), shares(maps.protected), maps.shift)
    by_feature = np.column_stack([each.sum(axis=0) for each in parts])
    rows: list[list[str | Cell]] = [
        [maps.features[index], *map(cells.percent, by_feature[index].tolist())]
        for index in np.argsort(-by_feature[:, 0], kind="stable")
    ]
    return TableBlock("Share of the saliency", ["Feature", "Baseline", maps.model, "Protected head", "Shift"], rows)
