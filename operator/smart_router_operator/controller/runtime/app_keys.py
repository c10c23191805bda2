"""Makes each app's key, with which all of its sidecars derive the same ids from content.

The operator may create Secrets, and can neither read nor change them. So it cannot look for a key.
It offers a new one, which the API server refuses if there is one. The Secret has no owner, since
an app's pods may come before its resources and outlast them.
"""

import logging
import secrets
from datetime import datetime, timedelta

from smart_router.protocol import SECRET_VARIABLE
from smart_router_operator.api import names
from smart_router_operator.controller.state import App, AppKey
from smart_router_operator.controller.writes import create
from smart_router_operator.kube.client import ApiError, AsyncCluster
from smart_router_operator.kube.requests import Kind

# A refused Secret still counts against a ResourceQuota for some minutes, so offers are few.
_PAUSE = timedelta(minutes=1)
_log = logging.getLogger(__name__)


class AppKeys:
    def __init__(self, api: AsyncCluster) -> None:
        self._api = api
        self._offered_at: dict[AppKey, datetime] = {}

    async def provide(self, app: App, now: datetime) -> None:
        """Offers one when the app appears, and again for a later pod, in case it was deleted."""
        pods, last = [pod for pod in app.pods if pod.injected], self._offered_at.get(app.key)
        if not (pods or app.holdout or app.generations or app.new):
            self._offered_at.pop(app.key, None)
        elif last is None or any(last + _PAUSE < pod.created <= now for pod in pods):
            self._offered_at[app.key] = now
            await self._offer(app.key)

    async def _offer(self, app: AppKey) -> None:
        secret = {
            "metadata": {"name": names.key_name(app.name), "labels": names.own_labels(app.name)},
            "stringData": {SECRET_VARIABLE: secrets.token_hex(32)},
        }
        try:
            await self._api.write(app.namespace, create(Kind.SECRET, secret))
        except ApiError as error:
            if error.is_passing:
                del self._offered_at[app]
            if error.status != 409:
                _log.warning("%s/%s has no key, so each sidecar makes its own: %s", *app, error)
