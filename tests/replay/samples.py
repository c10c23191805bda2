"""Sessions whose bills can be worked out by hand. A dollar buys one uncached input token."""

from smart_router.protocol import Call, Instruction, Session, Step, Tool, Turn
from smart_router.providers.pricing import Price
from smart_router_operator.replay.estimate import score_recorded
from smart_router_operator.replay.player import trial_rollout

TOOLS = [Tool(name=name, description="x" * 3971) for name in "abcdefgh"]  # 1,000 tokens each


def pricing(**changes):
    price = {"input": 1e6, "output": 5e6, "cached_ratio": 0.1, "cache_floor": 1024}
    return {"": Price(**price | {"cache_write_ratio": 1} | changes)}


def turn(calls="a", handed="", lost=(), later_lost=()):
    """100 tokens from the user and a call of 10, and then a result of 200 and an answer of 20."""
    steps = [
        Step(calls=len(calls), added=100, output=10, handed=list(handed), lost_cache=lost),
        Step(added=200, output=20, lost_cache=later_lost),
    ]
    return Turn(calls=[Call(name=name) for name in calls], handed=list(handed), steps=steps)


def sessions(*turns, count=100, **fields):
    fields = {"instruction": Instruction(tokens=500), "reason": "shadow"} | fields
    return [Session(id=str(n), turns=turns or [turn()], **fields) for n in range(count)]


def scored(history, tools=TOOLS, price=None, asking=1, **settings):
    rollout = trial_rollout(pricing=price or pricing(), **settings)
    return score_recorded(history, {"": tools}, rollout, asking=asking)
