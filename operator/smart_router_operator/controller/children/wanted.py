"""The rollout ConfigMap, Jobs and CronJobs that an app should have."""

from collections.abc import Iterator, Sequence

from smart_router.session.arms import Split
from smart_router.storage.rollout import ROLLOUT_KEY, LiveGeneration, Rollout
from smart_router.storage.store import Keys
from smart_router_operator.api import names
from smart_router_operator.api.orders import RetrainOrder, TrainOrder, WatchdogOrder
from smart_router_operator.api.records import InjectionPause
from smart_router_operator.api.specs import HoldoutSpec, Recorded, Source
from smart_router_operator.controller.children.job_specs import JobSources, cron_job_spec, job_spec
from smart_router_operator.controller.lifecycle.lineage import Line, Lineage, training_job_name
from smart_router_operator.controller.lifecycle.pauses import must_idle
from smart_router_operator.controller.state import App, Generation, Holdout, Installation, Object
from smart_router_operator.kube.requests import Json


def _rollout_of(app: App, lineage: Lineage, installation: Installation) -> Rollout:
    spec = app.holdout.spec if app.holdout else HoldoutSpec()
    accepted = (each for line in lineage.lines for each in line.accepted)
    return Rollout(
        namespace=app.key.namespace,
        app=app.key.name,
        split=app.holdout.split if app.holdout else Split(),
        generation=_serving(app, lineage, lineage.live),
        withdrawn=[each.name for each in accepted if lineage.withdrawn(each)],
        store=installation.store,
        never_prune=spec.never_prune,
        recovery=spec.recovery.enabled,
        top_up=spec.top_up,
        pricing=dict(sorted(spec.pricing.items())),
        max_declarations=spec.max_declarations,
        keep_cache=spec.keep_cache,
        history_text=spec.history.text,
        redact=spec.history.redact,
        rehearse_usd_per_day=spec.rehearsal.usd_per_day,
    )


def _serving(app: App, lineage: Lineage, generation: Generation | None) -> LiveGeneration | None:
    if generation is None or generation.sha256 is None:
        return None
    return LiveGeneration(
        name=generation.name,
        artifact=Keys(*app.key).artifact(generation.sha256),
        sha256=generation.sha256,
        observing=generation.observing,
        expires_at=lineage.expires_at(generation),
    )


class Children:
    def __init__(self, app: App, lineage: Lineage, installation: Installation) -> None:
        self._app, self._lineage, self._installation = app, lineage, installation
        self.rollout = _rollout_of(app, lineage, installation)
        # What sidecars are told. With nothing loaded, one that kept crashing needs little memory.
        idle = {"split": Split(), "generation": None} if must_idle(app) else {}
        self.served = self.rollout.model_copy(update=idle)

    def config_map(self) -> Json | None:
        """Owned by all of the app's resources, so that it goes with the last of them."""
        app = self._app
        owners: list[Object] = [line.applied for line in self._lineage.lines]
        owners += [*app.new, *app.unreadable, *([app.holdout] if app.holdout else [])]
        if not owners:
            return None
        return {
            "metadata": self._metadata(names.rollout_name(app.key.name), owners),
            "data": {ROLLOUT_KEY: self.served.model_dump_json(exclude_unset=True, indent=2)},
        }

    def pause_config_map(self, pause: InjectionPause) -> Json:
        return {
            "metadata": self._metadata(names.pause_name(self._app.key.name), []),
            "data": {names.PAUSE_KEY: pause.model_dump_json(indent=2)},
        }

    def training_job(self, line: Line) -> Json:
        head, inputs = line.head, JobSources()
        rival = self._lineage.rival if head.record.trigger == "schedule" else None
        order = TrainOrder(
            rollout=self.rollout,
            history=inputs.history(head.spec.history),
            generation=head.name,
            catalog=inputs.file(head.spec.catalog),
            model=head.spec.settings(),
            must_beat=_serving(self._app, self._lineage, rival),
            candidate_sha256=head.record.candidate,
        )
        metadata = self._metadata(training_job_name(head, line), [head])
        return {
            "metadata": metadata | self._marks("train", rival, line),
            "spec": job_spec("train", order, inputs, line.applied.spec.job, self._installation),
        }

    def cron_jobs(self) -> Iterator[Json]:
        if self._app.holdout:
            yield self._watchdog(self._app.holdout)
        for line in self._lineage.lines:
            if self._lineage.keeps_schedule(line):
                yield self._retrain(line)

    def _retrain(self, line: Line) -> Json:
        spec, inputs, live = line.applied.spec, JobSources(), self._lineage.live
        order = RetrainOrder(
            rollout=self.rollout,
            history=inputs.history(spec.history),
            catalog=inputs.file(spec.catalog),
            model=spec.settings(),
            promoted_at=live.record.promoted_at if live else None,
            max_age_days=spec.retrain.max_age_days,
        )
        job = job_spec("retrain", order, inputs, spec.job, self._installation)
        marks = self._marks("retrain", live, line)
        return {
            "metadata": self._metadata(names.retrain_name(line.applied.name), [line.applied]),
            "spec": cron_job_spec(spec.retrain.schedule, marks, job, spec.suspend),
        }

    def _watchdog(self, holdout: Holdout) -> Json:
        settings, days, inputs = (
            holdout.spec.watchdog,
            holdout.spec.history.retention_days,
            JobSources(),
        )
        kept = {each.sha256 or each.record.candidate for each in self._app.generations}
        order = WatchdogOrder(
            rollout=self.rollout,
            history=inputs.history(settings.history or [Source(recorded=Recorded(days=days))]),
            max_cost_increase=settings.max_cost_increase,
            max_miss_rate=settings.max_miss_rate,
            max_failure_increase=settings.max_failure_increase,
            max_outcome_drop=settings.max_outcome_drop,
            max_work_drop=settings.max_work_drop,
            settle_seconds=settings.settle_seconds,
            retention_days=days,
            # An empty list prunes nothing, and an unreadable generation's artifact is unknown.
            keep_artifacts=[] if self._app.unreadable else sorted(filter(None, kept)),
        )
        job = job_spec("watchdog", order, inputs, settings.job, self._installation)
        marks = self._marks("watchdog", self._lineage.live)
        return {
            "metadata": self._metadata(names.watchdog_name(holdout.name), [holdout]),
            "spec": cron_job_spec(settings.schedule, marks, job),
        }

    def _metadata(self, name: str, owners: Sequence[Object]) -> Json:
        references = [owner.reference() for owner in owners]
        return {
            "name": name,
            "labels": names.own_labels(self._app.key.name),
            "ownerReferences": references,
        }

    def _marks(self, task: str, about: Generation | None, line: Line | None = None) -> Json:
        """What a Job's answer refers to, which may have changed by the time it comes."""
        annotations = {
            names.ARTIFACT_ANNOTATION: about and about.sha256,
            names.LINE_ANNOTATION: line and line.applied.name,
        }
        return {
            "labels": names.own_labels(self._app.key.name) | {names.JOB_LABEL: task},
            "annotations": {key: value for key, value in annotations.items() if value},
        }
