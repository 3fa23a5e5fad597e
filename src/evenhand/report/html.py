"""A document as one HTML file that needs no network and runs no script."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from evenhand.core.errors import printable
from evenhand.report.blocks import Document
from evenhand.report.charts import svg_of


def html_of(document: Document) -> str:
    return _template().render(document=document)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("evenhand.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["text"] = printable
    # Matplotlib has already escaped the text in a chart.
    environment.filters["svg"] = lambda chart: Markup(svg_of(chart))
    return environment.get_template("report.html")
