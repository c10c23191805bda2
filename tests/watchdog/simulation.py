"""Seeded traffic for the watchdog: as running figures for many runs, or as whole histories."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from smart_router.protocol import Arm, Call, Mode, Session, Turn, Usage
from smart_router.session.arms import Split
from smart_router_operator.api.specs import Limits
from smart_router_operator.watchdog.epochs import review_history
from smart_router_operator.watchdog.evidence import BLOCK, Measure, Timeline, work_measures
from smart_router_operator.watchdog.verdict import judge_active

SPLIT = Split(mode=Mode.ACTIVE, route_fraction=1, holdout_fraction=0.1)
START = datetime(2026, 3, 2, tzinfo=UTC)


@dataclass(frozen=True)
class Effect:
    """What routing does to sessions. The defaults change nothing."""

    cost_rise: float = 0
    miss_rate: float = 0.02
    failure_rise: float = 0
    outcome_drop: float = 0
    giving_up: float = 0  # the share that calls no tool
    work_drop: float = 0  # the share of the calls after a session's first that is not needed


def withdrawn_at(seed, sessions=10_000, after=0, holdout=0.1, good_share=0.8, **effect):
    """The sessions that it took to withdraw, or None. The watchdog looks after every 250.

    With `after`, about that many harmless sessions come first, and are not counted.
    """
    rng = np.random.default_rng(seed)
    onset = after and after + int(rng.integers(BLOCK))
    stretches = [(onset, Effect()), (sessions, Effect(**effect))]
    drawn = [_draw(rng, count, holdout, good_share, each) for count, each in stretches]
    control, calls, *columns = np.concatenate(drawn, axis=1)
    control = control.astype(bool)
    values = dict(zip(_DRAWN, columns, strict=True)) | work_measures(calls, control)
    running = Timeline.of(control, values).running
    split, limits = SPLIT.model_copy(update={"holdout_fraction": holdout}), Limits()
    for blocks in range(onset // BLOCK + 1, len(running)):
        if judge_active(Timeline(running[: blocks + 1]), split, limits).verdict == "fail":
            return min(blocks * BLOCK - onset, sessions)
    return None


_DRAWN = (Measure.COST, Measure.CUT_SHORT, Measure.MISSED, Measure.OUTCOME, Measure.TURNS)


def _draw(rng, count, holdout, good_share, effect):
    """Cost is lognormal with sigma 1. A fifth of sessions call no tool, and a fifth get a thumb."""

    def chance(share):
        return rng.random(count) < share

    control = chance(holdout)
    routed = ~control
    calls = 1 + rng.binomial(rng.geometric(1 / 3, count) - 1, 1 - effect.work_drop * routed)
    calls = calls * chance(0.8) * ~chance(effect.giving_up * routed)
    cost = rng.lognormal(0, 1, count) * (1 + effect.cost_rise * routed)
    failed = chance(0.01 + effect.failure_rise * routed)
    outcome = np.where(chance(0.2), chance(good_share - effect.outcome_drop * routed), np.nan)
    turns = rng.geometric(1 / 2, count)
    return np.array([control, calls, cost, failed, chance(effect.miss_rate), outcome, turns])


def history(count, seed=0, cost=1, miss_rate=0.01, failure_rise=0, split=SPLIT, **fields):
    """Nothing is cached. A routed session's tokens are `cost` times a control's."""
    rng, sessions, shadow = random.Random(seed), [], split.mode is Mode.SHADOW
    for number in range(count):
        arm = split.arm(f"{seed}-{number}")
        routed = arm is Arm.ROUTED and not shadow
        tokens = round(8000 * rng.lognormvariate(0, 0.5) * (cost if routed else 1))
        tool = "export_review" if not routed and rng.random() < miss_rate else "find_order"
        turn = Turn(calls=[Call(name=tool)], usage=[Usage(prompt=tokens, output=tokens // 100)])
        recorded = {
            "time": START + timedelta(seconds=number),
            "arm": arm,
            "reason": "shadow" if shadow else "routed" if routed else "control",
            "menu": ["find_order", "cancel_order"],
            "pruned": routed,
            "failed": routed and rng.random() < failure_rise,
        }
        sessions.append(Session(id=f"{seed}-{number}", **{"turns": [turn]} | recorded | fields))
    return sessions


def cached_history(count, seed=0, menu_tokens=10_000, menus=1, gap=100, hit_rate=1, timed=True):
    """Sessions `gap` seconds apart on average, billed by a prefix cache that lasts 300 s.

    The full list's prefix is 10,000 tokens. With the defaults the router changes nothing, and
    only the control arm's size makes it colder.
    """
    rng, sessions, clock, last_sent = random.Random(seed), [], 0, {}
    for number in range(count):
        clock += rng.expovariate(1 / gap)
        arm = SPLIT.arm(f"{seed}-{number}")
        routed, menu = arm is Arm.ROUTED, f"menu-{rng.randrange(menus)}"
        prefix, tokens = (menu, menu_tokens) if routed else ("full", 10_000)
        warm = clock - last_sent.get(prefix, -301) <= 300 and rng.random() < hit_rate
        last_sent[prefix] = clock
        message = round(100 * rng.lognormvariate(0, 1))
        usage = [
            Usage(prompt=tokens + message, cached=tokens * warm, output=30),
            Usage(prompt=tokens + 3 * message, cached=tokens + message, output=message),
        ]
        sessions.append(
            Session(
                id=f"{seed}-{number}",
                turns=[Turn(usage=usage)],
                time=START + timedelta(seconds=clock) if timed else None,
                arm=arm,
                menu=[menu],
                pruned=routed,
            )
        )
    return sessions


def judge(sessions, split=SPLIT, now=START, tools=(), pricing=None, **limits):
    limits = Limits(**{"settle_seconds": 0, **limits})
    return review_history(sessions, split, limits, now, tools=tools, pricing=pricing)


def changed(sessions, where=lambda session: True, **fields):
    return [s.model_copy(update=fields) if where(s) else s for s in sessions]


def is_routed(session):
    return session.arm is Arm.ROUTED
