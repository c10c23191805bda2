"""Gathers the report's figures. The player, the watchdog and the rehearsals compute them."""

import heapq
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

from smart_router.errors import InputError
from smart_router.protocol import Arm, Mode, Session, TopUp, Wire
from smart_router.providers.bill import DAYS_PER_MONTH
from smart_router.providers.families import Family
from smart_router.providers.pricing import Pricing
from smart_router.providers.profiles import profile_for, used_the_cache
from smart_router.routing.settings import ModelSettings
from smart_router.session.arms import Split
from smart_router.storage.rollout import DAY_ZERO, Rollout
from smart_router_operator.api.rehearsals import RehearsalSummary
from smart_router_operator.api.specs import Limits
from smart_router_operator.api.verdicts import WatchdogResult
from smart_router_operator.evaluation import trials
from smart_router_operator.history.sources import union
from smart_router_operator.printing import describe_agents, progress
from smart_router_operator.rehearsal.summary import asking_rate, summarise
from smart_router_operator.replay import peers
from smart_router_operator.replay.estimate import Estimate, estimate, score_recorded
from smart_router_operator.replay.meter import Meter
from smart_router_operator.replay.player import trial_rollout
from smart_router_operator.replay.score import Score
from smart_router_operator.replay.script import Script, usage_of, usual_model
from smart_router_operator.report import stories
from smart_router_operator.report.source import Catalogs, Source
from smart_router_operator.report.stories import Story, Tokens
from smart_router_operator.training.trainer import can_train
from smart_router_operator.watchdog.epochs import choose_epoch, mode_of
from smart_router_operator.watchdog.observations import Observation, by_root
from smart_router_operator.watchdog.review import Terms, per_month, review

ASSUMED_SESSIONS_PER_DAY = 10_000  # near the traffic that an untrained router plans for
_OTHER_TRAFFIC = (100, 1000, 100_000)
WORST_SESSIONS = 15
_MOST_TRAINED_ON, _MOST_TRIED = 2500, 500  # sessions
_UNTRAINED = "The menus are those of an untrained router, which has learnt nothing of this agent."

Router = Literal["recorded", "new", "untrained", "none"]


class Traffic(Wire):
    sessions_per_day: int
    basis: Literal["given", "history", "assumed"]


class ToolCost(Wire):
    name: str
    tokens: int
    share: float  # of all the declarations' tokens that the agents would send without us
    sessions: int  # that called it


class Figures(Wire):
    name: str
    began: datetime | None
    ended: datetime | None
    sessions: int
    judged_sessions: int  # under the latest settings: those behind the estimate and the verdict
    agents: list[str]
    traffic: Traffic
    measured: Tokens | None
    reports_no_cache: bool  # even for a session's later calls
    router: Router
    method: str
    is_replayed: bool  # the estimate's menus are not the recorded ones
    is_lean: bool  # the estimate is for that kind of top-up
    estimate: Estimate | None  # simulated. None if no session can be billed.
    no_tool_search: str | None  # why the estimate has no figure for it
    saving_at: dict[int, float]  # by sessions a day, where the traffic is only assumed
    watchdog: WatchdogResult | None
    rehearsal: RehearsalSummary | None
    tools: list[ToolCost]  # the dearest first
    failed_sessions: int
    missed_sessions: int
    worst_sessions: list[Story]

    @property
    def measured_saving(self) -> tuple[float, str] | None:
        """Its dollars and their unit. At any other traffic the cache would not be as warm."""
        result = self.watchdog
        if not result or result.shadow or result.saved_usd is None or not result.cost_interval:
            return None
        per_thousand = 1000 * result.saved_usd / result.routed_sessions
        if self.traffic.basis == "history":
            return self.monthly(per_thousand), "a month"
        return per_thousand, "in 1,000 sessions"

    def monthly(self, usd_per_thousand_sessions: float) -> float:
        return usd_per_thousand_sessions / 1000 * self.traffic.sessions_per_day * DAYS_PER_MONTH


