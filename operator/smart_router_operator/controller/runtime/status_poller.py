"""Asks sidecars what they serve: often while they disagree with the rollout, otherwise seldom."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import aiohttp

from smart_router.backoff import Backoff
from smart_router.storage.rollout import Rollout, SidecarStatus
from smart_router_operator.controller.state import App, AppKey, Pod, Sighting
from smart_router_operator.controller.status.serving_pods import lags

_FIRST_PAUSE_SECONDS = 0.3
_PAUSE_GROWTH = 1.3
_ROUND_SECONDS = 20
_MAX_ANSWER_BYTES = 16_384


@dataclass
class _Following:
    pods: dict[str, Pod]
    rollout: Rollout
    news: asyncio.Event = field(default_factory=asyncio.Event)
    sightings: dict[str, Sighting] | None = None  # None until the first round has ended

    def settled(self, pod: Pod) -> bool:
        seen = (self.sightings or {}).get(pod.uid)
        if seen is None or seen.status.error:
            return False
        return seen.rollout == pod.rollout and not lags(seen, self.rollout)


class StatusPoller:
    def __init__(self, changed: Callable[[Iterable[AppKey]], None]) -> None:
        self._changed = changed
        self._apps: dict[AppKey, _Following] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=200, force_close=True),
            # No total, which would count the wait for a free connection.
            timeout=aiohttp.ClientTimeout(sock_connect=2, sock_read=3),
            auto_decompress=False,
        )

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._http.close()

    def sightings(self, app: App) -> dict[str, Sighting] | None:
        """None if there are sidecars to ask, and they have not been asked yet."""
        asked = {pod.uid for pod in app.pods if pod.status_url}
        following = self._apps.get(app.key)
        if following is None or following.sightings is None:
            return None if asked else {}
        return {uid: seen for uid, seen in following.sightings.items() if uid in asked}

    def follow(self, app: App, rollout: Rollout) -> None:
        pods = {pod.uid: pod for pod in app.pods if pod.status_url}
        following = self._apps.get(app.key)
        if following and (following.pods, following.rollout) != (pods, rollout):
            following.pods, following.rollout = pods, rollout
            following.news.set()
        elif pods and not following:
            self._apps[app.key] = _Following(pods, rollout)
            task = asyncio.create_task(self._poll(app.key))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _poll(self, key: AppKey) -> None:
        following, next_round = self._apps[key], 0.0
        pauses = Backoff(_FIRST_PAUSE_SECONDS, _ROUND_SECONDS, _PAUSE_GROWTH)
        while pods := list(following.pods.values()):
            following.news.clear()
            if time.monotonic() >= next_round:
                next_round = time.monotonic() + _ROUND_SECONDS
            else:
                pods = [pod for pod in pods if not following.settled(pod)]
            if await self._look(following, pods):
                self._changed([key])
                pauses.reset()
            until_round = max(next_round - time.monotonic(), _FIRST_PAUSE_SECONDS)
            settled = all(map(following.settled, following.pods.values()))
            if await wait(
                following.news, until_round if settled else min(pauses.next(), until_round)
            ):
                pauses.reset()
                await asyncio.sleep(pauses.next())  # time for the kubelet and the sidecar to act
        del self._apps[key]

    async def _look(self, following: _Following, pods: list[Pod]) -> bool:
        """Whether anything is new."""
        before = following.sightings
        answers = await asyncio.gather(*map(self._ask, pods))
        merged = (before or {}) | {pod.uid: it for pod, it in zip(pods, answers, strict=True)}
        following.sightings = {
            uid: it for uid, it in merged.items() if it and uid in following.pods
        }
        return following.sightings != before

    async def _ask(self, pod: Pod) -> Sighting | None:
        """Whatever listens there is the tenant's, so its answer is bounded and leads nowhere."""
        try:
            async with self._http.get(pod.status_url or "", allow_redirects=False) as response:
                if (
                    response.status != 200
                    or not 0 < (response.content_length or 0) < _MAX_ANSWER_BYTES
                ):
                    return None
                async with asyncio.timeout(3):
                    answer = await response.read()
            return Sighting(SidecarStatus.model_validate_json(answer), pod.rollout)
        except (aiohttp.ClientError, OSError, ValueError):
            return None


async def wait(event: asyncio.Event, seconds: float | None) -> bool:
    """Whether the event came in time."""
    try:
        async with asyncio.timeout(seconds):
            return await event.wait()
    except TimeoutError:
        return False
