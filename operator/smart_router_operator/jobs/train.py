"""`job train` and `job retrain`, which read the same inputs."""

import hashlib
import logging
from datetime import datetime

from smart_router.errors import InputError
from smart_router.storage.artifact import Artifact, decode, encode
from smart_router.storage.store import AlreadyExistsError, Keys, Store
from smart_router_operator.api.orders import RetrainOrder, RetrainResult, TrainOrder, TrainResult
from smart_router_operator.evaluation import promotion
from smart_router_operator.evaluation.promotion import TrainingInputs
from smart_router_operator.history import sources
from smart_router_operator.history.readers import read_catalog
from smart_router_operator.jobs.stored import append, fetch_artifact
from smart_router_operator.training import gates, trainer

_KEPT_REPORTS = 50
_log = logging.getLogger(__name__)


def run(order: TrainOrder, store: Store, now: datetime) -> TrainResult:
    """Makes an artifact, has it judged, and stores it unless it is rejected."""
    inputs, rival = _load_inputs(order, store, now), None
    if (live := order.must_beat) and not live.observing:
        rival = fetch_artifact(store, live.artifact, live.sha256)
    if inputs.shortfall():
        data = encode(trainer.untrained(inputs.tools, order.model))
        judge = promotion.judge_untrained
    else:
        stored = _stored_candidate(order, store)
        data = stored or encode(promotion.with_due_caution(inputs, _fit(inputs)))
        judge = promotion.judge_trained
    report = judge(order, inputs, decode(data), rival)  # on exactly what a sidecar will load

    facts: dict[str, object] = {"sessions": gates.usable_count(inputs.sessions)}
    if report.result.outcome != "rejected":
        facts["sha256"] = _keep(store, order.keys, data)
    result = report.result.model_copy(update=facts)
    text = report.model_copy(update={"result": result}).model_dump_json(indent=2)
    append(store, order.keys.reports, order.generation, text.encode(), now, _KEPT_REPORTS)
    return result


def _stored_candidate(order: TrainOrder, store: Store) -> bytes | None:
    """What an earlier Job trained, if the order names it and it is still sound."""
    if not (sha256 := order.candidate_sha256):
        return None
    key = order.keys.artifact(sha256)
    if isinstance(problem := fetch_artifact(store, key, sha256), str):
        _log.warning("training afresh, because %s", problem)
        return None
    return store.get(key)


def _keep(store: Store, keys: Keys, data: bytes) -> str:
    """Returns the SHA-256. The same inputs give the same key, which may hold a damaged copy."""
    sha256 = hashlib.sha256(data).hexdigest()
    key = keys.artifact(sha256)
    try:
        store.put(key, data)
    except AlreadyExistsError:
        if store.get(key) != data:
            _log.warning("replacing a damaged copy of the artifact %s", sha256[:12])
            store.delete(key)
            store.put(key, data)
    return sha256


def _fit(inputs: TrainingInputs) -> Artifact:
    if not inputs.tools:
        raise InputError(
            "there is history but no catalogue: set spec.catalog, or run the app in shadow "
            "so that its sidecars record one"
        )
    steps: set[str] = set()

    def log_new_step(step: str, done: float) -> None:
        if step not in steps:
            steps.add(step)
            _log.info("%s", step)

    return trainer.train(
        inputs.tools,
        gates.hold_out(inputs.sessions)[0],
        inputs.order.model,
        agent_tools=inputs.agent_tools,
        progress=log_new_step,
        top_up=inputs.order.rollout.top_up,
        pricing=inputs.order.rollout.pricing,
    )


def check(order: RetrainOrder, store: Store, now: datetime) -> RetrainResult:
    """Says whether a successor is due. It trains nothing."""
    live = order.rollout.generation
    artifact = fetch_artifact(store, live.artifact, live.sha256) if live else None
    return promotion.check_succession(order, _load_inputs(order, store, now), artifact)


def _load_inputs(order: TrainOrder | RetrainOrder, store: Store, now: datetime) -> TrainingInputs:
    sessions = sources.load_history(order.history, store, order.keys, now)
    declared = sources.recorded_catalogs(store, order.keys, order.recorded_days, now)
    if order.catalog:
        tools = read_catalog(order.catalog.path, order.catalog.label)
    else:
        declared = declared or sources.logged_catalogs(order.history)
        tools = sources.union(declared)
    return TrainingInputs(order, now, sessions, tools, declared)
