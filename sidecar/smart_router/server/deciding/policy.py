"""What the rollout allows a session, given the router's choice. No I/O."""

from dataclasses import dataclass, replace
from datetime import datetime

from smart_router.protocol import (
    Arm,
    Mode,
    Reason,
    RouteReply,
    RouteRequest,
    State,
    TopUp,
    TopUpRequest,
)
from smart_router.providers.pricing import price_for
from smart_router.providers.profiles import family_of
from smart_router.routing.outcome import Conditions, MenuChoice
from smart_router.session.key import root_key
from smart_router.storage.rollout import LiveGeneration, Rollout

_RECOVERY_DECLARATIONS = 6  # find_tools, and what one call to it adds


@dataclass(frozen=True)
class Policy:
    """The rollout, and the generation that is really loaded, which may lag behind it."""

    rollout: Rollout
    loaded: LiveGeneration | None = None

    @property
    def mode(self) -> Mode:
        return self.rollout.split.mode

    @property
    def observing(self) -> bool:
        return self.mode is Mode.SHADOW or (self.loaded is not None and self.loaded.observing)

    def unusable(self, now: datetime) -> Reason | None:
        """Why the loaded generation may not be used, whatever the mode."""
        if self.loaded is not None and self.loaded.name in self.rollout.withdrawn:
            return Reason.WITHDRAWN
        if self.loaded is None or self.rollout.generation is None:
            return Reason.NO_GENERATION
        expiry = self.loaded.expires_at
        return Reason.STALE if expiry and expiry.timestamp() <= now.timestamp() else None

    def obstacle(self, request: RouteRequest, now: datetime) -> Reason | None:
        """Why there is no menu to choose."""
        if self.mode is Mode.DISABLED:
            return Reason.DISABLED
        if request.skip is None:
            return self.unusable(now)
        # While routing is off, that is the reason for every session, so that none is treated.
        off = self.unusable(now) or (Reason.SHADOW if self.observing else None)
        pruning = request.skip in (Reason.ROUTED, Reason.REUSED)
        return off or (Reason.FAIL_OPEN if pruning else request.skip)

    def state(self) -> State:
        rollout = self.rollout
        return State(
            mode=self.mode,
            withdrawn=rollout.withdrawn,
            history_text=rollout.history_text,
            keep_cache=rollout.keep_cache,
            max_declarations=rollout.max_declarations,
            never_prune=rollout.never_prune,
            rehearse=rollout.rehearse_usd_per_day > 0 and self.mode is not Mode.DISABLED,
        )

    def conditions(self, request: RouteRequest, tools: int) -> Conditions:
        """`tools` is the size of the request's catalogue."""
        top_up = self.rollout.top_up
        family = family_of(request.model)
        room = family.declaration_limit(self.rollout.max_declarations) - request.reserved
        if tools > room:
            has_call_tool = top_up is not TopUp.NONE or family.binds_prefix
            room -= _RECOVERY_DECLARATIONS * self.rollout.recovery + has_call_tool
        return replace(
            self.turn_conditions(request, top_up),
            prompt_tokens=request.prompt_tokens,
            max_declarations=max(room, 1),
        )

    def turn_conditions(self, request: RouteRequest | TopUpRequest, top_up: TopUp) -> Conditions:
        split = self.rollout.split
        if self.observing:
            split = split.model_copy(update={"mode": Mode.SHADOW})
        return Conditions(
            routed_share=split.routed_share,
            price=price_for(
                request.model, self.rollout.pricing, asks_for_cache=request.asks_for_cache
            ),
            shares_prefix=request.shares_prefix is not False,
            never_prune=frozenset(self.rollout.never_prune),
            top_up=top_up,
            recovery=self.rollout.recovery,
            native=request.native,
            instruction=request.instruction,
        )

    def decide(
        self, request: RouteRequest, choice: MenuChoice | None, now: datetime, *, suspended: bool
    ) -> RouteReply:
        """`choice` is None if the router could make none; `suspended` is the cache guard's word."""
        if self.mode is Mode.DISABLED:
            return RouteReply(arm=Arm.NONE, reason=Reason.DISABLED)
        arm = self.rollout.split.arm(root_key(request))
        in_use = None if self.unusable(now) else self.loaded
        if (obstacle := self.obstacle(request, now)) or choice is None:
            choice = MenuChoice(None, obstacle or Reason.FAIL_OPEN)
            reason = choice.reason
        else:
            reason = self._reason(arm, choice, suspended)
        return RouteReply(
            arm=arm,
            reason=reason,
            generation=in_use.name if in_use else None,
            epoch=self.rollout.epoch(in_use.sha256 if in_use else None),
            tools=choice.menu if reason is Reason.ROUTED else None,
            menu=choice.menu,
            recovery=self.rollout.recovery,
            top_up=TopUp.NONE if choice.menu is None else self.rollout.top_up,
            hand_over=choice.hand_over,
            listed=choice.listed,
            undecided=choice.undecided,
        )

    def reviewed(self, reply: RouteReply) -> RouteReply:
        """Leaving `active`, or a withdrawal, ends the pruning that an earlier policy began."""
        if reply.tools is None:
            return reply
        if self.mode is not Mode.ACTIVE:
            return reply.model_copy(update={"tools": None, "reason": Reason(self.mode.value)})
        if reply.generation in self.rollout.withdrawn:
            return reply.model_copy(update={"tools": None, "reason": Reason.WITHDRAWN})
        return reply

    def _reason(self, arm: Arm, choice: MenuChoice, suspended: bool) -> Reason:
        if self.observing:
            return Reason.SHADOW
        if arm is not Arm.ROUTED:
            return Reason.CONTROL
        return Reason.CACHE_GUARD if suspended and choice.menu is not None else choice.reason
