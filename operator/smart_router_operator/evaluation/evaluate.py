"""How a router does on sessions that it has not seen, beside the baselines."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from smart_router.errors import InputError
from smart_router.protocol import CONTROL_NAMES, Session, Tool, TopUp, Wire
from smart_router.providers.families import family_of
from smart_router.storage.rollout import Rollout
from smart_router_operator.evaluation.baselines import FixedList, Point, best_fixed_list, rankings
from smart_router_operator.evaluation.trials import EvaluationSetup, catalogs_for
from smart_router_operator.printing import describe_agents
from smart_router_operator.replay.advisers import RouterAdviser
from smart_router_operator.replay.estimate import Estimate, estimate
from smart_router_operator.replay.meter import Meter
from smart_router_operator.replay.peers import with_lists
from smart_router_operator.replay.player import play
from smart_router_operator.replay.score import Score
from smart_router_operator.replay.script import scripts_of

_MOST_MISSED = 15


class Dollars(Wire):
    """Of the whole bill, simulated."""

    model: str | None
    caveat: str | None  # set if the model's prices are assumed
    full_list_usd_per_thousand_sessions: float
    saved_usd_per_thousand_sessions: float  # that are routed
    usd_per_month: float | None  # saved, if the traffic is known


class SharedMenu(Wire):
    agent: str
    sessions: int
    tools: list[str]  # the most needed first


class MissedTool(Wire):
    name: str
    missed: int  # sessions in which the model lacked it
    needed: int


class Unseen(Wire):
    tools: list[str]
    sessions: int  # that need one of them
    complete: float | None


class HandOvers(Wire):
    tools_per_session: float
    share_of_calls: float  # that would go through call_tool
    later_turns: int  # of the sessions that got a menu
    turns_from_record: int  # of those: no text, so what was handed over at the time stands in
    unread_turns: int  # of those: no text and no record
    complete_at_best: float  # had every unread turn been handed what it needed


class Evaluation(Point, Estimate):
    saving_interval: tuple[float, float]
    input_saving: float
    foreseen: float  # the share of first calls to a tool for which the model need not ask
    agents: dict[str, str]  # each as a person would know it
    method: str
    tools: int
    target_complete: float
    baselines: dict[str, Point]  # but for the full list, with menus of the router's mean size
    reasons: dict[str, int]
    menus: list[SharedMenu]
    most_missed: list[MissedTool]
    unseen: Unseen | None
    top_up: TopUp
    hand_overs: HandOvers | None
    fixed_list: FixedList
    raises_the_bill: bool
    dollars: Dollars


def evaluate(
    trial: EvaluationSetup,
    tools: Sequence[Tool],
    history: Sequence[Session],
    rollout: Rollout,
    model: str | None,
    sessions_per_day: float | None,
) -> Evaluation:
    sessions, share = trial.sessions, rollout.split.routed_share
    method = trial.method + _on_unknown_calls(sessions, tools)
    catalogs = catalogs_for(trial.engine.artifact, tools, history)
    scripts = scripts_of(sessions, catalogs, rollout.pricing, model)
    adviser = RouterAdviser(trial.engine, rollout)
    adviser.embed_ahead(scripts)
    meter = Meter(scripts, share, sessions_per_day=sessions_per_day, traffic=history)
    score = Score(play(scripts, adviser, rollout), meter)
    past = [] if trial.past is history else scripts_of(trial.past, catalogs)
    found = estimate(score, sessions_per_day and sessions_per_day * share, past)

    limit = family_of(found.model, sessions[0].api).declaration_limit(rollout.max_declarations)
    size = min(round(score.tools_sent + score.tools_handed), limit)
    lists: dict[str, Sequence[list[str] | None]] = {
        "full list": [None] * len(scripts),
        **rankings(adviser, scripts, trial.past, size),
    }
    target = trial.engine.settings.menus.target_complete
    reasons = Counter(each.choice.reason.value for each in score.plays if each.choice)
    return Evaluation(
        **dict(Point.of(score)),
        **dict(found),
        saving_interval=found.ours.saving_interval,
        input_saving=found.ours.input_saving,
        foreseen=found.ours.foreseen,
        agents=describe_agents(sessions, catalogs),
        method=method,
        tools=len(tools),
        target_complete=target,
        baselines={
            name: Point.of(Score(with_lists(scripts, own), meter)) for name, own in lists.items()
        },
        reasons=dict(reasons.most_common()),
        menus=_shared_menus(score),
        most_missed=_most_missed(sessions, score),
        unseen=_on_unseen(sessions, score, trial.unseen) if trial.unseen else None,
        top_up=rollout.top_up,
        hand_overs=None if rollout.top_up is TopUp.NONE else _hand_overs(score),
        # A fixed list can have its cache mended too, so it is held against the pruning alone.
        fixed_list=best_fixed_list(meter, trial.past, target, limit, _of_pruning(found)),
        raises_the_bill=found.ours.saving < 0,
        dollars=Dollars(
            model=found.model,
            caveat=found.caveat,
            full_list_usd_per_thousand_sessions=found.usd_per_thousand_sessions,
            saved_usd_per_thousand_sessions=found.ours.saved_usd_per_thousand_sessions,
            usd_per_month=found.ours.saved_usd_per_month,
        ),
    )


def _of_pruning(found: Estimate) -> float:
    causes = found.saving_by_cause
    return causes.fewer_tools / (1 - causes.cache_marks - causes.steady_order)


def _hand_overs(score: Score) -> HandOvers:
    topped_up = [each for each in score.plays if each.top_up is not TopUp.NONE]
    later = [turn for each in topped_up for turn in each.script.session.turns[1:]]
    unread = sum(len(each.unread) for each in topped_up)
    pairs = zip(score.in_doubt, score.missed, strict=True)
    excused = fmean(in_doubt and bool(missed) for in_doubt, missed in pairs)
    return HandOvers(
        tools_per_session=round(score.tools_handed, 1),
        share_of_calls=round(score.dispatched, 4),
        later_turns=len(later),
        turns_from_record=sum(not turn.user.strip() for turn in later) - unread,
        unread_turns=unread,
        complete_at_best=round(score.complete + excused, 4),
    )


def _on_unknown_calls(sessions: Sequence[Session], tools: Sequence[Tool]) -> str:
    """No menu can miss a tool that the catalogue lacks, so such calls flatter every figure."""
    names = {tool.name for tool in tools}
    unknown = [called for s in sessions if (called := s.needed - names - CONTROL_NAMES)]
    commonest = Counter(name for called in unknown for name in sorted(called)).most_common(1)
    if not any(session.needed & names for session in sessions):
        instead = f"; they call others, such as {commonest[0][0]}" if unknown else ""
        raise InputError(f"no session to judge by calls a tool of the catalogue{instead}")
    if not unknown:
        return ""
    return (
        f" Calls to tools that are not in the catalogue, such as {commonest[0][0]}, are no misses "
        f"({len(unknown):,} of these sessions)."
    )


def _shared_menus(score: Score) -> list[SharedMenu]:
    takers: dict[tuple[str, tuple[str, ...]], list[Session]] = {}
    for each in score.plays:
        session = each.script.session
        if each.menu and each.warm:  # a bespoke menu is never warm
            takers.setdefault((session.agent, tuple(each.menu)), []).append(session)
    menus = []
    for (agent, names), own in takers.items():
        calls = Counter(name for session in own for name in session.needed)
        by_need = sorted(names, key=calls.__getitem__, reverse=True)
        menus.append(SharedMenu(agent=agent, sessions=len(own), tools=by_need))
    return sorted(menus, key=lambda menu: -menu.sessions)


def _most_missed(sessions: Sequence[Session], score: Score) -> list[MissedTool]:
    needed = Counter(name for session in sessions for name in session.needed)
    missed = Counter(name for names in score.lacked for name in sorted(names))
    return [
        MissedTool(name=name, missed=count, needed=needed[name])
        for name, count in missed.most_common(_MOST_MISSED)
    ]


def _on_unseen(sessions: Sequence[Session], score: Score, unseen: frozenset[str]) -> Unseen:
    whole = [not lost for s, lost in zip(sessions, score.missed, strict=True) if s.needed & unseen]
    complete = round(fmean(whole), 4) if whole else None
    return Unseen(tools=sorted(unseen), sessions=len(whole), complete=complete)
