"""From the figures to a decision and a next step. The first rule that applies gives them."""

import shlex
from typing import Literal

from smart_router.protocol import REPAIRABLE, TopUp, Wire
from smart_router.routing.router import MIN_TOOLS
from smart_router_operator.api.rehearsals import RehearsalSummary
from smart_router_operator.api.verdicts import WatchdogResult, usd
from smart_router_operator.printing import counted
from smart_router_operator.qualify.worth import SIDECAR_USD_PER_MONTH
from smart_router_operator.rehearsal.summary import all_cleared
from smart_router_operator.replay.estimate import Estimate
from smart_router_operator.report.figures import Figures
from smart_router_operator.report.source import Source
from smart_router_operator.watchdog.checks import MIN_FOR_A_SHARE

WORTHWHILE = 0.05  # of the bill. A smaller saving is not worth another part in the system.
_FLAGS_OF_TRY = {"topUp": "--top-up", "neverPrune": "--never-prune"}
_SELDOM = 0.5  # of the steps whose tool was absent
_ENOUGH = 200  # sessions, for a fifth of them to judge a router by


class Decision(Wire):
    advice: Literal["use", "wait", "do-not-use"]
    headline: str
    why: str
    next_step: str
    command: str | None = None


def decide(figures: Figures, source: Source) -> Decision:
    found, watchdog = figures.estimate, figures.watchdog
    if (app := source.rollout) and app.withdrawn and not app.generation:
        return Decision(
            advice="do-not-use",
            headline="No router is in service",
            why=f"{app.withdrawn[-1]} was withdrawn, so every session has the full list.",
            next_step="See why, and when a successor will be trained.",
            command=f"smart-router status {app.app} -n {app.namespace}",
        )
    if figures.rehearsal and (harm := figures.rehearsal.harm):  # which a watchdog's pass may miss
        return Decision(
            advice="do-not-use",
            headline="Do not route with these settings: this model does worse",
            why=harm,
            next_step=_after_harm(figures.rehearsal, source),
        )
    if watchdog and not watchdog.shadow and watchdog.verdict != "inconclusive":
        return _measured(watchdog, found, source)
    if found and (pointless := _nothing_to_save(figures, found)):
        return pointless
    if not found or figures.router == "none":
        return _no_figure(figures, source)
    if figures.router == "untrained" or found.sessions < MIN_FOR_A_SHARE:
        return _first_answer(figures, found, source)
    return _does_not_pay(figures, found, source) or _pays(figures, found, source)


def _setting(source: Source, field: str, value: str) -> str:
    """As its user would write it."""
    return f"{_FLAGS_OF_TRY[field]} {value}" if source.is_trial else f"{field}: {value}"


def _after_harm(rehearsal: RehearsalSummary, source: Source) -> str:
    last = next((each for each in reversed(source.sessions) if each.rehearsals), None)
    ways = []
    if last and last.top_up is TopUp.LEAN:
        ways.append(_setting(source, "topUp", "append"))
    elif not any(each.asked and each.asked.value < _SELDOM for each in rehearsal.models):
        ways.append(_setting(source, "topUp", "none"))  # which rests on asking
    if names := ",".join(rehearsal.never_prune):
        listed = shlex.quote(names) if source.is_trial else f"[{names}]"
        ways.append(_setting(source, "neverPrune", listed))
    return f"Rehearse again with {', or with '.join(ways) or 'a router trained on more history'}."


def _measured(watchdog: WatchdogResult, found: Estimate | None, source: Source) -> Decision:
    app = source.rollout and f"{source.rollout.app} -n {source.rollout.namespace}"
    if watchdog.verdict == "fail":
        return Decision(
            advice="do-not-use",
            headline="Keep this router out of service",
            why=watchdog.message,
            next_step="Check that it was withdrawn, and read the sessions that lacked a tool.",
            command=f"smart-router sessions {source.flags} --missed",
        )
    if watchdog.verdict == "error":
        return Decision(
            advice="wait",
            headline="The two arms cannot be compared",
            why=watchdog.message,
            next_step="Find out why one arm's sessions are not all recorded.",
            command=app and f"smart-router doctor {app}",
        )
    saving, step = -(watchdog.cost_change or 0), "Route more of the traffic, and keep a control."
    if found and found.tool_search and found.tool_search.saving > saving:
        step = "Try your provider's tool search too, since in simulation it saves more."
    ends = watchdog.cost_interval
    likely = f" The likely saving is {-ends[1]:z.0%} to {-ends[0]:z.0%}." if ends else ""
    return Decision(
        advice="use",
        headline=f"Keep routing on: it {'saves' if saving > 0 else 'adds'} {abs(saving):.0%}",
        why=f"That is measured on {watchdog.routed_sessions:,} routed sessions against "
        f"{watchdog.control_sessions:,} controls, and the watchdog finds no harm.{likely}",
        next_step=step,
        command=app and f"smart-router status {app}",
    )


def _nothing_to_save(figures: Figures, found: Estimate) -> Decision | None:
    """No training would change these, so one session is enough to say so."""
    mendable = sum(each.share_of_bill or 0 for each in found.lost_cache if each.cause in REPAIRABLE)
    if max(found.ours.saving, mendable) >= WORTHWHILE:
        return None
    if 0 < len(figures.tools) < MIN_TOOLS:
        why = f"The agent has {counted(len(figures.tools), 'tool')}, which is too few to prune."
    elif (share := declared_share(found)) < WORTHWHILE:
        why = f"Tool declarations are only {share:.1%} of its bill."
    else:
        return None
    return _against("Do not use Smart Router for this agent", why)


