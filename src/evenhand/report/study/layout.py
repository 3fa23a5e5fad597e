"""The shape of the thesis's sheets: a few columns that name each row, then a block of columns for each group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evenhand.report.blocks import Cell, TableBlock


class Columns(NamedTuple):
    span: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]


@dataclass(frozen=True)
class WideTable:
    title: str
    names: Columns
    blocks: Sequence[Columns]
    note: str = ""

    def whole(self) -> TableBlock:
        return self._table(self.title, self.blocks, self.note)

    def in_parts(self, most_blocks: int) -> list[TableBlock]:
        """For a page: parts of about equal width, each with the columns that name the rows."""
        parts = -(-len(self.blocks) // most_blocks)
        size = -(-len(self.blocks) // parts)
        return [
            self._table(
                self.title + ", continued" * bool(start),
                self.blocks[start : start + size],
                self.note if start + size >= len(self.blocks) else "",
            )
            for start in range(0, len(self.blocks), size)
        ]

    def _table(self, title: str, blocks: Sequence[Columns], note: str) -> TableBlock:
        parts = [self.names, *blocks]
        return TableBlock(
            title,
            [name for part in parts for name in part.header],
            [[cell for piece in row for cell in piece] for row in zip(*(part.rows for part in parts), strict=True)],
            note,
            [(part.span, len(part.header)) for part in parts],
        )


def row_names(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Columns:
    """As in the thesis, a name stands once for the run of rows that it covers."""
    named = [
        [
            ""
            if list(row[: index + 1]) == list(above[: index + 1])
            else Cell(name, mark="unbroken" if index else "strong")
            for index, name in enumerate(row)
        ]
        for row, above in zip(rows, [(), *rows], strict=False)
    ]
    return Columns("", header, named)
