"""What every chart shares: its look, and its way into a page."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.text import Text

from evenhand.core.errors import EvenhandError, printable
from evenhand.report.blocks import Chart

WIDTH = 9.0
INK, QUIET = "#1d2733", "#7a8592"
BAND = "#e2f2e7"  # What is within the tolerance, or meets the goal.
VERDICT_COLOURS = {"gap": "#b3261e", "ok": "#1b6e3c", "unclear": "#8a6100"}
VERDICT_MARKERS = {"gap": "D", "ok": "o", "unclear": "s"}
# Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes and markers do the same in print.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#7a8592")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 2)), (0, (8, 3)))
_MARKERS = "osD^vPX*"
MOST_SERIES = len(COLOURS)
_LONGEST_LABEL = 38
# The caller's own Axes, while a chart is drawn into them.
_GIVEN: ContextVar[list[Axes] | None] = ContextVar("given_axes", default=None)
_STYLE: Any = {
    "text.parse_math": False,  # Or "$10k-$20k" is typeset as mathematics.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "evenhand",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Placing a title by itself measures every tick label again.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": QUIET,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
}


def panels(columns: int, height: float, rows: int = 1, **shared: Any) -> tuple[Figure, list[Axes]]:
    if (axes := _GIVEN.get()) is None:
        figure = Figure(figsize=(WIDTH, height), layout="constrained")
        return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    if len(axes) not in (1, count := rows * columns) or not all(isinstance(axis, Axes) for axis in axes):
        raise EvenhandError(f"This chart has {count} panel{'s' * (count > 1)}. Give ax one Axes, or one for each.")
    first, owner = axes[0], cast(Figure, axes[0].figure)
    if len(axes) < count:
        left, bottom, right, top = first.get_position().extents
        place = first.get_subplotspec() or owner.add_gridspec(left=left, bottom=bottom, right=right, top=top)[0]
        grid = place.subgridspec(rows, columns)
        first.set_subplotspec(grid[0])
        axes += [owner.add_subplot(grid[index]) for index in range(1, count)]
    for index, axis in enumerate(axes[1:], start=1):
        if shared.get("sharex"):
            axis.sharex(first)
        if shared.get("sharey"):
            axis.sharey(first)
            axis.tick_params(labelleft=index % columns == 0)
    return owner, list(axes)


def series_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % MOST_SERIES], "linestyle": _DASHES[index % MOST_SERIES]}


def series_marker(index: int) -> str:
    return _MARKERS[index % MOST_SERIES]


def label(text: str, longest: int = _LONGEST_LABEL) -> str:
    text = printable(text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    # Matplotlib drops a name that starts with an underscore.
    names = [" " + label(name) for name in names]
    if axes := _GIVEN.get():
        axes[0].legend(handles, names, handlelength=3)
    else:
        figure.legend(handles, names, loc="outside lower center", ncols=min(len(names), 4), handlelength=3)


def figure_of(chart: Chart, ax: Axes | Iterable[Axes] | None = None) -> Figure:
    axes = None if ax is None else list(np.ravel(cast(Any, ax)))
    token = _GIVEN.set(axes)
    try:
        with _style():
            figure = chart.draw()
    finally:
        _GIVEN.reset(token)
    # The caller's Axes were made outside the style.
    for axis in axes or ():
        axis.spines[["top", "right"]].set_visible(False)
        for text in axis.findobj(Text):
            text.set(parse_math=False, usetex=False)
    return figure


def svg_of(chart: Chart) -> str:
    stream = io.StringIO()
    with _style():
        figure = chart.draw()
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis) if not axis.get_label_text()):
            axis.set_label_coords(0.5, 0.5)  # Or the ticks are measured to place a label that is not there.
        # `savefig` would draw everything twice.
        canvas: Any = _Canvas(figure)
        canvas.print_svg(stream, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return stream.getvalue()[stream.getvalue().index("<svg") :]


class _Canvas(FigureCanvasSVG):
    @staticmethod
    @cache
    def get_renderer() -> RendererSVG:
        """Return the one that lays out every chart: matplotlib remembers the sizes of texts by renderer."""
        return RendererSVG(1, 1, io.StringIO())


@contextmanager
def _style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with fonts that matplotlib may lack.
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        yield
