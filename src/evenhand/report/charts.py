"""What every chart shares: its look, and its way into a page."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evenhand.report.blocks import Chart, printable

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
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).flat)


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
    figure.legend(handles, names, loc="outside lower center", ncols=min(len(names), 4), handlelength=3)


def figure_of(chart: Chart) -> Figure:
    with _style():
        return chart.draw()


def svg_of(chart: Chart) -> str:
    stream = io.StringIO()
    with _style():
        chart.draw().savefig(stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return stream.getvalue()[stream.getvalue().index("<svg") :]


@contextmanager
def _style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with fonts that matplotlib may lack.
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        yield