def gather(
    source: Source, pricing: Pricing, sessions_per_day: int | None, now: datetime
) -> Figures:
    if not source.sessions:
        raise InputError(f"{source.name} has no sessions to report on")
    roots, catalogs = by_root(source.sessions), source.catalogs()
    _, judged, _ = choose_epoch(source.sessions)
    sessions = [session for each in judged for session in each.sessions]
    rollout = source.rollout or Rollout(split=_split_of(judged))
    rollout = rollout.model_copy(update={"pricing": {**rollout.pricing, **pricing}})
    traffic = _traffic(source, roots, sessions_per_day)
    # A history's own times also show its bursts, which a daily rate would hide.
    pace = None if traffic.basis == "history" else traffic.sessions_per_day

    generation = next((session.generation for session in sessions if session.generation), None)
    is_recorded = bool(generation) or any(session.menu is not None for session in sessions)
    # A run with --active changes the settings, but must not undo what earlier runs rehearsed.
    is_unrehearsed_trial = source.is_trial and not any(each.rehearsals for each in sessions)
    rehearsed = source.sessions if is_unrehearsed_trial else sessions
    rehearsal = summarise(rehearsed, rollout.pricing, looks_again=False)
    asking = 1 if (rate := asking_rate(rehearsal)) is None else rate
    score = score_recorded(sessions, catalogs, rollout, asking=asking, sessions_per_day=pace)

    watchdog = source.verdict() if source.verdict else None
    has_no_control = source.is_trial and rollout.split.mode is Mode.ACTIVE
    if is_recorded and not (source.verdict or has_no_control):
        terms = Terms(rollout, Limits(settle_seconds=0), catalogs, simulated=score)
        watchdog = review(judged, terms, now)

    share, recorded = rollout.split.routed_share or 1, score
    router: Router = "recorded"
    method = f"The menus are those that {generation or 'the router'} chose at the time."
    if not (is_recorded and _is_trained(generation, source, rollout)):
        router, method = "untrained", _UNTRAINED
        # Untrained, `append` often keeps every tool, which says nothing of what could be saved.
        was_lean = any(session.top_up is TopUp.LEAN for session in sessions)
        if not (is_recorded and was_lean) or can_train(source.sessions):
            try:
                score, router, method = _with_a_new_router(
                    source.sessions, catalogs, rollout, pace, asking
                )
                # It owes nothing to the settings that the sessions were recorded under.
                sessions, judged, share = list(source.sessions), roots, 1
            except InputError as error:
                if not is_recorded:
                    router, method = "none", f"No router could be tried: {error}."
    others = _OTHER_TRAFFIC if traffic.basis == "assumed" else ()

    times = [each.began for each in roots if each.day]
    worst = heapq.nlargest(WORST_SESSIONS, roots, key=stories.badness)
    calls = [call for session in source.sessions for call in usage_of(session)]
    return Figures(
        name=source.name,
        began=min(times, default=None),
        ended=max(times, default=None),
        sessions=len(roots),
        judged_sessions=len(judged),
        agents=[*filter(None, describe_agents(source.sessions, catalogs).values())],
        traffic=traffic,
        measured=Tokens.of(calls, rollout.pricing, max(times).date() if times else None),
        reports_no_cache=not used_the_cache(calls) and len(calls) > len(source.sessions),
        router=router,
        method=method,
        is_replayed=score is not recorded,
        is_lean=score is not None and any(play.top_up is TopUp.LEAN for play in score.plays),
        estimate=score and estimate(score, traffic.sessions_per_day),
        no_tool_search=score and _why_no_tool_search(score.meter.scripts),
        saving_at={n: _at(n, score, sessions, share, asking).saving for n in others if score},
        watchdog=watchdog,
        rehearsal=(watchdog and watchdog.rehearsal) or rehearsal,
        tools=_tool_costs(roots, catalogs),
        failed_sessions=sum(each.cut_short for each in roots),
        missed_sessions=sum(map(stories.lacked_a_tool, roots)),
        worst_sessions=[stories.story_of(each, rollout.pricing) for each in worst],
    )


def _split_of(roots: Sequence[Observation]) -> Split:
    """A history does not hold its settings, so the arms' sizes stand in for them."""
    arms = Counter(each.arm for each in roots)
    enrolled = arms[Arm.ROUTED] + arms[Arm.HOLDOUT]
    return Split(
        mode=mode_of(roots),
        route_fraction=enrolled / (enrolled + arms[Arm.NONE]) if enrolled else 1,
        holdout_fraction=arms[Arm.HOLDOUT] / max(enrolled, 1),
    )


def _traffic(source: Source, roots: Sequence[Observation], given: int | None) -> Traffic:
    if given:
        return Traffic(sessions_per_day=given, basis="given")
    if not source.is_trial and (monthly := per_month(len(roots), roots)):
        return Traffic(sessions_per_day=max(round(monthly / DAYS_PER_MONTH), 1), basis="history")
    return Traffic(sessions_per_day=ASSUMED_SESSIONS_PER_DAY, basis="assumed")


