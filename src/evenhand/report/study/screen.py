"""The study's first screen."""

from evenhand.jobs.study.result import ColumnStudy, StudyModel, StudyResult, Verdict
from evenhand.report import cells
from evenhand.report.blocks import Block, Cell, Mark, Paragraph, TableBlock
from evenhand.report.left_out import left_out_sentences
from evenhand.report.study import wording
from evenhand.report.study.summary import hidden_sentence

_MARKS: dict[Verdict, Mark] = {
    "helped": "ok",
    "hurt": "gap",
    "mixed": "unclear",
    "levelled_down": "unclear",
    "only_cost": "unclear",
}


def study_screen(result: StudyResult) -> list[Block]:
    closing = [
        *left_out_sentences(result.rows),
        hidden_sentence(result),
        *result.notes,
    ]
    return [
        Paragraph(wording.design_sentence(result, result.columns[0].exact, rounded=False)),
        *(Paragraph(text, "warning") for text in result.warnings),
        *(table(column) for column in result.columns for table in (_learner_table, _remedy_table)),
        *(Paragraph(text) for text in closing if text),
        Paragraph(wording.headline(result), "lead"),
    ]


def _learner_table(column: ColumnStudy) -> TableBlock:
    rows: list[list[str | Cell]] = []
    for learner in column.by_auc.learners:
        cv, test = (column.exact.experiments[StudyModel(learner), split] for split in ("cv", "test"))
        figures = cv.figure("auc", ()), test.figure("auc", ()), test.figure("f1_weighted", ())
        rows.append([learner, *map(cells.decimal, figures), cells.significant(test.figure("auc", None), 2)])
    return TableBlock(
        f"By {cells.column_label(column.attributes)}, with no remedy",
        ["Learner", "CV AUC", "Test AUC", "Test F1", "Variance of AUC"],
        rows,
        wording.spread_sentence(column, column.exact),
    )


def _remedy_table(column: ColumnStudy) -> TableBlock:
    rows: list[list[str | Cell]] = [
        [
            wording.remedy_name(each.remedy, column),
            Cell(wording.VERDICTS[each.verdict], mark=_MARKS.get(each.verdict)),
            Cell(wording.signed(each.variance, 0), each.variance),
            Cell(wording.signed(each.performance), each.performance),
        ]
        for each in column.findings
        if each.effects
    ]
    return TableBlock("", ["Remedy", "On the test rows", "Median change: variance", "performance"], rows)
