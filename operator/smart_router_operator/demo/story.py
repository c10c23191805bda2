"""The whole loop, as chapters. This plays the operator: it runs the Jobs and writes the rollout.

The Jobs decide everything. Where one needs more evidence, the story sends more traffic.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from smart_router.errors import SmartRouterError
from smart_router.protocol import CALL_TOOL, FIND_TOOLS, Arm, Mode, TopUp
from smart_router.routing.settings import MenuSettings, ModelSettings
from smart_router.session.arms import Split
from smart_router.storage.rollout import LiveGeneration
from smart_router_operator.api.names import successor_name
from smart_router_operator.api.orders import HistorySource, TrainOrder, TrainResult, WatchdogOrder
from smart_router_operator.api.verdicts import WatchdogResult
from smart_router_operator.jobs import train, watchdog

from .chapters import Chapter, figures, first_example
from .stage import KEYS, Stage
from .traffic import Result

_RECORDED = [HistorySource(recorded_days=35)]
_SHADOW = Split(mode=Mode.SHADOW)
# Equal arms reach a verdict soonest. In production a tenth is enough.
_ACTIVE = Split(mode=Mode.ACTIVE, route_fraction=1, holdout_fraction=0.5)
_SHADOW_SESSIONS = 280  # enough to have seen nearly every kind of request
# At the usual 98%, so short a history allows four misses, and chance decides how wide the menus
# are. Wide ones already hold the tools that the shift is meant to call for.
_FIRST_ROUTER = ModelSettings(menus=MenuSettings(target_complete=0.95))
_USUAL_ROUTER = ModelSettings()
_REHEARSAL_USD = 50
_ACTIVE_SESSIONS = 180  # with one round, the 100 in each arm that a verdict on cost needs
_ROUND = 40  # sessions between two runs of a Job
_MOST_ROUNDS = 12


class Story:
    def __init__(self, stage: Stage, doing: Callable[[str], object]) -> None:
        self._stage = stage
        self._doing = doing
        self.rollout = stage.blank_rollout()
        self._generations = 0
        self._results: list[Result] = []  # of the chapter in progress

    def chapters(self) -> Iterator[Chapter]:
        self._doing("Starting the agent and its sidecar")
        # With no history, the first generation only observes.
        self._promote(*self._train(_FIRST_ROUTER), split=_SHADOW)
        self._stage.model.overlooks = {FIND_TOOLS}
        self._roll_out(top_up=TopUp.LEAN, rehearse_usd_per_day=_REHEARSAL_USD)
        verdict = self._watch_until("usual", _rehearsal_shows_harm)
        recorded, self._results = len(self._results), []  # their counts include the rehearsals'
        yield self._chapter("rehearsal", watchdog=verdict)

        self._stage.model.overlooks = set()
        self._roll_out(top_up=TopUp.APPEND, rehearse_usd_per_day=0)
        # In rounds, so that the history is the same however many of them the rehearsal took.
        for _ in range(max((_SHADOW_SESSIONS - recorded) // _ROUND, 1)):
            self._serve("usual", _ROUND)
        yield self._chapter("shadow")
        yield self._training("train", "usual", _FIRST_ROUTER)

        self._roll_out(split=_ACTIVE)  # a person's one step
        self._serve("usual", _ACTIVE_SESSIONS)
        verdict = self._watch_until("usual", _shows_a_saving)
        yield self._verdict("active", verdict, lambda one: one.complete)

        verdict = self._watch_until("disrupted", lambda result: not result.withdraw)
        yield self._verdict("shift", verdict, lambda one: one.complete and bool(one.dispatched))

        self._stage.model.overlooks = {CALL_TOOL, FIND_TOOLS}
        verdict = self._watch_until("disrupted", lambda result: result.withdraw)
        self._roll_out(generation=None, withdrawn=[verdict.generation])
        yield self._verdict("harm", verdict, lambda one: not one.complete)
        yield self._training("retrain", "disrupted", _USUAL_ROUTER)

        self._serve("disrupted", _ROUND)
        yield self._chapter("recovered")

    def _serve(self, mix: str, count: int) -> None:
        self._doing(f"Sending {count} sessions")
        self._results += self._stage.serve(mix, count)

    def _watch_until(self, mix: str, enough: Callable[[WatchdogResult], bool]) -> WatchdogResult:
        for _ in range(_MOST_ROUNDS):
            self._serve(mix, _ROUND)
            order = WatchdogOrder(rollout=self.rollout, history=_RECORDED, settle_seconds=0)
            result = watchdog.run(order, self._stage.store, datetime.now(UTC))
            if enough(result):
                return result
            if result.withdraw:
                break
        raise SmartRouterError(f"the demo cannot go on after {mix} traffic: {result.message}")

    def _training(self, step: str, mix: str, model: ModelSettings) -> Chapter:
        attempts = {}
        for _ in range(_MOST_ROUNDS):
            self._doing("Training")
            name, result = self._train(model)
            attempts[name] = result
            if result.outcome == "passed":
                self._promote(name, result, self.rollout.split)
                return self._chapter(step, attempts=attempts)
            self._serve(mix, 2 * _ROUND)
        raise SmartRouterError(f"the demo could not train a router: {result.message}")

    def _train(self, model: ModelSettings) -> tuple[str, TrainResult]:
        self._generations += 1
        name = successor_name(KEYS.app, self._generations) if self._generations > 1 else KEYS.app
        order = TrainOrder(rollout=self.rollout, history=_RECORDED, generation=name, model=model)
        return name, train.run(order, self._stage.store, datetime.now(UTC))

    def _promote(self, name: str, result: TrainResult, split: Split) -> None:
        assert result.sha256  # only a rejected attempt has no artifact
        generation = LiveGeneration(
            name=name,
            artifact=KEYS.artifact(result.sha256),
            sha256=result.sha256,
            observing=result.outcome == "observing",
        )
        self._roll_out(generation=generation, split=split)

    def _roll_out(self, **changes: object) -> None:
        self.rollout = self.rollout.model_copy(update=changes)
        self._stage.roll_out(self.rollout)

    def _verdict(
        self, step: str, verdict: WatchdogResult, shown: Callable[[Result], bool]
    ) -> Chapter:
        return self._chapter(step, watchdog=verdict, example=first_example(self._results, shown))

    def _chapter(self, step: str, **more: Any) -> Chapter:
        results, self._results = self._results, []
        arm_of, live = self._stage.arms, self.rollout.generation
        by_arm = {arm: [one for one in results if arm_of.get(one.session) is arm] for arm in Arm}
        arms = {arm.value: figures(own) for arm, own in by_arm.items() if own}
        return Chapter(step=step, live=live.name if live else None, arms=arms, **more)


def _rehearsal_shows_harm(result: WatchdogResult) -> bool:
    return bool(result.rehearsal and result.rehearsal.harm)


def _shows_a_saving(result: WatchdogResult) -> bool:
    return not result.withdraw and result.cost_interval is not None and result.cost_interval[1] < 0
