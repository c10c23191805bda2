"""Renders the report as one HTML file, with no script and nothing to fetch.

Each bar is a chart of its own in a row of a table. So labels and figures are ordinary text, which
wraps on a phone and which a screen reader can read, and no user's text passes through the charts.
"""

import shlex
from collections.abc import Mapping
from xml.etree.ElementTree import Element

import pygal
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from smart_router_operator.api.verdicts import SYMPTOMS, usd
from smart_router_operator.evaluation import findings
from smart_router_operator.evaluation.evaluate import Evaluation
from smart_router_operator.printing import counted, printable
from smart_router_operator.rehearsal.lines import rehearsal_lines
from smart_router_operator.report.decision import WORTHWHILE, Decision
from smart_router_operator.report.figures import Figures, Traffic
from smart_router_operator.report.warnings import warnings_of
from smart_router_operator.status.lines import verdict_lines

_TRAFFIC = {
    "given": "{} a day",
    "history": "this history's {} a day",
    "assumed": "an assumed {} a day",
}
_BAR = pygal.Config(
    width=600,
    height=30,
    margin=0,
    spacing=0,
    y_labels=[0],  # for a line at zero
    style=pygal.style.Style(label_font_size=0, major_label_font_size=0),
    show_legend=False,
    css=(),
    js=(),
    disable_xml_declaration=True,
)


def render(figures: Figures, decision: Decision, flags: str, notice: str) -> str:
    watchdog = figures.watchdog and figures.watchdog.model_copy(
        update={"rehearsal": None, "lost_cache": [], "saving_by_cause": None}  # shown elsewhere
    )
    return _render(
        "page.html",
        **dict(figures),
        decision=decision,
        flags=flags,
        notice=notice,
        monthly=figures.monthly,
        measured_saving=figures.measured_saving,
        warnings=list(warnings_of(figures)),
        at_traffic=traffic_in_words(figures.traffic),
        symptoms=SYMPTOMS,
        worthwhile=WORTHWHILE,
        watchdog_lines=verdict_lines(watchdog),
        rehearsal_lines=rehearsal_lines(figures.rehearsal),
    )


def render_evaluation(result: Evaluation) -> str:
    return _render(
        "evaluation.html",
        **dict(result),
        ways=findings.ways(result),
        findings=findings.findings(result),
        on_unseen=findings.on_unseen(result),
    )


def _render(template: str, **values: object) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "usd": usd,
        "rounded": _whole_dollars,
        "counted": counted,
        "quoted": shlex.quote,
        "number": "{:,.0f}".format,
        "percent": lambda share, digits=0: f"{share:z.{digits}%}",
    }
    return printable(templates.get_template(template).render(values, bar=bar))


def traffic_in_words(traffic: Traffic) -> str:
    return _TRAFFIC[traffic.basis].format(counted(traffic.sessions_per_day, "session"))


def _whole_dollars(amount: float) -> str:
    return usd(amount if abs(amount) < 10 else round(amount)).removesuffix(".00")


def bar(
    parts: Mapping[str, float],
    most: float,
    least: float = 0,
    interval: tuple[float, float] | None = None,
) -> Markup:
    """A stacked bar on a scale from `least` to `most`. A part's key is a colour in page.css."""
    chart = pygal.HorizontalStackedBar(_BAR, range=(least, most or 1))
    ends = interval and {"ci": {"low": max(interval[0], least), "high": min(interval[1], most)}}
    for colour, value in parts.items():
        chart.add("", [{"value": value, "style": f"fill: var(--{colour})", **(ends or {})}])
    chart.add_xml_filter(_stretchable)
    return Markup(chart.render())


def _stretchable(svg: Element) -> Element:
    """Also drops what serves pygal's own styles and tooltips, which is most of the bytes."""
    for parent in list(svg.iter()):
        parent[:] = [child for child in parent if child.tag in ("g", "rect", "path")]
    svg.attrib.pop("id")
    svg.attrib.update({"preserveAspectRatio": "none", "aria-hidden": "true"})
    return svg
