"""A Job's figures as labelled lines. A percentage comes with its counts, and no data is not 0."""

from collections.abc import Mapping, Sequence

from smart_router_operator.api.orders import Drift
from smart_router_operator.api.verdicts import (
    EpochTraffic,
    Share,
    WatchdogResult,
    usd,
)
from smart_router_operator.rehearsal.lines import Line, rehearsal_lines

NO_DATA = "no data"
_ALWAYS_SHOWN = ("Sessions", "Saved", "Cost change", "Outcomes", "Miss rate")
_ARM_TITLES = {"none": "not enrolled"}


def verdict_lines(result: WatchdogResult | None) -> list[Line]:
    if result is None:
        return [(label, NO_DATA) for label in _ALWAYS_SHOWN]
    lines = [
        ("Sessions", _sessions(result)),
        ("Saved", _saved(result)),
        ("Cost change", _cost(result)),
        *_under("Saved by", [f"{saved} (simulated)"] if (saved := result.saving_by_cause) else []),
        *_under("Lost cache", result.lost_cache),
        ("Outcomes", _outcomes(result)),
        ("Miss rate", _misses(result)),
    ]
    if result.asked:
        lines.append(("Had to ask", f"{result.asked} of control sessions would have, for a tool"))
    if result.traffic.most_missed:
        lines.append(
            ("Most asked" if result.asked else "Most missed", _counted(result.traffic.most_missed))
        )
    if result.recovered:
        lines.append(("Recovered", f"{result.recovered} of routed sessions, through find_tools"))
    routed, control = result.routed_failures, result.control_failures
    if routed and control and routed.of + control.of:
        lines.append(("Failed", f"routed {routed}, control {control}"))
    return lines + rehearsal_lines(result.rehearsal)


def traffic_lines(result: WatchdogResult | None) -> list[Line]:
    traffic = result.traffic if result else EpochTraffic()
    activity = [
        f"{_ARM_TITLES.get(arm, arm)}: {each.turns:.1f} turns, "
        f"{each.tool_calls:.1f} tool calls, {each.distinct_tools:.1f} distinct tools"
        for arm, each in traffic.arms.items()
    ] or [NO_DATA]
    lines = [
        *_under("Per session", activity),
        ("Decisions", _counted(traffic.reasons) or NO_DATA),
    ]
    if (reused := traffic.cached_calls).count:
        text = f"{reused} of routed sessions' tool calls reused an earlier result, and did not run"
        lines.append(("Result cache", f"{text}; that saves time, and no tokens"))
    if result and traffic.topped_up:
        verb = "would have handed" if result.shadow else "handed"
        lines.append(("Top-up", f"{verb} tools to {traffic.topped_up} of sessions"))
    if result and traffic.optimized_tokens:
        verb = "would have saved" if result.shadow else "saved"
        lines.append(("Compression", f"{verb} {traffic.optimized_tokens:,} tool-result tokens"))
    return lines


def drift_lines(drift: Drift | None) -> list[Line]:
    if drift is None:
        return [("Drift", NO_DATA)]
    confidence = NO_DATA
    if drift.confidence is not None and drift.trained_confidence is not None:
        confidence = f"{drift.confidence:.2f}, and {drift.trained_confidence:.2f} in training"
    return [
        ("Drift", f"calls to unseen tools {drift.unseen_calls}; confidence {confidence}"),
        ("", f"changed tools {drift.changed_tools}; complete this week {drift.complete}"),
    ]


def _under(label: str, entries: Sequence[object]) -> list[Line]:
    return [("" if row else label, str(each)) for row, each in enumerate(entries)]


def _sessions(result: WatchdogResult) -> str:
    arms = {_ARM_TITLES.get(arm, arm): each.sessions for arm, each in result.traffic.arms.items()}
    text = _counted(arms) or "none yet"
    if arms and result.shadow:
        text += " (in shadow, every arm gets the full list)"
    if result.unsettled_sessions:
        text += f"; {result.unsettled_sessions:,} more have not settled"
    return text


def _saved(result: WatchdogResult) -> str:
    if result.saved_usd is None:
        return NO_DATA
    text = f"{usd(result.saved_usd)} so far"
    if result.saved_usd_estimated:
        text = f"nothing in shadow; active would have saved an estimated {text}"
    if result.saved_usd_interval:
        text += " ({} to {})".format(*map(usd, result.saved_usd_interval))
    if result.saved_usd_per_month is not None:
        text += f", or {usd(result.saved_usd_per_month)} a month"
    if result.overhead_usd:
        text += f", after {usd(result.overhead_usd)} for the router's own model calls"
    if result.rehearsal and result.rehearsal.usd:
        text += f", after {usd(result.rehearsal.usd)} for rehearsals"
    return text


def _outcomes(result: WatchdogResult) -> str:
    routed, control = result.routed_outcomes, result.control_outcomes
    if not (routed and control and routed.count + control.count):
        return "none reported"
    if result.shadow:
        return f"{control} of sessions have one"
    scored = f"{routed} of routed sessions have one, and {control} of controls"
    if result.outcome_change is None or not result.outcome_interval:
        return f"too few to compare; {scored}"
    low, high = result.outcome_interval
    return f"{result.outcome_change:+.3f} ({low:+.3f} to {high:+.3f}) against controls; {scored}"


def _cost(result: WatchdogResult) -> str:
    if result.estimated_saving is not None:
        saving = f"{result.estimated_saving:.1%}"
        if result.estimated_saving_interval:
            saving += " ({:.1%} to {:.1%})".format(*result.estimated_saving_interval)
        return f"{NO_DATA} in shadow; estimated saving {saving} of the whole bill"
    sessions = result.routed_sessions + result.control_sessions
    text = NO_DATA
    if result.cost_change is not None and result.cost_interval:
        low, high = result.cost_interval
        priced = result.priced_sessions or sessions - result.unpriced_sessions
        text = f"{result.cost_change:+.1%} ({low:+.1%} to {high:+.1%}) over {priced:,} sessions"
        if result.warmed_sessions:
            text += f"; {result.warmed_sessions:,} cold controls priced as warm"
    if result.unpriced_sessions:
        text += f"; {Share(count=result.unpriced_sessions, of=sessions)} have no token counts"
    return text


def _misses(result: WatchdogResult) -> str:
    if not result.misses or not result.miss_interval:
        return NO_DATA
    low, high = result.miss_interval
    return f"{result.misses} of control sessions; between {low:.1%} and {high:.1%}"


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
