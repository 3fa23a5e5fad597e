"""What every result can do: print, save, plot, and show itself in a notebook."""

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from evenhand.api.keywords import Out
from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.files import write_files
from evenhand.core.options.base import Options
from evenhand.core.plan import plan_text
from evenhand.report.blocks import Block, Document, Sheet
from evenhand.report.records import json_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(ABC):
    """Renderers are imported when they are used: most runs need neither charts nor a workbook."""

    def __init__(self, options: Options, inputs: Sequence[Any]) -> None:
        self.options = options
        self._inputs = [Path(each).expanduser().absolute() for each in inputs if isinstance(each, str | PathLike)]

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The exact figures, as in `result.json`."""

    @abstractmethod
    def screen(self) -> list[Block]:
        """What the command line prints."""

    @abstractmethod
    def _document(self) -> Document: ...

    @abstractmethod
    def _sheets(self) -> list[Sheet]: ...

    def to_html(self) -> str:
        """The report, which is made for sharing."""
        from evenhand.report.html import html_of

        return html_of(self._document())

    def save(self, folder: str | PathLike[str]) -> Path:
        """Writes the report, the workbook, the JSON and the plan. Returns the report's path."""
        folder = Path(folder).expanduser()
        write_files(folder, self._files(), self._inputs)
        return folder / "report.html"

    def saved_to(self, folder: Out) -> Self:
        """This result, saved first where a folder is given."""
        if folder is not None:
            self.save(folder)
        return self

    @property
    def plots(self) -> list[str]:
        """The names that `plot` takes."""
        return list(self._document().charts())

    def plot(self, name: str | None = None) -> "Figure":
        """One of the report's charts, by default the first, as a matplotlib figure."""
        from evenhand.report.charts import figure_of

        charts = self._document().charts()
        if (chart := charts.get(name or next(iter(charts), ""))) is None:
            raise EvenhandError(f"There is no plot {quoted(name)}. This result has {listing(charts, most=30)}.")
        return figure_of(chart)

    def _files(self) -> dict[str, bytes]:
        from evenhand.report.workbook import workbook_of

        return {
            "report.html": self.to_html().encode(),
            "tables.xlsx": workbook_of(self._sheets()),
            "result.json": json_text(self.to_dict()).encode(),
            "plan.toml": plan_text(self.options).encode(errors="replace"),
        }

    def __repr__(self) -> str:
        from evenhand.report.terminal import plain_text

        return plain_text(self.screen())

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles out of the notebook.
        return (
            f'<iframe sandbox srcdoc="{html.escape(self.to_html())}" style="width:100%;height:48rem;border:0"></iframe>'
        )
