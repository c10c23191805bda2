"""The day's budget for rehearsals, which holds for all of an app's sidecars and over restarts.

Each UTC day's dollars are cut into numbered shares. A sidecar takes a share by creating an object
with that number, and the store lets only one writer do so. It spends only from shares that it has
taken, so a crash or a lost answer leaves money unspent, and never spends it twice. A number stands
for the same dollars whatever the budget is, so the budget may change in mid-day.
"""

import asyncio
import logging
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path

from smart_router.protocol import Rehearsal, RehearsalRequest
from smart_router.providers.bill import rehearsals_usd, worst_case_usd
from smart_router.providers.pricing import Pricing
from smart_router.storage.backends import open_store
from smart_router.storage.history import day_prefix
from smart_router.storage.rollout import Rollout
from smart_router.storage.store import AlreadyExistsError, Keys, Store, StoreError

log = logging.getLogger(__name__)

# Shares grow, so that a day has few of them: 86 make up $5, and 195 make up $1,000.
_SMALLEST_SHARE_USD = 0.01
_SHARE_GROWTH = 0.05
_WARNINGS = {
    "no-store": "rehearsals need a store, which keeps the count of what was spent",
    "unpriced": "a model with no known price is not rehearsed; give it one in `pricing`",
    "budget": "what is left of today's budget does not cover a rehearsal's worst case",
}


@dataclass
class _Day:
    date: date
    limit: float = 0
    next_share: int = 0
    next_share_starts: float = 0  # in dollars
    balance: float = 0  # taken, and neither spent nor reserved
    reserved: dict[str, float] = field(default_factory=dict)  # by the rehearsal's id


class RehearsalBudget:
    def __init__(self, token_file: Path) -> None:
        self._token_file = token_file
        self._day = _Day(date.min)
        self._taking = asyncio.Lock()
        self._warned: set[str] = set()

    async def reserve(self, ask: RehearsalRequest, rollout: Rollout, now: datetime) -> str | None:
        """Why the rehearsal may not run, if it may not."""
        if rollout.store is None:
            return self._refuse("no-store")
        if (usd := worst_case_usd(ask, rollout.pricing)) is None:
            return self._refuse("unpriced", f" ({ask.model!r:.100})")
        async with self._taking:
            day = self._today(now.date(), rollout.rehearse_usd_per_day)
            try:
                if not day.limit or not await self._cover(usd, day, rollout, now):
                    return self._refuse("budget", f" (${usd:.4f})")
            except StoreError as error:
                return self._refuse("no-store", f": {error}")
            day.balance -= usd
            day.reserved[ask.id] = day.reserved.get(ask.id, 0) + usd
        return None

    def settle(self, rehearsal: Rehearsal, pricing: Pricing) -> float:
        """Gives back what was reserved and surely not spent. Returns the dollars spent."""
        spent = rehearsals_usd([rehearsal], pricing)
        if (reserved := self._day.reserved.pop(rehearsal.id, None)) is not None:
            uncounted = rehearsal.routed.uncounted or rehearsal.unchanged.uncounted
            self._day.balance += reserved - (max(spent, reserved) if uncounted else spent)
        return spent

    def _today(self, today: date, limit: float) -> _Day:
        if today > self._day.date:
            self._day = _Day(today)
            self._warned.clear()
        day = self._day
        if limit < day.limit:  # what this sidecar holds may lie beyond the new limit
            day.balance = min(day.balance, 0)
            day.reserved.clear()
        day.limit = limit
        return day

    async def _cover(self, usd: float, day: _Day, rollout: Rollout, now: datetime) -> bool:
        """Takes shares until the balance covers `usd`, while the shares that are left could."""
        assert rollout.store
        prefix = day_prefix(Keys(rollout.namespace, rollout.app).budget, now)
        store: Store | None = None
        while day.balance < usd:
            left = day.limit - day.next_share_starts
            if day.balance + left < usd:
                return False
            if store is None:
                store = await asyncio.to_thread(open_store, rollout.store, self._token_file)
            size = max(_SMALLEST_SHARE_USD, _SHARE_GROWTH * day.next_share_starts)
            try:
                await asyncio.to_thread(store.put, f"{prefix}{day.next_share:04}", b"")
                day.balance += min(size, left)
            except AlreadyExistsError:
                pass  # another sidecar has it, or this one had before a restart
            day.next_share += 1
            day.next_share_starts += size
        return True

    def _refuse(self, refusal: str, detail: str = "") -> str:
        if refusal not in self._warned:
            self._warned.add(refusal)
            log.warning("%s%s", _WARNINGS[refusal], detail)
        return refusal
