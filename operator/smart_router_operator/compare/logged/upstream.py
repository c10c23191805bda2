"""Sends a logged request's copies to the one address that the user has named."""

import asyncio
import os
import re
from http import HTTPStatus
from urllib.parse import quote

from multidict import CIMultiDict
from yarl import URL

from smart_router.backoff import Backoff
from smart_router.dialects import DIALECTS
from smart_router.dialects.base import REFUSALS
from smart_router.engine.conversation import Reply
from smart_router.engine.edit import Edit
from smart_router.errors import InputError
from smart_router.proxy.outbound import UPSTREAM_ERRORS, Outbound
from smart_router.proxy.resending import whole_reply
from smart_router.proxy.sending import Sender
from smart_router.proxy.upstreams import BUILT_IN, parse_upstreams
from smart_router.rehearsal.copies import copy_of
from smart_router_operator.compare.logged.steps import LoggedStep

_KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "gemini": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}
# For each API: whose it is, its path, and the header that takes the key.
_APIS = {
    "chat": ("openai", "/chat/completions", "Authorization"),
    "responses": ("openai", "/responses", "Authorization"),
    "messages": ("anthropic", "/v1/messages", "x-api-key"),
    "gemini": ("gemini", "/v1beta/models/{}:generateContent", "x-goog-api-key"),
}
_VERSION = r"/v1\w*"
# A log seldom says how long the model thought, so there is room for that.
_OUTPUT_TOKENS = 8192
_RETRIES = 5
_FIRST_PAUSE_SECONDS = 2
_LONGEST_CALL_SECONDS = 600
_QUOTED_CHARACTERS = 300


def checked_url(url: str) -> str:
    return parse_upstreams([f"address={url}"])["address"]


class Upstream:
    def __init__(self, url: str) -> None:
        owners = (name for name, own in BUILT_IN.items() if URL(own).host == URL(url).host)
        self._owner = next(owners, "")  # who gets only its own key, whatever API the log is in
        self._name = self._owner or "upstream"
        self._outbound = Outbound({self._name: url})
        self._has_version = bool(re.search(f"{_VERSION}$", url))
        self.latest_refusal = ""

    async def send(self, step: LoggedStep, edit: Edit) -> Reply:
        """Raises where no later step would fare better, so that none is lost to a passing fault."""
        sender, pauses = self._sender(step), Backoff(_FIRST_PAUSE_SECONDS, 60)
        for left in reversed(range(_RETRIES + 1)):
            try:
                async with asyncio.timeout(_LONGEST_CALL_SECONDS), await sender.send(edit) as got:
                    if got.status == HTTPStatus.OK or got.status in REFUSALS:
                        reply = await whole_reply(got, sender.dialect)
                        if reply.refusal:
                            self.latest_refusal = self._quoted(reply.refusal.text, step)
                        return reply
                    said = self._quoted(await got.text(errors="replace"), step)
            except UPSTREAM_ERRORS as error:
                raise InputError(f"--upstream did not answer ({type(error).__name__})") from error
            if got.status < HTTPStatus.TOO_MANY_REQUESTS or not left:
                break
            await asyncio.sleep(pauses.next())
        advice = {
            HTTPStatus.UNAUTHORIZED.value: f" The key is taken from {self._variables(step)[0]}.",
            HTTPStatus.NOT_FOUND.value: " Give the base URL that your SDK uses, and check --model.",
        }
        raise InputError(f"--upstream answered {got.status}: {said}{advice.get(got.status, '')}")

    async def close(self) -> None:
        await self._outbound.close()

    def _sender(self, step: LoggedStep) -> Sender:
        api, model = step.exchange.api, step.exchange.model
        _, path, key_header = _APIS[api]
        headers = CIMultiDict({"Content-Type": "application/json"})
        if key := self._key(step):
            headers[key_header] = f"Bearer {key}" if key_header == "Authorization" else key
        if api == "messages":
            headers["anthropic-version"] = "2023-06-01"
        path = path.format(quote(model.rpartition("/")[2], safe=""))
        path = re.sub(f"^{_VERSION}", "", path) if self._has_version else path
        target = self._outbound.target(f"/{self._name}{path}")
        assert target
        request, _ = copy_of(api, step.exchange.request, _OUTPUT_TOKENS)
        heard = step.scene.conversation
        return Sender(self._outbound, target, headers, DIALECTS[api], request, heard, [])

    def _variables(self, step: LoggedStep) -> tuple[str, ...]:
        return _KEY_VARIABLES[self._owner or _APIS[step.exchange.api][0]]

    def _key(self, step: LoggedStep) -> str:
        return next(filter(None, map(os.environ.get, self._variables(step))), "").strip()

    def _quoted(self, text: str, step: LoggedStep) -> str:
        text = text.replace(key, "[key]") if (key := self._key(step)) else text
        return " ".join(text.split())[:_QUOTED_CHARACTERS]
