"""Where an app stands, from its two kinds of resource and its ledger."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import get_args

from smart_router.errors import InputError, SmartRouterError
from smart_router.protocol import Mode, TopUp, Wire
from smart_router.session.arms import Split
from smart_router.storage.store import Keys
from smart_router_operator.api import statuses
from smart_router_operator.api.orders import Drift, Kind, TrainResult
from smart_router_operator.api.statuses import GenerationStatus, Phase, Pods, Status
from smart_router_operator.api.verdicts import WatchdogResult
from smart_router_operator.controller import state
from smart_router_operator.controller.lifecycle.lineage import Line, Lineage
from smart_router_operator.controller.runtime import objects
from smart_router_operator.jobs import ledger
from smart_router_operator.kube import requests
from smart_router_operator.kube.cluster_state import ClusterState
from smart_router_operator.store.access import connect


class Cycle(Wire):
    """A generation, and what came of its training."""

    name: str
    phase: Phase | None
    trigger: str
    message: str
    training: TrainResult | None
    finished_at: datetime | None
    promoted_at: datetime | None
    expires_at: datetime | None


class NextRetrain(Wire):
    why: str
    due_at: datetime | None = None  # by age
    schedule: str | None = None


class LastRun(Wire):
    time: datetime
    error: str | None


class AppStatus(Wire):
    app: str
    namespace: str
    split: Split | None  # None: no Holdout
    top_up: TopUp
    pods: Pods | None
    problems: list[str]
    live: Cycle | None
    last_cycle: Cycle | None
    watchdog: WatchdogResult | None
    watchdog_outdated: bool  # its figures are of an earlier generation or split
    drift: Drift | None
    next_retrain: NextRetrain
    last_runs: dict[Kind, LastRun]


def read_ledger(app: str, namespace: str) -> tuple[list[ledger.Row], str | None]:
    """The newest rows, or why there are none. The resources alone still tell most of it."""
    try:
        _, store = connect(app, namespace)
        rows = [ledger.latest(store, Keys(namespace, app), kind) for kind in get_args(Kind)]
    except SmartRouterError as error:
        return [], f"The ledger was not read: {error}"
    except ImportError:
        return [], "The ledger was not read: a gs:// store needs the `gcp` extra"
    return [row for row in rows if row], None


def summarise(
    cluster: ClusterState, rows: Sequence[ledger.Row], ledger_problem: str | None, now: datetime
) -> AppStatus:
    app = _app(cluster)
    lineage = Lineage(app, now)
    live, holdout = lineage.live, app.holdout
    newest_line = max(lineage.lines, key=lambda line: line.head.rank, default=None)
    line = lineage.line_of(live) if live else newest_line

    # The operator misses runs while it is down, and a Job that was killed writes no row.
    runs = sorted([*rows, *_recorded_runs(app, line)], key=lambda row: row.time)
    watchdog = next((row.watchdog for row in reversed(runs) if row.watchdog), None)
    check = next((row.retrain for row in reversed(runs) if row.retrain), None)
    if check and check.generation != (live and live.name):
        check = None
    epoch = holdout and holdout.epoch(live.sha256 if live else None)

    speakers = [each for each in (holdout, newest_line and newest_line.applied, live) if each]
    said = [Status.model_validate(each.status) for each in speakers]
    return AppStatus(
        app=cluster.app,
        namespace=cluster.namespace,
        split=holdout and holdout.split,
        top_up=holdout.spec.top_up if holdout else TopUp.NONE,
        pods=next((status.pods for status in said if status.pods), None),
        problems=list(dict.fromkeys([*_problems(app, said), *filter(None, [ledger_problem])])),
        live=live and _cycle(live, lineage),
        last_cycle=newest_line and _cycle(newest_line.head, lineage),
        watchdog=watchdog,
        watchdog_outdated=watchdog is not None and watchdog.epoch not in (None, epoch),
        drift=check and check.drift,
        next_retrain=_next_retrain(app, lineage, line, check.message if check else None),
        last_runs={row.kind: LastRun(time=row.time, error=row.error) for row in runs},
    )


def _app(cluster: ClusterState) -> state.App:
    key = state.AppKey(cluster.namespace, cluster.app)
    found = [objects.read(requests.Kind.GENERATION, body, key) for body in cluster.generations]
    if cluster.holdout:
        found.append(objects.read(requests.Kind.HOLDOUT, cluster.holdout, key))
    if not found:
        raise InputError(
            f"the namespace {cluster.namespace} has no RouterGeneration or Holdout for the app "
            f"{cluster.app!r}: give --namespace, or write them with `smart-router init`"
        )
    return objects.gather(key, found)


def _recorded_runs(app: state.App, line: Line | None) -> Iterable[ledger.Row]:
    if app.holdout and app.holdout.record and (last := app.holdout.record.reading):
        yield ledger.Row(kind="watchdog", time=last.at, error=last.error, watchdog=last.result)
    if line and (check := line.applied.record.check):
        yield ledger.Row(kind="retrain", time=check.at, error=check.error, retrain=check.result)


def _problems(app: state.App, said: Iterable[Status]) -> Iterable[str]:
    for status in said:
        for condition in status.conditions:
            if condition.type == statuses.STALLED and condition.reason in statuses.POD_REASONS:
                continue
            if condition.type in statuses.TROUBLES and condition.status == "True":
                yield f"{condition.type}: {condition.message}"
    for unreadable in app.unreadable:
        yield f"{unreadable.name} is not valid for this release: {unreadable.problem}"
    for new in app.new:
        yield f"The operator has not seen {new.name} yet. If that lasts, run `smart-router doctor`."


def _cycle(generation: state.Generation, lineage: Lineage) -> Cycle:
    record = generation.record
    return Cycle(
        name=generation.name,
        phase=GenerationStatus.model_validate(generation.status).phase,
        trigger=record.trigger,
        message=record.withdrawal.message if record.withdrawal else record.message,
        training=record.result,
        finished_at=record.finished_at,
        promoted_at=record.promoted_at,
        expires_at=lineage.expires_at(generation),
    )


def _next_retrain(
    app: state.App, lineage: Lineage, line: Line | None, last_check: str | None
) -> NextRetrain:
    if line is None:
        return NextRetrain(why="None until the operator has a RouterGeneration to train.")
    if not line.head.finished:
        return NextRetrain(why=f"{line.head.name} is training.")
    if not line.may_train:
        return NextRetrain(why=f"None: {line.applied.name} is suspended or withdrawn.")
    if lineage.pin:
        return NextRetrain(why=f"None while {lineage.pin} is pinned.")
    if not lineage.keeps_schedule(line):
        return NextRetrain(why="None until an edit, or the annotation smartrouter.dev/retrain.")
    why = "When the traffic drifts."
    if not (lineage.live and lineage.live.trained):
        why = "When there is enough history."
        if not app.holdout or app.holdout.split.mode is Mode.DISABLED:
            why += " Nothing is recorded until a Holdout sets `mode: shadow`."
    planned = GenerationStatus.model_validate(line.applied.status).retrain
    return NextRetrain(
        why=last_check or why,
        due_at=planned and planned.due_at,
        schedule=line.applied.spec.retrain.schedule,
    )
