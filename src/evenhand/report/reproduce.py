"""A reproduction as blocks and as JSON."""

from evenhand.core.options.commands import ReproduceOptions
from evenhand.jobs.reproduce.result import Claim, Figure, Reproduction
from evenhand.report import cells
from evenhand.report.blocks import Block, Bullets, Cell, Heading, Item, Paragraph, TableBlock
from evenhand.report.records import RESULT_FORMAT, Record, plain


def reproduction_record(name: str, result: Reproduction, options: ReproduceOptions) -> Record:
    head = {"format": RESULT_FORMAT, "command": "reproduce", "name": name}
    return {**head, **plain(result), "options": plain(options.to_dict())}


def reproduction_blocks(result: Reproduction) -> list[Block]:
    claims: list[Block] = [Heading("The paper's findings"), Bullets([_claim_item(claim) for claim in result.claims])]
    return [
        Paragraph(result.protocol),
        *(Paragraph(note, "note") for note in result.notes),
        _figure_table(result.figures),
        *(claims if result.claims else []),
        Paragraph(result.credit, "note"),
    ]


def _claim_item(claim: Claim) -> Item:
    return Item(claim.statement, f"{claim.outcome.upper()}.", claim.evidence)


def _figure_table(figures: tuple[Figure, ...]) -> TableBlock:
    repeated = any(figure.lowest is not None for figure in figures)
    header = ["Figure", "Published", "Ours", *(["Lowest", "Highest"] if repeated else [])]
    rows = [
        [
            figure.name,
            _published(figure),
            _number(figure.ours, figure.digits),
            *("" if end is None else _number(end, figure.digits) for end in (figure.lowest, figure.highest)),
        ][: len(header)]
        for figure in figures
    ]
    return TableBlock(
        "", header, rows, "Where a range is given, ours is the mean over the repeats." if repeated else ""
    )


def _published(figure: Figure) -> Cell:
    """As printed in the paper: no digit is added."""
    if figure.published is None or isinstance(figure.published, str):
        return Cell(figure.published or "")
    return Cell(f"{figure.published:,g}", figure.published)


def _number(value: float | None, digits: int) -> Cell:
    return cells.decimal(value, digits) if digits or value is None else cells.count(round(value))