def _no_figure(figures: Figures, source: Source) -> Decision:
    why, command = "No session ran to its end with all its token counts.", None
    step = "Record some whole sessions, with their messages, as smart-router try does."
    if not figures.tools:
        why, step = "It does not hold the tools' declarations.", "Give them with --catalog."
    elif figures.failed_sessions == figures.sessions:
        step, command = "See where they stopped.", f"smart-router sessions {source.flags} --failed"
    elif figures.router == "none":
        why = figures.method
    headline = "This history cannot show a saving"
    return Decision(advice="wait", headline=headline, why=why, next_step=step, command=command)


def _first_answer(figures: Figures, found: Estimate, source: Source) -> Decision:
    ours, search = found.ours, found.tool_search
    if search and found.tool_search_is_better and search.saving > 0:
        headline = "So far, your provider's tool search would save more"
    elif ours.saving >= WORTHWHILE:
        headline = f"So far, Smart Router would save about {ours.saving:.0%}"
    else:
        headline = "So far, Smart Router would save little"
    untrained = ", and on a router that has not been trained" * (figures.router == "untrained")
    step = f"Record sessions of varied kinds until there are about {_ENOUGH}"
    if figures.router != "recorded":
        step += ", in shadow and with their messages, so that the report can train a router"
    why = (
        f"This first answer rests on {counted(found.sessions, 'session')}{untrained}. "
        f"Tool declarations are {declared_share(found):.0%} of the bill."
    )
    if figures.is_lean and ours.saving >= WORTHWHILE:
        lean = _setting(source, "topUp", "lean")
        why += f" The figure is for {lean}, which needs a model that asks for the tools it lacks."
        if source.is_trial and not figures.rehearsal:
            step += f". To test your model, run try with {lean} --rehearse-usd 1"
    return Decision(advice="wait", headline=headline, why=why, next_step=f"{step}.")


def _does_not_pay(figures: Figures, found: Estimate, source: Source) -> Decision | None:
    ours, search = found.ours, found.tool_search
    if search and found.tool_search_is_better and search.saving >= WORTHWHILE:
        is_untried = figures.router == "recorded" and not figures.is_lean
        lean = f" Or try {_setting(source, 'topUp', 'lean')}." * is_untried
        return Decision(
            advice="do-not-use",
            headline="Use your provider's tool search instead",
            why=f"It would save {search.saving:.0%} of the bill, and Smart Router "
            f"{ours.saving:z.0%}. It is free, and there is nothing to run.",
            next_step=f"Turn tool search on, and check that the answers stay as good.{lean}",
        )
    if ours.saving < WORTHWHILE:
        why = f"It would {'add' if ours.saving < 0 else 'save only'} {abs(ours.saving):.1%}."
        return _against("Do not use Smart Router for this agent", why)
    monthly = ours.saved_usd_per_month or 0
    if figures.traffic.basis != "assumed" and monthly <= SIDECAR_USD_PER_MONTH:
        why = (
            f"It would save {usd(monthly)} a month, and one sidecar costs about "
            f"{usd(SIDECAR_USD_PER_MONTH)}."
        )
        return _against("Do not use Smart Router at this traffic", why)
    return None


def _pays(figures: Figures, found: Estimate, source: Source) -> Decision:
    watchdog, saving = figures.watchdog, f"it would save about {found.ours.saving:.0%}"
    if figures.router == "new":
        return _worth_a_trial(figures, saving, source)
    if watchdog and watchdog.verdict == "fail":
        return Decision(
            advice="do-not-use",
            headline="Do not turn routing on with this router",
            why=watchdog.message,
            next_step="Read the sessions that would have lacked a tool, and train on more history.",
            command=f"smart-router sessions {source.flags} --missed",
        )
    if source.is_trial:  # which has no controls, so only a deployment can show more
        return _worth_a_trial(figures, saving, source)
    if watchdog and watchdog.verdict == "pass":
        is_cleared = all_cleared(figures.rehearsal)
        first = "Set" if is_cleared else "Rehearse enough to see how your model copes. Then set"
        return Decision(
            advice="use",
            headline=f"Turn routing on: {saving}",
            why="Shadow shows that the menus are within the limit on misses.",
            next_step=f"{first} mode: active for a tenth of the traffic.",
        )
    needed = watchdog and watchdog.sessions_needed
    waiting = f"needs about {needed:,} more to judge it" if needed else "has no verdict yet"
    step = "Record more sessions under the same settings, until the watchdog has a verdict."
    if watchdog and not watchdog.shadow and not watchdog.control_sessions:
        step = "Keep some sessions as a control, with holdoutFraction, so that it can be measured."
    return Decision(
        advice="wait",
        headline=f"Keep collecting evidence: {saving}",
        why=f"That is simulated from {found.sessions:,} sessions. The watchdog {waiting}.",
        next_step=step,
    )


def _worth_a_trial(figures: Figures, saving: str, source: Source) -> Decision:
    step, command = "Wait for the operator to train a router, and for its verdict in shadow.", None
    if not source.rollout:
        lean = " In the Holdout, set topUp: lean." * figures.is_lean
        step = f"Write the manifests and deploy it in shadow, which changes no request.{lean}"
        catalog = shlex.quote(str(source.catalog_file or "FILE"))
        command = f"smart-router init my-agent --catalog {catalog} > smart-router.yaml"
    return Decision(
        advice="use",
        headline=f"Smart Router is worth a trial: {saving}",
        why=figures.method,
        next_step=step,
        command=command,
    )


def _against(headline: str, why: str) -> Decision:
    return Decision(
        advice="do-not-use", headline=headline, why=why, next_step="Keep the full list."
    )


def declared_share(found: Estimate) -> float:
    part = found.bill["declarations"]
    return (part.cached_usd + part.uncached_usd) / (found.usd_per_thousand_sessions or 1)
