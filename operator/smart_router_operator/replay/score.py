"""What one way of sending tools saves of the whole bill, and what the model lacked under it."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

import numpy as np

from smart_router.protocol import CacheLoss, TopUp
from smart_router.routing.arrays import Floats
from smart_router.session.record import is_control
from smart_router_operator.api.verdicts import SavingByCause
from smart_router_operator.replay.meter import Bill, Meter, Part, Play
from smart_router_operator.replay.peers import full_list
from smart_router_operator.replay.script import task_numbers
from smart_router_operator.statistics import Interval, share_saved


class Score:
    """`asking` is the chance that the model asks for a tool that it lacks.

    Every session is billed as if it did. One in which it does not is incomplete, and saves nothing.
    """

    def __init__(self, plays: Sequence[Play], meter: Meter, asking: float = 1) -> None:
        self.plays, self.meter, self._asking = plays, meter, asking

    @cached_property
    def bill(self) -> Bill:
        return self.meter.bill(self.plays)

    @cached_property
    def full_bill(self) -> Bill:
        """Of the agent by itself."""
        return self.meter.bill(self.full_lists, mended=())

    @cached_property
    def full_usd(self) -> Floats:
        """A session whose results we did compress would have been longer than its record."""
        treated = [not is_control(play.script.session) for play in self.plays]
        return np.asarray(self.full_bill.totals + self._compression * treated)

    @cached_property
    def saved_usd(self) -> Floats:
        saved = self.full_bill.totals - self.bill.totals + self._compression
        answered = np.where([play.can_ask for play in self.plays], self._got_every_tool, 1)
        return np.where(saved > 0, saved * answered, saved)

    @property
    def saving(self) -> float:
        return self._share(self.saved_usd)

    @property
    def input_saving(self) -> float:
        full = self.full_bill.input_usd
        return 1 - self.bill.input_usd / full if full else 0

    @cached_property
    def interval(self) -> Interval:
        """Runs of one task are alike, so together they count as one observation."""
        rows = task_numbers([play.script for play in self.plays])
        saved, full = (np.bincount(rows, usd).tolist() for usd in (self.saved_usd, self.full_usd))
        return share_saved(saved, full)

    def by_cause(self) -> SavingByCause:
        """The cache is mended first, so that routing gets no credit for a cache mark."""
        marks = order = 0.0
        if any(map(self.meter.sessions_with, (CacheLoss.NO_MARKS, CacheLoss.TOOL_ORDER))):
            marked = self.meter.bill(self.full_lists, [CacheLoss.NO_MARKS]).totals
            marks = self._share(self.full_bill.totals - marked)
            order = self._share(marked - self.meter.bill(self.full_lists).totals)
        compression = self._share(self._compression)
        return SavingByCause(
            fewer_tools=round(self.saving - marks - order - compression, 4),
            steady_order=round(order, 4),
            cache_marks=round(marks, 4),
            compression=round(compression, 4),
        )

    @cached_property
    def lacked(self) -> list[frozenset[str]]:
        """For each session, the tools that were not there when the model wanted them."""
        return [frozenset[str]().union(*play.lacked) for play in self.plays]

    @cached_property
    def missed(self) -> list[frozenset[str]]:
        """In `lean`, asking is a cost and no miss. Any other menu must do by itself."""
        pairs = zip(self.plays, self.lacked, strict=True)
        return [frozenset() if play.top_up is TopUp.LEAN else lacked for play, lacked in pairs]

    @cached_property
    def in_doubt(self) -> list[bool]:
        """For each session, whether it lacked tools only in turns whose text history lacks."""
        return [
            any(play.lacked)
            and all(
                beat.turn in play.unread
                for beat, lacked in zip(play.script.beats, play.lacked, strict=True)
                if lacked
            )
            for play in self.plays
        ]

    @property
    def complete(self) -> float:
        is_lean = [play.top_up is TopUp.LEAN for play in self.plays]
        return float(np.where(is_lean, self._got_every_tool, [not n for n in self.lacked]).mean())

    @property
    def foreseen(self) -> float:
        """Of the steps with a first call to some tool, the share that had no need to ask."""
        steps = [each for play in self.plays for each in play.first_calls()]
        return fmean(steps) if steps else 1

    @property
    def tools_sent(self) -> float:
        """The mean number declared."""
        return fmean(len(p.script.tools.tokens if p.menu is None else p.menu) for p in self.plays)

    @property
    def tools_handed(self) -> float:
        return fmean(sum(map(len, play.handed)) for play in self.plays)

    @property
    def dispatched(self) -> float:
        """The share of tool calls that go through `call_tool`."""
        calls = sum(len(beat.calls) for play in self.plays for beat in play.script.beats)
        return sum(play.dispatched for play in self.plays) / max(calls, 1)

    @property
    def confidence(self) -> float:
        return fmean(play.choice.confidence if play.choice else 0 for play in self.plays)

    def _share(self, usd: Floats) -> float:
        return float(usd.sum() / full) if (full := self.full_usd.sum()) else 0

    @cached_property
    def full_lists(self) -> list[Play]:
        return [full_list(p.script, p.full_list, keeps_cache=p.keeps_cache) for p in self.plays]

    @cached_property
    def _got_every_tool(self) -> Floats:
        """For each session, the chance that the model asked whenever it had to."""
        return np.array([self._asking ** sum(map(bool, play.lacked)) for play in self.plays])

    @cached_property
    def _compression(self) -> Floats:
        """History does not say which result was shrunk, so its tokens cost what the others did."""
        shares = [
            min(p.compressed / results, 1 if is_control(p.script.session) else np.inf)
            if (results := p.script.beats[-1].results)
            else 0
            for p in self.plays
        ]
        return np.asarray(self.bill.usd[:, Part.RESULTS].sum(axis=1) * shares)
