"""When to stop injecting an app, because the sidecar keeps its agent from running.

A pause is a small record in a ConfigMap, which every replica of the webhook reads. While it holds,
new pods get no sidecar, and a pod that we keep from starting is deleted so that its controller
makes one without us. A pod whose agent is running is never deleted. If our container keeps
crashing in such a pod, the app's sidecars are told to unload everything instead.

A pause ends when its cause may be gone: at once if the image, the namespace's limits or the pod's
annotations change, and otherwise after a wait that doubles each time. No I/O.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from smart_router_operator.api import names
from smart_router_operator.api.records import InjectionPause
from smart_router_operator.controller.state import App, Blockage, Installation, Pod
from smart_router_operator.kube.workloads import RefusedWorkload

_FIRST_WAIT, _LONGEST_WAIT = timedelta(minutes=5), timedelta(hours=1)
_MEMORY = timedelta(hours=6)  # for this long, an ended pause makes the next one longer
_SPREAD = timedelta(seconds=2)  # for every replica of the webhook to hear of a pause
_REFUSAL_GRACE = timedelta(seconds=8)  # pods that are created together may race for a quota
# A pod would be refused for these without the sidecar too.
_NOT_OUR_DOING = re.compile(r"serviceaccount \S+ not found|being terminated|requested: pods=1, ")


class _Harm(NamedTuple):
    blockage: Blockage
    wishes: str
    held_by: str | None = None  # the UID of what keeps the pause from ending


def surroundings(app: App, installation: Installation) -> str:
    """What decides the sidecar's shape, apart from the pod's own annotations."""
    sidecar = installation.sidecar_image or installation.image, installation.sidecar_resources
    pulling = installation.pull_policy, installation.pull_secrets
    return names.digest(sidecar, pulling, [(rule.name, rule.spec) for rule in app.rules])


def pause_for(
    app: App, wishes: str, installation: Installation, now: datetime
) -> InjectionPause | None:
    """The pause that keeps a new pod with these wishes from being injected."""
    pause = app.pause
    if pause and pause.holds(now) and wishes in pause.wishes:
        return pause if pause.surroundings == surroundings(app, installation) else None
    return None


def standing_refusals(app: App) -> list[RefusedWorkload]:
    """A workload that has made a pod since its last refusal may be short for another reason."""
    return [
        each
        for each in app.refused_workloads
        if not any(each.uid in pod.owners and pod.created > each.last_at for pod in app.pods)
    ]


def next_pause(app: App, installation: Installation, now: datetime) -> InjectionPause | None:
    """The app's pause as it should now be stored: begun, kept up, ended or forgotten."""
    pause, around = app.pause, surroundings(app, installation)
    if pause and pause.holds(now):
        if pause.surroundings != around or _another_sidecar_runs(app, pause):
            return pause.ended(now)
        return _kept_up(app, pause, now)
    harms = list(_harms(app, pause.until if pause else None, now))
    if not harms:
        return pause if pause and now < pause.until + _MEMORY else None
    earlier = pause.count if pause else 0
    first = InjectionPause(
        reason=harms[0].blockage.reason,
        message=harms[0].blockage.message,
        since=now,
        until=now + min(_FIRST_WAIT * 2 ** min(earlier, 10), _LONGEST_WAIT),
        count=earlier + 1,
        surroundings=around,
    )
    return _covering(first, harms, now)


def _kept_up(app: App, pause: InjectionPause, now: datetime) -> InjectionPause:
    present = {pod.uid for pod in app.pods} | {each.uid for each in standing_refusals(app)}
    held_by = [uid for uid in pause.held_by if uid in present]
    until = pause.until if held_by == pause.held_by else max(pause.until, now)
    pause = pause.model_copy(update={"held_by": held_by, "until": until})
    return _covering(pause, list(_harms(app, pause.since, now)), now)


def _covering(pause: InjectionPause, harms: list[_Harm], now: datetime) -> InjectionPause:
    wishes = sorted({*pause.wishes, *(harm.wishes for harm in harms)})
    held_by = sorted({*pause.held_by, *(harm.held_by for harm in harms if harm.held_by)})
    since = pause.since if wishes == pause.wishes else now
    return pause.model_copy(update={"wishes": wishes, "held_by": held_by, "since": since})


def _another_sidecar_runs(app: App, pause: InjectionPause) -> bool:
    """Whether a newer pod, with other annotations, has a sidecar that works."""
    newer = (pod for pod in app.pods if pod.created > pause.since)
    return any(it.status_url and not it.blockage and it.wishes not in pause.wishes for it in newer)


def _harms(app: App, after: datetime | None, now: datetime) -> Iterator[_Harm]:
    """How the sidecar blocks the app. Pods that we cannot replace count only since `after`."""
    for pod in app.pods:
        blockage = pod.blockage
        if blockage is None or now < blockage.counts_from:
            continue
        if _replaceable(pod) or after is None or blockage.counts_from > after:
            message = f"In the pod {pod.name}, {blockage.message}"
            held_by = pod.uid if pod.agent_started else None
            yield _Harm(blockage._replace(message=message), pod.wishes, held_by)
    for each in standing_refusals(app):
        due = each.first_at + _REFUSAL_GRACE
        recent = after is None or each.last_at > after
        if due <= now and recent and not _NOT_OUR_DOING.search(each.cause):
            yield _Harm(Blockage("PodsRefused", each.message, due), each.wishes, each.uid)


def _replaceable(pod: Pod) -> bool:
    """Whether we may delete the pod: its agent waits for us, and a controller will replace it."""
    return pod.has_controller and not pod.agent_started


def pods_to_replace(app: App, now: datetime) -> list[Pod]:
    pause = app.pause
    if pause is None or not pause.holds(now) or now <= pause.since + _SPREAD:
        return []
    # A pod made after the pause did not get its sidecar from us, so replacing it would not help.
    earlier = (pod for pod in app.pods if pod.created <= pause.since + _SPREAD)
    blocked = (pod for pod in earlier if pod.blockage and pod.blockage.counts_from <= now)
    return [pod for pod in blocked if pod.wishes in pause.wishes and _replaceable(pod)]


def must_idle(app: App) -> bool:
    """Whether our container has kept crashing in a pod that is still there."""
    return app.pause is not None and any(pod.uid in app.pause.held_by for pod in app.pods)
