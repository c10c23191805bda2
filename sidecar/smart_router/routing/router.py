"""Routes the sessions of one agent with one catalogue."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from smart_router.limits import DEFAULT_MAX_DECLARATIONS
from smart_router.protocol import CHARS_PER_TOKEN, Opinion, Reason, TopUp
from smart_router.routing.arrays import Flags, Floats, Ints
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.choosing.day_zero import day_zero_plans
from smart_router.routing.choosing.lean import TYPICAL_MENU_TOKENS, LeanPlan, demand_for
from smart_router.routing.choosing.options import FULL_LIST, Bespoke, Bounds, Weighed, hazards
from smart_router.routing.choosing.planner import Planner, bounds_of
from smart_router.routing.model import AgentModel, carry_over, narrowed
from smart_router.routing.outcome import Conditions, Explanation, MenuChoice
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.reading.text import asks_for_something
from smart_router.routing.scoring.evidence import Evidence, best_of_parts
from smart_router.routing.scoring.forecast import Forecast, Forecaster, Position, Reading
from smart_router.routing.scoring.judges import with_opinions
from smart_router.routing.scoring.scorer import Scorer
from smart_router.routing.settings import MenuSettings

MIN_TOOLS = 10  # with fewer there is too little to save for the risk of a miss
_PROMPT_GRAIN = 32  # tokens; prompts this alike share their priced options
_HISTORY_IN_SEARCH = 0.1  # a search is made when history has led the router astray
_START = Position()


class Router:
    """Without a model it routes as on day zero. Unless `trusted`, it ranks but never prunes."""

    def __init__(
        self,
        catalog: IndexedCatalog,
        model: AgentModel | None,
        settings: MenuSettings,
        *,
        trusted: bool = True,
    ) -> None:
        self._model, self._settings, self._trusted = model, settings, trusted
        self._whole: Router | None = None  # a view keeps it alive, for the next list to share
        if model:
            self._frequency, self.plans, self._lean = carry_over(model, catalog)
            newcomers = sorted(set(catalog.names) - set(model.tools))
            self._scorer = Scorer(catalog, model.learned, newcomers)
        else:
            self._frequency = np.zeros(len(catalog))
            bounds = bounds_of(
                catalog, self._frequency, settings, frozenset(), DEFAULT_MAX_DECLARATIONS
            )
            self.plans = day_zero_plans(catalog, bounds, settings)
            self._lean = LeanPlan.for_all(self._frequency)
            self._scorer = Scorer(catalog, None)
        self._serve(catalog)

    def _serve(self, catalog: IndexedCatalog) -> None:
        model, self.catalog = self._model, catalog
        self.forecaster = (
            Forecaster(catalog, model.foresight, model.foreign_share)
            if model
            else Forecaster(catalog, None)
        )
        self._planner = Planner(
            catalog, model, self._settings, self._frequency, self.plans, self._lean
        )

    def subset(self, positions: Ints) -> Self:
        """A router for some of the tools. It takes this one's indexes and menus as they are."""
        part, catalog = copy.copy(self), self.catalog.subset(positions)
        part._whole = self
        part.plans = [narrowed(plan, plan.pool.menus[:, positions]) for plan in self.plans]
        part._frequency = self._frequency[positions]
        part._lean = self._lean.with_columns(positions)
        part._scorer = self._scorer.subset(catalog, positions)
        part._serve(catalog)
        return part

    def chances(self, messages: Sequence[EmbeddedMessage]) -> Floats:
        return self._scorer.chances_of(messages)

    def best_tools(
        self, message: EmbeddedMessage, count: int, exclude: Iterable[str] = ()
    ) -> list[int]:
        """The positions of the tools that the message names, then of those that it describes."""
        scores = self.forecaster.first_glance(message).max(axis=0)
        scores += self.catalog.mentioned_in(message.original)
        if self._scorer.has_history:
            scores += _HISTORY_IN_SEARCH * self.chances([message])[0]
        order = np.argsort(-scores, kind="stable")
        return list(order[~self.catalog.mask(exclude)[order]][:count])

    def widest(self, conditions: Conditions) -> list[str] | None:
        """What stands for the full list, if that is over the declaration limit."""
        if len(self.catalog) <= conditions.max_declarations:
            return None
        return self.catalog.named(self._planner.bounds(self._shared(conditions)).full_list)

    def decide(
        self,
        message: EmbeddedMessage,
        conditions: Conditions,
        opinions: Sequence[Opinion],
        explain: bool,
        read: Callable[[], Reading],
    ) -> MenuChoice:
        """What a session is declared, and what it is handed with its first message."""
        is_lean = conditions.top_up is TopUp.LEAN and not self._obstacle(conditions)
        if is_lean and not (self._model and self._model.lean_follows_append):
            return self._open_lean(message, read(), conditions, opinions, explain)
        return self._choose_menu(message, self._shared(conditions, message), opinions, explain)

    def top_up(self, reading: Reading, position: Position, conditions: Conditions) -> list[str]:
        """The tools to hand over before a later model call."""
        if conditions.top_up is TopUp.NONE:
            return []
        forecast = self.forecaster.forecast(reading, position)
        rule, held = (
            self._planner.hand_over(self._shared(conditions)),
            self.catalog.mask(position.held),
        )
        blind = reading.is_obscure and not (conditions.can_ask or position.step)
        handed = rule.pick(reading.asked_for, forecast, position, held, blind)
        return self.catalog.named(handed)

    def _choose_menu(
        self,
        message: EmbeddedMessage,
        conditions: Conditions,
        opinions: Sequence[Opinion],
        explain: bool,
    ) -> MenuChoice:
        """For `none` and `append`, whose menus are meant to be complete."""
        evidence = self._scorer.evidence(message.parts())
        topped_up = conditions.top_up is not TopUp.NONE
        # With top-up, the turn judge covers history's blind spot, so no menu need grow for it.
        judge = self._scorer.chances if topped_up else self._scorer.wary_chances
        chances = with_opinions(best_of_parts(judge(evidence), [message]), self.catalog, opinions)
        asked_for = self._scorer.plainly_described(evidence).any(axis=0)
        asked_for |= self.catalog.mentioned_in(message.original)
        hazard = hazards(np.maximum(chances, asked_for & (not topped_up)))
        options = self._planner.menu_options(conditions)
        bespoke = Bespoke.cut(hazard, options.bounds, options.costs, options.miss_cost)
        if topped_up and self._model and self._model.learned and self._model.learned.blindness:
            # No shared menu was built for such a tool. It is handed over, so none is ruled out.
            hazard = hazard * ~(asked_for & (self._frequency == 0))
        weighed = options.weigh(hazard, bespoke)

        obstacle = self._obstacle(conditions)
        reason = obstacle or self._reason(message, evidence, weighed)
        choice = int(weighed.choice[0]) if reason is Reason.ROUTED else FULL_LIST
        menu = options.menus[choice] if choice < len(options.menus) else bespoke.menus[0]
        why = None
        if explain:
            candidates = options.candidates(weighed, bespoke, choice)
            why = Explanation.of(
                self.catalog.names, chances[0], evidence, candidates, options.miss_cost
            )
        chosen = MenuChoice(
            menu=None if choice == FULL_LIST else self.catalog.named(menu),
            reason=reason,
            confidence=float(chances.max()),
            warm=float(weighed.warm[choice]),
            explanation=why,
            listed=self._planner.listed(menu, conditions) if not menu.all() else None,
            undecided=topped_up and not obstacle and not asks_for_something(message.texts[0]),
        )
        if chosen.menu is None or not topped_up:
            return self._with_tools_asked_for(chosen, menu, asked_for, options.bounds)

        # The menu was chosen on all that history knows, so only the turn judge has more to say.
        unproven = self.forecaster.first_glance(message, evidence) * self._scorer.inexperience(
            evidence
        )
        likely = with_opinions(unproven.max(axis=0)[None], self.catalog, opinions)[0]
        forecast, rule = Forecast(likely, likely, likely), self._planner.hand_over(conditions)
        handed = rule.pick(asked_for, forecast, _START, menu)
        return replace(chosen, hand_over=self.catalog.named(handed))

    def _open_lean(
        self,
        message: EmbeddedMessage,
        reading: Reading,
        conditions: Conditions,
        opinions: Sequence[Opinion],
        explain: bool,
    ) -> MenuChoice:
        conditions = self._shared(conditions, message)
        lean, rule = self._planner.lean_menus(conditions), self._planner.hand_over(conditions)
        forecast = self.forecaster.forecast(reading, _START)
        now, later = with_opinions(np.array([forecast.now, forecast.later]), self.catalog, opinions)
        lacking = rule.lacking(None, TYPICAL_MENU_TOKENS)
        demand = demand_for(later, self.catalog.tokens, self._planner.costs(conditions), lacking)
        choice = int(lean.costs_of(demand).argmin())
        menu = lean.menus[choice]
        handed = rule.pick(reading.asked_for, replace(forecast, now=now, later=later), _START, menu)
        # An image alone has no text. Over the declaration limit there is no full list to send.
        is_unread = (reading.is_obscure and not message.readable) or not message.original.strip()
        fits = len(self.catalog) <= conditions.max_declarations
        reason, why = Reason.LOWCONF if is_unread and fits else lean.reason, None
        if explain:
            evidence = self._scorer.evidence(message.parts())
            candidates = lean.candidates(later, demand, handed, reason is Reason.ROUTED)
            why = Explanation.of(self.catalog.names, later, evidence, candidates, lacking)
        chosen = MenuChoice(None, reason, float(later.max()), explanation=why)
        if reason is not Reason.ROUTED:
            return chosen
        return replace(
            chosen,
            menu=self.catalog.named(menu),
            warm=float(lean.warm[choice]),
            hand_over=self.catalog.named(handed),
            listed=lean.listed[choice],
        )

    def _with_tools_asked_for(
        self, chosen: MenuChoice, menu: Flags, asked_for: Flags, bounds: Bounds
    ) -> MenuChoice:
        """Even the widest set may lack one. Then the least-needed tools make room for it."""
        if not (asked_for & ~menu).any() or not self._trusted:
            return chosen
        wider = menu | asked_for
        order = np.lexsort((-self._frequency, ~wider, ~asked_for, ~bounds.required))
        wider[order[bounds.full_list.sum() :]] = False
        return replace(chosen, menu=self.catalog.named(wider), reason=Reason.ROUTED, warm=0)

    def _obstacle(self, conditions: Conditions) -> Reason | None:
        """Why no session is pruned, whatever its message."""
        model, fits = self._model, len(self.catalog) <= conditions.max_declarations
        if fits and len(self.catalog) < MIN_TOOLS:
            return Reason.SMALL
        if fits and model and conditions.top_up in model.unprofitable:
            return Reason.CHEAP
        # Until history has shown that the menus are enough, the model must be able to ask for more.
        is_safe = conditions.can_ask or (model and model.validated)
        return None if self._trusted and is_safe else Reason.LOWCONF

    def _reason(self, message: EmbeddedMessage, evidence: Evidence, weighed: Weighed) -> Reason:
        # A history in one foreign language says nothing of a request in another.
        model = self._model if self._scorer.is_familiar(evidence) else None
        if message.is_doubtful(model.foreign_share if model else 0):
            return Reason.LOWCONF
        if weighed.choice[0] != FULL_LIST:
            return Reason.ROUTED
        safe = weighed.cost[0] - weighed.billed[0] < weighed.cost[0, FULL_LIST]
        if (weighed.under_floor[0] & safe & ~weighed.risky[0]).any():
            return Reason.FLOOR
        if weighed.risky[0, weighed.cost[0].argmin()]:
            return Reason.LOWCONF
        return Reason.CHEAP

    def _shared(self, conditions: Conditions, message: EmbeddedMessage | None = None) -> Conditions:
        """Without what is the session's own, many sessions have the same conditions.

        A tool that the instruction names is declared, unless history shows how often it is needed
        under such an instruction. Some instructions describe dozens of tools.
        """
        instruction, prompt, never_prune = conditions.instruction, None, conditions.never_prune
        full_list = float(self.catalog.tokens.sum())
        if instruction:
            often_named = self._model.often_named if self._model else ()
            never_prune |= frozenset(instruction.names).difference(often_named)
            prompt = full_list + instruction.tokens
        elif message and conditions.prompt_tokens is not None:
            prompt = conditions.prompt_tokens - len(message.original) / CHARS_PER_TOKEN
        if prompt is not None:
            prompt = full_list + (prompt - full_list) // _PROMPT_GRAIN * _PROMPT_GRAIN
        return replace(conditions, instruction=None, prompt_tokens=prompt, never_prune=never_prune)
