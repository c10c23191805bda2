"""The complete-against-saving curve, as inline SVG."""

import math
from dataclasses import dataclass
from html import escape

from smart_router_operator.evaluation.baselines import Point
from smart_router_operator.evaluation.evaluate import Evaluation

COLOURS = ("#1a73e8", "#8a8f98", "#e8710a", "#188038")
_WIDTH, _HEIGHT = 760, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 740, 16, 350
_COMPLETE_TICKS = (0, 0.5, 0.75, 0.9, 0.95, 0.98, 1)
_STRETCH = 0.01


@dataclass(frozen=True)
class _Axes:
    least_saving: float
    most_saving: float

    def x(self, saving: float) -> float:
        along = (saving - self.least_saving) / (self.most_saving - self.least_saving)
        return round(_LEFT + along * (_RIGHT - _LEFT), 1)

    def y(self, complete: float) -> float:
        """Logarithmic in the misses, since all that matters lies in the last few percent."""
        down = math.log1p((1 - complete) / _STRETCH) / math.log1p(1 / _STRETCH)
        return round(_TOP + down * (_BOTTOM - _TOP), 1)


def chart(result: Evaluation) -> str:
    savings = [point.saving for curve in result.curves.values() for point in curve]
    axes = _Axes(
        max(math.floor(min(*savings, 0) * 4) / 4, -1), math.ceil(max(*savings, 0.1) * 4) / 4
    )
    # The router's curve is drawn last, on top.
    curves = reversed(list(zip(result.curves.items(), COLOURS, strict=True)))
    target, at = axes.y(result.target_complete), (axes.x(result.saving), axes.y(result.complete))
    return f"""<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img"
  aria-label="The share of complete sessions against the simulated saving">
{_grid(axes)}
<line class="target" x1="{_LEFT}" x2="{_RIGHT}" y1="{target}" y2="{target}"/>
<text x="{_RIGHT - 4}" y="{target - 5}" text-anchor="end">target</text>
<clipPath id="plot"><rect x="{_LEFT}" y="0" width="{_WIDTH}" height="{_BOTTOM + 5}"/></clipPath>
<g clip-path="url(#plot)">
{"".join(_curve(axes, name, points, colour) for (name, points), colour in curves)}
<circle cx="{at[0]}" cy="{at[1]}" r="8" fill="none" stroke="{COLOURS[0]}" stroke-width="2"/>
</g>
</svg>"""


def _grid(axes: _Axes) -> str:
    parts = []
    for complete in _COMPLETE_TICKS:
        y = axes.y(complete)
        parts.append(f'<line class="grid" x1="{_LEFT}" x2="{_RIGHT}" y1="{y}" y2="{y}"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{complete:.0%}</text>')
    for quarter in range(round(axes.least_saving * 4), round(axes.most_saving * 4) + 1):
        x, style = axes.x(quarter / 4), "grid" if quarter else "zero"
        parts.append(f'<line class="{style}" x1="{x}" x2="{x}" y1="{_TOP}" y2="{_BOTTOM}"/>')
        parts.append(f'<text x="{x}" y="{_BOTTOM + 18}" class="mid">{quarter / 4:.0%}</text>')
    across, down = (_LEFT + _RIGHT) / 2, (_TOP + _BOTTOM) / 2
    parts.append(f'<text x="{across}" y="{_HEIGHT - 8}" class="mid">simulated saving</text>')
    parts.append(f'<text transform="translate(12 {down}) rotate(-90)" class="mid">complete</text>')
    return "\n".join(parts)


def _curve(axes: _Axes, name: str, points: list[Point], colour: str) -> str:
    line = " ".join(f"{axes.x(point.saving)},{axes.y(point.complete)}" for point in points)
    dots = "".join(
        f'<circle cx="{axes.x(point.saving)}" cy="{axes.y(point.complete)}" r="3.5" '
        f'fill="{colour}"><title>{escape(name)}: {point.complete:.1%} complete, '
        f"{point.saving:.1%} saved, {point.tools_sent:g} tools</title></circle>"
        for point in points
    )
    return f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>{dots}\n'
