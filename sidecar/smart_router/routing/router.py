"""Routes the sessions of one agent with one catalogue."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from smart_router.limits import DEFAULT_MAX_DECLARATIONS
from smart_router.protocol import CHARS_PER_TOKEN, Opinion, Reason, TopUp
from smart_router.routing.arrays import Flags, Floats, Ints
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.choosing.day_zero import day_zero_plans
from smart_router.routing.choosing.explanation import explanation, menu_candidates
from smart_router.routing.choosing.options import FULL_LIST, Bespoke, Bounds, Weighed, hazards
from smart_router.routing.choosing.planner import Planner, bounds_of
from smart_router.routing.model import AgentModel, carry_over, narrowed
from smart_router.routing.outcome import Conditions, MenuChoice
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.scoring.evidence import Evidence, best_of_parts, catalog_evidence
from smart_router.routing.scoring.judges import with_opinions
from smart_router.routing.scoring.scorer import Scorer
from smart_router.routing.scoring.turns import TurnContext, score_turns, turn_chances, turn_evidence
from smart_router.routing.settings import MenuSettings

MIN_TOOLS = 10  # with fewer there is too little to save for the risk of a miss
_PROMPT_GRAIN = 32  # tokens; prompts this alike share their priced options
_HISTORY_IN_SEARCH = 0.1  # a search is made when history has led the router astray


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
        self.catalog, self._model = catalog, model
        self._settings, self._trusted = settings, trusted
        self._whole: Router | None = None  # a view keeps it alive, for the next list to share
        if model:
            self._frequency, self.plans = carry_over(model, catalog)
            newcomers = sorted(set(catalog.names) - set(model.tools))
            self._scorer = Scorer(catalog, model.learned, newcomers)
        else:
            self._frequency = np.zeros(len(catalog))
            bounds = bounds_of(
                catalog, self._frequency, settings, frozenset(), DEFAULT_MAX_DECLARATIONS
            )
            self.plans = day_zero_plans(catalog, bounds, settings)
            self._scorer = Scorer(catalog, None)
        self._planner = Planner(catalog, model, settings, self._frequency, self.plans)

    def subset(self, positions: Ints) -> Self:
        """A router for some of the tools. It takes this one's indexes and menus as they are."""
        part = copy.copy(self)
        part._whole = self
        part.catalog = self.catalog.subset(positions)
        part.plans = [narrowed(plan, plan.pool.menus[:, positions]) for plan in self.plans]
        part._frequency = self._frequency[positions]
        part._scorer = self._scorer.subset(part.catalog, positions)
        part._planner = Planner(
            part.catalog, self._model, self._settings, part._frequency, part.plans
        )
        return part

    def chances(self, messages: Sequence[EmbeddedMessage]) -> Floats:
        return self._scorer.chances_of(messages)

    def best_tools(
        self, message: EmbeddedMessage, count: int, exclude: Iterable[str] = ()
    ) -> list[int]:
        """The positions of the tools that the message names, then of those that it describes."""
        parts = message.parts()
        evidence = catalog_evidence(self.catalog, parts)
        evidence |= turn_evidence(self.catalog, [TurnContext(part) for part in parts])
        scores = turn_chances(evidence).max(axis=0) + self.catalog.mentioned_in(message.original)
        if self._scorer.has_history:
            scores += _HISTORY_IN_SEARCH * self.chances([message])[0]
        order = np.argsort(-scores, kind="stable")
        return list(order[~self.catalog.mask(exclude)[order]][:count])

    def widest(self, conditions: Conditions) -> list[str] | None:
        """What stands for the full list, if that is over the declaration limit."""
        if len(self.catalog) <= conditions.max_declarations:
            return None
        return self.catalog.named(self._planner.bounds(conditions).full_list)

    def decide(
        self,
        message: EmbeddedMessage,
        conditions: Conditions,
        opinions: Sequence[Opinion] = (),
        explain: bool = False,
    ) -> MenuChoice:
        """What a session is declared, and what it is handed with its first message."""
        conditions = self._shared(conditions, message)
        if conditions.top_up is TopUp.LEAN and not self._obstacle(conditions):
            return self._open_lean(message, conditions, opinions, explain)
        return self._choose_menu(message, conditions, opinions, explain)

    def top_up(self, turns: Sequence[TurnContext], conditions: Conditions) -> list[list[str]]:
        """For each turn, the tools to hand over. The turns may be of different sessions."""
        if conditions.top_up is TopUp.NONE or not turns:
            return [[] for _ in turns]
        rule = self._planner.top_up_rule(replace(conditions, prompt_tokens=None))
        scores = score_turns(self._scorer, turns)
        held = np.array([self.catalog.mask(turn.held) for turn in turns])
        handed = rule.hand_over(turns, scores, scores.chances(rule.blend), held)
        return [self.catalog.named(row) for row in handed]

    def _choose_menu(
        self,
        message: EmbeddedMessage,
        conditions: Conditions,
        opinions: Sequence[Opinion],
        explain: bool,
    ) -> MenuChoice:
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
        if topped_up and self._model:
            # No shared menu was built for such a tool. It is handed over, so none is ruled out.
            hazard = hazard * ~(asked_for & (self._frequency == 0))
        weighed = options.weigh(hazard, bespoke)

        reason = self._obstacle(conditions) or self._reason(message, evidence, weighed)
        choice = int(weighed.choice[0]) if reason is Reason.ROUTED else FULL_LIST
        menu = options.menus[choice] if choice < len(options.menus) else bespoke.menus[0]
        why = None
        if explain:
            candidates = menu_candidates(weighed, options, bespoke, choice)
            why = explanation(
                self.catalog.names, chances[0], evidence, candidates, options.miss_cost
            )
        names = None if choice == FULL_LIST else self.catalog.named(menu)
        chosen = MenuChoice(names, reason, float(chances.max()), float(weighed.warm[choice]), why)
        if names is None or not topped_up:
            return self._with_tools_asked_for(chosen, menu, asked_for, options.bounds)

        rule, turns = self._planner.top_up_rule(conditions), [TurnContext(message)]
        scores = score_turns(self._scorer, turns, evidence)
        likely = with_opinions(scores.chances(rule.blend), self.catalog, opinions)
        (handed,) = rule.hand_over(turns, scores, likely, menu[None])
        return replace(chosen, hand_over=self.catalog.named(handed))

    def _open_lean(
        self,
        message: EmbeddedMessage,
        conditions: Conditions,
        opinions: Sequence[Opinion],
        explain: bool,
    ) -> MenuChoice:
        rule, base = self._planner.top_up_rule(conditions), self._planner.base(conditions)
        evidence, turn = self._scorer.evidence(message.parts()), TurnContext(message)
        scores = score_turns(self._scorer, [turn], evidence)
        chances = with_opinions(scores.chances(rule.blend), self.catalog, opinions)
        (reason,), (handed,) = rule.open_lean([turn], scores, chances, base)
        why = None
        if explain:
            candidates = rule.lean_candidates(chances[0], base, handed, reason is Reason.ROUTED)
            why = explanation(self.catalog.names, chances[0], evidence, candidates, rule.miss_cost)
        chosen = MenuChoice(None, reason, scores.confidence(), explanation=why)
        if reason is not Reason.ROUTED:
            full_list = rule.bounds.full_list
            return self._with_tools_asked_for(chosen, full_list, scores.asked_for[0], rule.bounds)
        menu, hand_over = self.catalog.named(base), self.catalog.named(handed)
        return replace(chosen, menu=menu, warm=rule.base_warmth, hand_over=hand_over)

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
        if len(self.catalog) < MIN_TOOLS and len(self.catalog) <= conditions.max_declarations:
            return Reason.SMALL
        # Nothing has shown that an untrained router's menus are enough, so the model must be able
        # to ask for more.
        can_ask = conditions.recovery or conditions.top_up is TopUp.LEAN
        return None if self._trusted and (self._model or can_ask) else Reason.LOWCONF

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

    def _shared(self, conditions: Conditions, message: EmbeddedMessage) -> Conditions:
        """With the message's own tokens taken off the prompt, sessions share their conditions."""
        if conditions.prompt_tokens is None:
            return conditions
        full_list = float(self.catalog.tokens.sum())
        instruction = conditions.prompt_tokens - full_list - len(message.original) / CHARS_PER_TOKEN
        return replace(
            conditions, prompt_tokens=full_list + instruction // _PROMPT_GRAIN * _PROMPT_GRAIN
        )
