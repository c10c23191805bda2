"""An evaluation as one HTML page that needs no script and no network."""

from collections.abc import Iterable, Sequence
from html import escape

from smart_router_operator.evaluation.chart import COLOURS, chart
from smart_router_operator.evaluation.evaluate import Evaluation
from smart_router_operator.evaluation.findings import (
    COMPARISON_HEADER,
    comparison,
    findings,
    on_unseen,
)

_LEADING_TOOLS = 3
_STYLE = """
:root { color-scheme: light dark; --faint: #8883; --soft: light-dark(#5f6368, #a8adb3) }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2.2rem 0 .4rem; font-size: 1.15rem }
p, summary small { color: var(--soft) }
.figures { display: flex; flex-wrap: wrap; gap: 1rem 3rem }
.figures b { display: block; font-size: 2.2rem; line-height: 1.2 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .5rem; border-bottom: 1px solid var(--faint); text-align: right }
th:first-child, td:first-child { text-align: left; overflow-wrap: anywhere }
details { padding: .3rem 0; border-bottom: 1px solid var(--faint); overflow-wrap: anywhere }
.legend span { margin-right: 1.2rem; white-space: nowrap }
svg text { font-size: 12px; fill: var(--soft) } .mid { text-anchor: middle }
.grid { stroke: var(--faint) } .zero { stroke: var(--soft) }
.target { stroke: #d93025; stroke-dasharray: 5 4 }
"""


def page(result: Evaluation) -> str:
    legend = "".join(
        f'<span><b style="color: {colour}">●</b> {escape(name)}</span>'
        for name, colour in zip(result.curves, COLOURS, strict=True)
    )
    missed = [(tool.name, tool.missed, tool.needed) for tool in result.most_missed]
    parts = [(n, f"{p.uncached_usd:,.2f}", f"{p.cached_usd:,.2f}") for n, p in result.bill.items()]
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Smart Router evaluation</title>
<style>{_STYLE}</style>
<h1>Smart Router evaluation</h1>
<p>{escape(result.method)} {on_unseen(result)}</p>
<div class="figures">
<div><b>{result.complete:.1%}</b>of {result.sessions:,} sessions complete</div>
<div><b>{result.saving:.1%}</b>of the whole bill saved (simulated)</div>
<div><b>{result.tools_sent:.0f}</b>of {result.tools:,} tools sent, on average</div>
</div>
{"".join(f"<p>{escape(finding)}</p>" for finding in findings(result))}
<h2>Where the bill goes</h2>
<p>With the full list, in dollars for each 1,000 sessions.</p>
{_table(("part", "uncached", "cached"), parts)}
<h2>Complete against saving</h2>
<p>Up and to the right is better. The router's curve varies its miss cost, and the ring marks its
setting. The baselines vary their number of tools. A menu that no other session shares is not
cached, so it can cost more than the full list.</p>
{chart(result)}
<div class="legend">{legend}</div>
<h2>Baselines</h2>
<p>The fixed list is the smallest that meets the target. The rankings send as many tools as the
router does.</p>
{_table(COMPARISON_HEADER, comparison(result))}
{_fixed_lists(result)}
<h2>Shared menus</h2>
{_menus(result)}
<h2>Most missed tools</h2>
{_table(("tool", "missed", "needed"), missed) if missed else "<p>No session missed a tool.</p>"}
</html>
"""


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>\n"

    return f"<table>{row('th', header)}{''.join(row('td', cells) for cells in rows)}</table>"


def _fixed_lists(result: Evaluation) -> str:
    return "\n".join(
        f"<details><summary>The fixed list{escape(agent and f' of {result.agents[agent]}')} "
        f"<small>{len(names)} tools</small></summary>{escape(', '.join(names))}</details>"
        for agent, names in result.fixed_list.tools.items()
    )


def _menus(result: Evaluation) -> str:
    shared = sum(menu.sessions for menu in result.menus)
    bespoke = result.reasons.get("routed", 0) - shared
    parts = [
        f"<p>{shared:,} sessions took a shared menu, {bespoke:,} one of their own, and "
        f"{result.sessions - shared - bespoke:,} the full list.</p>"
    ]
    for menu in result.menus:
        title = f"{menu.agent}: " * bool(menu.agent) + ", ".join(menu.tools[:_LEADING_TOOLS])
        parts.append(
            f"<details><summary>{escape(title)} <small>{len(menu.tools)} tools, "
            f"{menu.sessions:,} sessions</small></summary>{escape(', '.join(menu.tools))}</details>"
        )
    return "\n".join(parts)
