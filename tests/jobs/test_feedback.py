"""The router trains on traffic that it has itself pruned, which must not narrow it."""

import random
from statistics import fmean

from smart_router.inference.engine import Engine
from smart_router.protocol import Arm, Call, Mode, Turn
from smart_router.routing.settings import MenuSettings, ModelSettings
from smart_router.session.arms import Split
from smart_router.storage import artifact
from smart_router_operator.evaluation.trials import try_router
from smart_router_operator.replay.player import trial_rollout
from tests.jobs.app import KEYS
from tests.support import shop

CYCLES = 5
AREAS = shop.AREAS[:4]
TOOLS = shop.tools(AREAS)
MODEL = ModelSettings(menus=MenuSettings(count=4, target_complete=0.95))
SPLIT = Split(mode=Mode.ACTIVE, route_fraction=1, holdout_fraction=0.25)


def customers(count, seed):
    """A quarter go on to need a tool that their opening gives no sign of."""
    rng, sessions = random.Random(seed), []
    for session in shop.sessions(count, seed, AREAS):
        if rng.random() < 0.25:
            extra = rng.choices(TOOLS, [0.6**rank for rank in range(len(TOOLS))])[0]
            turns = [*session.turns, Turn(calls=[Call(name=extra.name)])]
            session = session.model_copy(update={"turns": turns})
        sessions.append(session)
    return sessions


def as_recorded(session, menu):
    """The worst case: a model never calls a tool that it was not sent, so the need is unseen."""
    arm = SPLIT.arm(session.id)
    fields = {"arm": arm, "menu": menu}
    if arm is Arm.ROUTED and menu:
        fields["pruned"] = True
        fields["turns"] = [
            turn.model_copy(update={"calls": [c for c in turn.calls if c.name in menu]})
            for turn in session.turns
        ]
    return session.model_copy(update=fields)


def test_an_observer_grows_and_five_cycles_on_its_own_traffic_do_not_sink_it(app):
    app.declare(TOOLS)
    app.promote("shop", app.train("shop", model=MODEL))
    app.record(customers(150, seed=0))
    assert app.retrain(model=MODEL).due
    replays = []

    for cycle in range(CYCLES + 1):
        result = app.train(f"shop-{cycle + 2}", model=MODEL)
        assert result.outcome == "passed", result.message
        engine = Engine(artifact.decode(app.store.get(KEYS.artifact(result.sha256))))
        sessions = customers(600, seed=cycle + 1)
        replays.append(served := try_router(engine, TOOLS, sessions, trial_rollout(top_up="none")))

        for key in app.keys(KEYS.history):  # the next one sees nothing but this one's traffic
            app.store.delete(key)
        app.record(as_recorded(s, d.menu) for s, d in zip(sessions, served.plays, strict=True))

    # Each learns from about 135 controls, so single cycles scatter by a few points.
    first, *later = (each.complete for each in replays)
    assert fmean(later) >= MODEL.menus.target_complete - 0.01
    assert fmean(later[-2:]) >= first - 0.02
    assert min(each.saving for each in replays) > 0.1  # it did prune, so it could have sunk
