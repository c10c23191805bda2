"""Writes a report, and words the few lines that a terminal shows of it."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from smart_router.providers.pricing import Pricing
from smart_router_operator.api.verdicts import usd
from smart_router_operator.printing import counted
from smart_router_operator.rehearsal.lines import rehearsal_lines
from smart_router_operator.report.decision import Decision, decide
from smart_router_operator.report.figures import Figures, gather
from smart_router_operator.report.page import render, traffic_in_words
from smart_router_operator.report.source import Source, from_files
from smart_router_operator.report.warnings import warnings_of


class Report(Figures):
    decision: Decision


def write_report(folder: Path, *, pricing: Pricing | None = None, notice: str = "") -> list[str]:
    """For a folder that `try` or `pull` wrote. Returns the lines to print."""
    page = folder / "report.html"
    report = write_page(from_files([str(folder)]), page, pricing or {}, notice=notice)
    page.with_suffix(".json").write_text(report.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return list(summary(report, page))


def write_page(
    source: Source,
    page: Path,
    pricing: Pricing,
    sessions_per_day: int | None = None,
    notice: str = "",
) -> Report:
    figures = gather(source, pricing, sessions_per_day, datetime.now(UTC))
    decision = decide(figures, source)
    page.write_text(render(figures, decision, source.flags, notice), encoding="utf-8")
    return Report(**dict(figures), decision=decision)


def summary(report: Report, page: Path) -> Iterator[str]:
    decision, found = report.decision, report.estimate
    yield f"{decision.headline}. {decision.why}"
    if saved := report.measured_saving:
        yield f"The measured saving is {usd(saved[0])} {saved[1]}."
    if found:
        bill = usd(report.monthly(found.usd_per_thousand_sessions))
        yield f"Simulated at {traffic_in_words(report.traffic)}, the bill is {bill} a month."
        ours = None if report.router == "none" else found.ours
        for name, way in {"Smart Router": ours, "Tool search": found.tool_search}.items():
            if way:
                amount, (low, high) = way.saved_usd_per_month or 0, way.saving_interval
                change = f"add {usd(-amount)} to" if amount < 0 else f"save {usd(amount)} of"
                share = f"a saving of {way.saving:z.0%}, likely {low:z.0%} to {high:z.0%}"
                yield f"{name} would {change} that: {share}."
        if report.no_tool_search:
            yield report.no_tool_search
        yield from (str(each) for each in found.lost_cache[:1] if each.share_of_bill)
    yield from warnings_of(report)
    if others := report.sessions - report.judged_sessions:
        yield f"This leaves out {counted(others, 'session')} with another router or other settings."
    for label, text in rehearsal_lines(report.rehearsal):
        if text != decision.why:  # harm may be the headline already
            yield f"{label:<14}{text}"
    yield f"Next: {decision.next_step}"
    if decision.command:
        yield f"  {decision.command}"
    yield f"Report: {page}"