def _is_trained(generation: str | None, source: Source, rollout: Rollout) -> bool:
    """In files, shadow's records do not say whether their router only observed."""
    if live := rollout.generation:
        return not live.observing
    return generation != DAY_ZERO and (source.is_trial or rollout.split.mode is Mode.ACTIVE)


def _with_a_new_router(
    sessions: Sequence[Session],
    catalogs: Catalogs,
    rollout: Rollout,
    pace: int | None,
    asking: float,
) -> tuple[Score, Router, str]:
    """It is trained on some of the sessions and tried on the others, as in `evaluate`."""
    if not (tools := union(catalogs)):
        raise InputError("the history does not hold the tools' declarations")
    price = profile_for(usual_model(sessions), rollout.pricing).price
    latest = sessions[-_MOST_TRAINED_ON:]
    latest = _arriving_at(pace, latest) if pace else latest
    with progress() as shown:
        trial = trials.of_history(tools, latest, ModelSettings(), price, 0, 0, shown)
    tried, scores = trial.sessions[-_MOST_TRIED:], {}
    is_harmful = _lean_did_harm(sessions, rollout.pricing)
    for top_up in (TopUp.APPEND,) if is_harmful else (TopUp.APPEND, TopUp.LEAN):
        active = trial_rollout(top_up=top_up, pricing=rollout.pricing)
        played = trials.try_router(trial.engine, tools, tried, active, catalogs)
        scores[top_up] = _at(pace, played, sessions, 1, asking)
    best = max(scores, key=lambda each: scores[each].saving)
    which = f"Of the two kinds of top-up, {best} saved more."
    if is_harmful:
        which = "Its top-up is append, since lean did harm in rehearsals."
    if trial.past is latest:
        return scores[best], "untrained", f"{_UNTRAINED} {which}"
    method = (
        f"A router was trained for this report on {len(trial.past):,} sessions, "
        f"and tried on {len(tried):,} others. {which}"
    )
    return scores[best], "new", method


def _lean_did_harm(sessions: Sequence[Session], pricing: Pricing) -> bool:
    """When it was last rehearsed, even if the settings have changed since."""
    lean = [each for each in sessions if each.rehearsals and each.top_up is TopUp.LEAN]
    latest = [each for each in lean if each.epoch == lean[-1].epoch]
    summary = summarise(latest, pricing, looks_again=False)
    return bool(summary and summary.harm)


def _arriving_at(sessions_per_day: int, sessions: Sequence[Session]) -> list[Session]:
    """Training chooses menus for the pace that the sessions' times show."""
    busiest = max(Counter(session.agent for session in sessions).values())
    gap = timedelta(days=busiest / len(sessions) / sessions_per_day)
    start = sessions[-1].time or datetime.now(UTC)
    return [each.model_copy(update={"time": start + n * gap}) for n, each in enumerate(sessions)]


def _at(
    pace: float | None, score: Score, traffic: Sequence[Session], share: float, asking: float
) -> Score:
    """The same menus at other traffic, where the cache is warmer or colder."""
    meter = Meter(score.meter.scripts, share, sessions_per_day=pace, traffic=traffic)
    return Score(score.plays, meter, asking)


def _why_no_tool_search(scripts: Sequence[Script]) -> str | None:
    if peers.has_tool_search(scripts):
        return None
    lacking = next((it.profile for it in scripts if not it.profile.family.has_tool_search), None)
    if lacking is None:
        return "A figure for tool search needs the tools' declarations."
    if lacking.family == Family():
        return f"We know of no tool search for {lacking.model or 'this model'}."
    return f"{lacking.model} has no tool search."


def _tool_costs(roots: Sequence[Observation], catalogs: Catalogs) -> list[ToolCost]:
    """A declaration is sent with each model call of each agent that has it."""
    requests, callers, sent = Counter[str](), Counter[str](), Counter[str]()
    for root in roots:
        callers.update({call.name for call in root.calls})
        for session in root.sessions:
            requests[session.agent] += len(usage_of(session)) or len(session.turns)
    sizes = {}
    for agent, tools in catalogs.items():
        for tool in tools:
            sizes[tool.name] = size = round(tool.tokens())
            sent[tool.name] += size * requests[agent]
    total = sent.total() or 1
    return [
        ToolCost(name=name, tokens=sizes[name], share=round(own / total, 6), sessions=callers[name])
        for name, own in sent.most_common()
    ]
