"""Prometheus metrics. Every label's values are listed in the code, so none is a user's text."""

from collections.abc import Callable, Mapping
from functools import partial

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from smart_router.protocol import Arm, Reason, Session
from smart_router.proxy.clients import ADVICE
from smart_router.server.vitals import Vitals
from smart_router.storage.store import StoreCause

PLUGIN_EVENTS = (
    "cache_hit",
    "cache_miss",
    "cache_checked",
    "cache_stale",
    "cache_blocked",
    "fail_open",
    "events_dropped",
    *("tool_call", "call_tool", "call_tool_bad_arguments", "call_tool_unknown_name"),
    *("find_tools", "top_up_failed"),
    *("optimize_compressed", "optimize_unchanged", "optimize_lossy", "optimize_failed"),
    *("optimize_late", "optimize_full", "optimize_retrieved", "optimize_retrieve_failed"),
)
PROXY_EVENTS = (
    *("request", "pruned", "unrouted", "too_large", "hang_up", "upstream_failed", "edit_refused"),
    *("session_lost", "thinking_dropped", "tool_search", "bound", "fault"),
    *ADVICE,
)
REHEARSAL_EVENTS = ("done", "unanswered", "rate-limited", "unsafe", "busy", "fault")
_DECISION_BUCKETS = (0.001, 0.002, 0.003, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)


class SidecarMetrics:
    def __init__(self, vitals: Vitals) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.client_advice: set[str] = set()
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.decisions = self._counter("decisions", "Answers to /v1/route.", "reason", "arm")
        self.decision_seconds = Histogram(
            "smart_router_decision_seconds",
            "Time to answer /v1/route.",
            buckets=_DECISION_BUCKETS,
            registry=self.registry,
        )
        self.fail_open = self._counter("fail_open", "Decisions given up.", "cause")
        self.tokens_removed = self._counter(
            "tokens_removed", "Estimated declaration tokens left out of model calls."
        )
        self.optimized_tokens = self._counter(
            "optimized_tokens", "Tool-result tokens that compression saved, or would.", "applied"
        )
        self.model_tokens = self._counter("model_tokens", "Reported tokens.", "arm", "kind")
        self.turns = self._counter("turns", "Reported turns.", "arm")
        self.misses = self._counter("misses", "Turns that needed a tool off the menu.", "arm")
        self.handed_tools = self._counter("handed_tools", "Tools chosen by later turns' top-ups.")
        self.outcomes = self._counter("outcomes", "Outcomes reported.")
        self.rehearsals = self._counter("rehearsals", "What came of sampled steps.", "event")
        self.rehearsal_usd = self._counter("rehearsal_usd", "Dollars spent on rehearsals.")
        self.live_judge = self._counter("live_judge", "Questions to llm_live.", "outcome")
        self.plugin_events = self._counter("plugin_events", "What the plugin counted.", "event")
        self.history_written = self._counter("history_written", "Session parts stored.")
        self.history_dropped = self._counter("history_dropped", "Session parts given up.")
        # These start from what earlier servers of this pod left, so that a crash hides nothing.
        self.history_dropped.inc(vitals.dropped)
        self._counter("history_lost", "Session parts lost in crashes.").inc(vitals.lost)
        self._counter("crashes", "Times that the server ended unasked.").inc(vitals.crashes)
        self.shed = self._counter("shed", "Requests refused to save memory.")
        self.proxy_events = self._counter("proxy_events", "What the proxy counted.", "event")
        self.store_errors = self._counter("store_errors", "Failed attempts to empty the spool.")
        self.spool_depth = self._gauge("spool_depth", "Session parts waiting for the store.")
        self.suspended_agents = self._gauge("suspended_agents", "Agents held by the cache guard.")
        self.rollout_error = self._gauge("rollout_error", "1 while /status reports an error.")
        for event in PLUGIN_EVENTS:
            self.plugin_events.labels(event)

    def watch_recording(self, current_cause: Callable[[], StoreCause | None]) -> None:
        gauge = self._gauge("not_recording", "1 while the store takes no history.", "cause")

        def holds(cause: StoreCause) -> bool:
            return current_cause() == cause

        for cause in StoreCause:
            gauge.labels(cause).set_function(partial(holds, cause))

    def count_plugin_events(self, counts: Mapping[str, int]) -> None:
        for event in counts.keys() & PLUGIN_EVENTS:
            self.plugin_events.labels(event).inc(counts[event])
        for event in REHEARSAL_EVENTS:
            if count := counts.get(f"rehearsal_{event}"):
                self.rehearsals.labels(event).inc(count)
        for event in PROXY_EVENTS:
            if count := counts.get(f"proxy_{event}"):
                self.proxy_events.labels(event).inc(count)
                if event in ADVICE:
                    self.client_advice.add(ADVICE[event])

    def count_part(self, part: Session, *, missed: bool, removed_tokens: float) -> None:
        arm = part.arm or Arm.NONE
        calls = [usage for turn in part.turns for usage in turn.usage]
        self.turns.labels(arm).inc(len(part.turns))
        self.misses.labels(arm).inc(missed)
        self.tokens_removed.inc(removed_tokens * len(calls))
        applied = "false" if part.reason == Reason.SHADOW else "true"
        self.optimized_tokens.labels(applied).inc(part.optimized_tokens)
        for kind in ("prompt", "cached", "output", "thoughts"):
            self.model_tokens.labels(arm, kind).inc(sum(getattr(call, kind) for call in calls))

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"smart_router_{name}", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"smart_router_{name}", meaning, labels, registry=self.registry)
