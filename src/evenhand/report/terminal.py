"""Blocks as terminal text. Nothing is ever read as markup."""

from collections.abc import Iterable, Iterator
from typing import IO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from evenhand.core.errors import printable
from evenhand.report.blocks import Block, Bullets, Cell, Heading, Paragraph, TableBlock

_STYLES = {
    "gap": "bold red",
    "ok": "green",
    "unclear": "yellow",
    "red": "red",
    "blue": "blue",
    "quiet": "dim",
    "strong": "bold",
    "lead": "bold",
    "warning": "bold yellow",
}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which means a gap."""
        raise BrokenPipeError


def plain_text(blocks: Iterable[Block]) -> str:
    return "\n".join(line.plain for line in _lines(blocks))


def show(blocks: Iterable[Block], file: IO[str] | None = None) -> None:
    """A terminal gets its lines broken between words. A pipe gets them whole, to be searched."""
    console = _Console(file=file, soft_wrap=True, highlight=False)
    lines = list(_lines(blocks, console.width if console.is_terminal else None))
    if console.is_terminal:
        lines = [part for line in lines for part in _wrapped(line, console)]
    console.print(Text("\n").join(lines))


def _wrapped(line: Text, console: Console) -> Iterator[Text]:
    for part in line.wrap(console, console.width, overflow="fold"):
        part.rstrip()
        yield part


def _lines(blocks: Iterable[Block], room: int | None = None) -> Iterator[Text]:
    """Paragraphs follow each other closely; everything else stands between empty lines."""
    previous: Block | None = None
    for block in blocks:
        close = isinstance(previous, Heading) or (isinstance(block, Paragraph) and isinstance(previous, Paragraph))
        if previous is not None and not close:
            yield Text()
        yield from _block_lines(block, room)
        previous = block


def _block_lines(block: Block, room: int | None) -> Iterator[Text]:
    match block:
        case Paragraph(text, style):
            yield Text(("WARNING: " if style == "warning" else "") + printable(text), _STYLES.get(style, ""))
        case Heading(text):
            yield Text(printable(text), "bold")
        case Bullets(items):
            for item in items:
                lead = (printable(item.lead) + " " if item.lead else "", "bold")
                yield Text.assemble("- ", lead, printable(f"{item.text} {item.detail}".strip()))
        case TableBlock():
            yield from _table_lines(block, room)


def _table_lines(table: TableBlock, room: int | None) -> Iterator[Text]:
    if table.title:
        yield Text(printable(table.title), "bold")
    rows = [[Cell(name, mark="quiet") for name in table.header], *table.cells()]
    texts = [[printable(cell.text) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    numeric = table.numeric_columns()
    for row, row_texts in zip(rows, texts, strict=True):
        line = Text()
        for cell, text, width, to_right in zip(row, row_texts, widths, numeric, strict=True):
            padding = " " * (width - cell_len(text))
            line.append(f"{padding}{text}  " if to_right else f"{text}{padding}  ", _STYLES.get(cell.mark or "", ""))
        line.rstrip()
        if room and line.cell_len > room and not numeric[-1]:
            # A remark that does not fit goes under its row, so that the figures stay in their columns.
            remark = line[len(line) - len(row_texts[-1]) :]
            line = line[: len(line) - len(remark)]
            line.rstrip()
            yield from [line, Text("    ") + remark] if remark else [line]
        else:
            yield line
    if table.note:
        yield Text(printable(table.note), "dim")
