"""Swaps the results of the named tools for compressed ones, in the outgoing request only.

The session keeps its originals. So callbacks, analytics and the caller see what they always saw,
and without this setting the very next request is as it would have been.
"""

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from google.adk.agents.invocation_context import InvocationContext
from google.adk.models.llm_request import LlmRequest
from google.genai import types

from smart_router import optimize
from smart_router.client.advisor import RunningStep
from smart_router.client.notices import Notices
from smart_router.client.outbox import Outbox
from smart_router.engine.dialogue import Dialogue, TurnRecord
from smart_router.engine.edit import Edit
from smart_router.engine.plan import declaration_limit
from smart_router.optimize import OptimizeConfig, Optimized, OptimizeError, ToolPolicy
from smart_router.optimize.selection import reason_to_withhold, reason_unfit
from smart_router.protocol import RETRIEVE_ORIGINAL, Mode, Reason, short_hash
from smart_router.results.envelope import Compressed, RetrieveOriginal, Sent, text_of
from smart_router.results.session_pool import PooledSession, RunScope, SessionPool

# Work goes on past the model call's deadline, so that a slow start still ends in a warm Headroom.
# One that has not answered this much later is stuck.
_STUCK_SECONDS = 30
_CLOSING_SECONDS = 3  # ADK gives a plugin five in all
_BROKEN = (optimize.Reason.FAILED, optimize.Reason.TIMEOUT, optimize.Reason.INVALID_REPLY)

Job = asyncio.Task[Compressed | None]


@dataclass(frozen=True)
class _Result:
    part: types.Part  # the request's own copy; what it holds is shared with the session
    original: types.FunctionResponse
    text: str
    policy: ToolPolicy
    handle: str
    new: bool  # the model has not seen it yet


class ResultCompression:
    def __init__(self, config: OptimizeConfig, outbox: Outbox, notices: Notices) -> None:
        self._outbox = outbox
        self._notices = notices
        self._seconds = config.deadline_seconds
        self._headrooms = SessionPool(config)
        self._sent = Sent()
        self._jobs: dict[Job, TurnRecord] = {}
        self._policies: dict[str, ToolPolicy] = {}
        for name, policy in config.tools.items():
            if reason := reason_to_withhold(policy.origin, policy.allow_external):
                notices.warn(
                    f"The results of {name!r} are not compressed ({reason}). That takes"
                    " allow_external=True and an origin other than SHELL, CLI or UNKNOWN."
                )
            else:
                self._policies[name] = policy

    async def apply(
        self, step: RunningStep, edit: Edit, context: InvocationContext, request: LlmRequest
    ) -> None:
        dialogue, policy = step.dialogue, step.context.policy
        if policy is None or policy.mode is Mode.DISABLED:
            return
        session = dialogue.identity.root or context.session.id
        scope = RunScope(context.app_name, context.user_id, session)
        if dialogue.state.reason is Reason.SHADOW:
            self._measure(dialogue.turn, scope, request)
        elif dialogue.state.treated(policy) and self._suits(step, edit):
            await self._compress(dialogue.turn, scope, request)

    async def settle(self, dialogues: Collection[Dialogue]) -> None:
        """Waits for what shadow is still measuring, so that the turns' history has it."""
        shadowed = [each.turn for each in dialogues if each.state.reason is Reason.SHADOW]
        jobs = [job for job, turn in self._jobs.copy().items() if any(turn is t for t in shadowed)]
        if jobs:
            await asyncio.wait(jobs, timeout=self._seconds)

    async def close(self) -> None:
        await self._headrooms.close(_CLOSING_SECONDS)

    def _suits(self, step: RunningStep, edit: Edit) -> bool:
        """Whether the request has a use for the retrieval tool, and room for it."""
        conversation, tools = step.conversation, step.conversation.tools
        usable = tools.prunable if edit.dispatcher else tools.prunable - edit.withheld
        if self._policies.keys().isdisjoint(usable):
            return False
        limit = declaration_limit(step.context.policy, conversation)
        if tools.has(RETRIEVE_ORIGINAL):
            obstacle = f"it has a tool of its own named {RETRIEVE_ORIGINAL}"
        elif conversation.abilities.binds_prefix:
            obstacle = "its model would refuse the conversation once compression stopped"
        elif limit and tools.count >= limit and not step.dialogue.state.pruning:
            obstacle = "it is sent as many declarations as the model takes"
        else:
            return True
        agent = step.dialogue.identity.agent
        self._notices.warn(f"Nothing is compressed for the agent {agent!r}: {obstacle}.")
        return False

    def _measure(self, turn: TurnRecord, scope: RunScope, request: LlmRequest) -> None:
        """Beside the model call, which does not wait for it."""

        def credit(job: Job) -> None:
            if not job.cancelled() and (compressed := job.result()):
                turn.optimized_tokens += compressed.tokens_saved

        for result in self._results(scope, request):
            if result.new:
                self._start(turn, scope, result).add_done_callback(credit)

    async def _compress(self, turn: TurnRecord, scope: RunScope, request: LlmRequest) -> None:
        results = list(self._results(scope, request))
        versions = await self._versions(turn, scope, results)
        retrieval = RetrieveOriginal(self._outbox)
        request.append_tools([retrieval])  # from the first call on, so the prefix never changes
        for result in results:
            compressed = versions[result.handle]
            retrieval.hold(result.handle, result.original.response, compressed)
            if compressed:
                swap = {"response": compressed.response(result.handle)}
                result.part.function_response = result.original.model_copy(update=swap)
                turn.optimized_tokens += compressed.tokens_saved if result.new else 0

    async def _versions(
        self, turn: TurnRecord, scope: RunScope, results: list[_Result]
    ) -> dict[str, Compressed | None]:
        """What to send, by handle. Results that another replica compressed are done again."""
        versions = self._sent.recall([result.handle for result in results])
        unseen = {result.handle: result for result in results if result.handle not in versions}
        jobs = {handle: self._start(turn, scope, result) for handle, result in unseen.items()}
        if jobs:
            done, late = await asyncio.wait(jobs.values(), timeout=self._seconds)
            for handle, job in jobs.items():
                compressed = job.result() if job in done and not job.cancelled() else None
                versions[handle] = self._sent.remember(handle, compressed)
            if late:
                self._outbox.count("optimize_late", len(late))
                self._notices.warn("Headroom missed deadline_seconds; a result was left as it is.")
        return versions

    def _results(self, scope: RunScope, request: LlmRequest) -> Iterator[_Result]:
        new = True
        for content in reversed(request.contents):
            new = new and content.role != "model"
            for part in content.parts or ():
                original = part.function_response
                if original is None or not (policy := self._policies.get(original.name or "")):
                    continue
                if (text := text_of(original.response)) and not reason_unfit(text):
                    handle = short_hash(f"{scope!r}{original.name!r}{text}")
                    yield _Result(part, original, text, policy, handle, new)

    def _start(self, turn: TurnRecord, scope: RunScope, result: _Result) -> Job:
        job = asyncio.create_task(self._attempt(scope, result))
        self._jobs[job] = turn
        job.add_done_callback(self._jobs.pop)
        return job

    async def _attempt(self, scope: RunScope, result: _Result) -> Compressed | None:
        if not (headroom := self._headrooms.of(scope)):
            self._outbox.count("optimize_full")
            self._notices.warn("max_open_scopes was reached; a result was left as it is.")
            return None
        try:
            answer = await self._ask(headroom, result)
        except Exception as error:
            # Only our own messages are known to hold no content and no credentials.
            cause = str(error) if isinstance(error, OptimizeError) else type(error).__name__
            self._give_up(headroom, cause)
            return None
        if answer.reason in _BROKEN:
            self._give_up(headroom, answer.reason)
            return None
        compressed = Compressed.of(answer)
        left = "optimize_lossy" if answer.reason is optimize.Reason.LOSSY else "optimize_unchanged"
        self._outbox.count("optimize_compressed" if compressed else left)
        return compressed

    async def _ask(self, headroom: PooledSession, result: _Result) -> Optimized:
        seconds = self._seconds + _STUCK_SECONDS
        async with asyncio.timeout(seconds), headroom.use() as optimizer:
            return await optimizer.optimize(
                result.text,
                origin=result.policy.origin,
                tenant=headroom.scope.tenant,
                run=headroom.scope.run,
                allow_external=result.policy.allow_external,
                allow_lossy=result.policy.allow_lossy,
                deadline_seconds=seconds,
            )

    def _give_up(self, headroom: PooledSession, cause: str) -> None:
        headroom.close()  # the scope's next result gets a new one
        self._outbox.count("optimize_failed")
        self._notices.warn(f"A result was left as it is, because Headroom failed: {cause}")
