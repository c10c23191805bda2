"""Plays each script through the engine, as the plugin and the proxy would have served it.

An adviser stands in for the sidecar. A stand-in for the model repeats the recorded calls, and
first asks for any tool that it lacks. History holds sizes and few words, so the conversation that
the engine sees has the user's messages and the calls, and the sizes come from the script.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Any, Protocol

from smart_router.dialects import DIALECTS
from smart_router.engine.conversation import (
    Abilities,
    Conversation,
    Marks,
    Message,
    Reply,
    ToolCall,
    Toolset,
    compact,
)
from smart_router.engine.dialogue import Context, Dialogue, Identity
from smart_router.engine.edit import Edit, HandOver, HiddenStep
from smart_router.engine.questions import Question
from smart_router.engine.step import model_step
from smart_router.protocol import (
    CHARS_PER_TOKEN,
    FIND_TOOLS,
    CacheLoss,
    Mode,
    Reason,
    RouteReply,
    RouteRequest,
    SearchReply,
    TopUp,
    TopUpReply,
    TopUpRequest,
)
from smart_router.providers.families import family_of
from smart_router.routing.cost import WRAPPING_TOKENS
from smart_router.routing.outcome import MenuChoice
from smart_router.server.deciding.policy import Policy
from smart_router.session.arms import Split
from smart_router.storage.rollout import LiveGeneration, Rollout
from smart_router_operator.replay.meter import Play, Sent
from smart_router_operator.replay.script import Beat, Script

_ON_TRIAL = LiveGeneration(name="trial", artifact="", sha256="")
_STOOD_IN = "."  # for words that history does not hold


class Adviser(Protocol):
    """Answers what a front end asks its sidecar."""

    def route(self, script: Script, request: RouteRequest) -> MenuChoice: ...

    def top_up(self, script: Script, request: TopUpRequest) -> list[str]: ...


def trial_rollout(routed_share: float = 1, **settings: Any) -> Rollout:
    """An active rollout with no controls. `settings` are its other fields."""
    split = Split(mode=Mode.ACTIVE, route_fraction=routed_share, holdout_fraction=0)
    return Rollout(split=split, **settings)


def play(scripts: Sequence[Script], adviser: Adviser, rollout: Rollout) -> list[Play]:
    """Every script is played as a routed session, whatever the rollout's split."""
    in_service = {"split": trial_rollout().split, "generation": _ON_TRIAL}
    policy = Policy(rollout.model_copy(update=in_service), _ON_TRIAL)
    agents = {
        tools: (Toolset(tools.by_name), Context(policy.state()))
        for tools in {script.tools for script in scripts}
    }
    return [_Player(each, adviser, policy, *agents[each.tools]).play() for each in scripts]


class _Player:
    def __init__(
        self, script: Script, adviser: Adviser, policy: Policy, tools: Toolset, context: Context
    ) -> None:
        self._script, self._adviser, self._policy = script, adviser, policy
        self._tools, self._context = tools, context
        self._dialogue = Dialogue(Identity(script.session.id, script.session.agent))
        self._play = Play(script, tools.tokens, can_ask=policy.rollout.recovery)
        self._messages: list[Message] = []

    def play(self) -> Play:
        script, played = self._script, self._play
        for beat in script.beats:
            turns = script.session.turns
            said = Message("user", turns[beat.turn].user if turns else "")
            self._messages.append(Message("tool", results=_STOOD_IN) if beat.step else said)
            self._step(beat)
        played.top_up = self._dialogue.state.top_up
        played.keeps_cache = self._dialogue.turn.cache_kept
        return played

    def _step(self, beat: Beat) -> None:
        played, number = self._play, len(self._messages)
        calls = tuple(ToolCall(f"{number}.{n}", name, "{}") for n, name in enumerate(beat.calls))
        step = model_step(self._dialogue, self._conversation(beat), self._context)
        already_handed = len(self._dialogue.state.handed)
        edits: list[Edit] = []
        answer: object = None
        with suppress(StopIteration):
            while True:
                asked = step.send(answer)
                if not isinstance(asked, Edit):
                    answer = self._advice(asked, beat)
                    continue
                answer = Reply(text=_STOOD_IN, calls=calls)
                if not edits:
                    played.handed.append(self._dialogue.state.handed[already_handed:])
                    played.lacked.append(lacked := self._lacked(beat, asked))
                    wanted = " ".join(dict.fromkeys([*lacked, *beat.recorded.found]))
                    if wanted and any(tool.name == FIND_TOOLS for tool in asked.added):
                        search = ToolCall(f"{number}.", FIND_TOOLS, {"query": wanted})
                        answer = Reply(calls=(search,), verbatim=_STOOD_IN)
                edits.append(asked)
        self._note(beat, edits)
        self._messages.append(Message("assistant", _STOOD_IN, calls))

    def _conversation(self, beat: Beat) -> Conversation:
        script = self._script
        model = script.profile.model or ""
        is_marked = CacheLoss.NO_MARKS not in script.losses_at(beat)
        return Conversation(
            model=model,
            abilities=_abilities(script.session.api, model),
            tools=self._tools,
            instruction="",
            messages=self._messages,
            marks=Marks(instruction=is_marked, conversation=is_marked),
        )

    def _lacked(self, beat: Beat, edit: Edit) -> list[str]:
        handed = self._dialogue.state.handed
        return [n for n in dict.fromkeys(beat.calls) if n in edit.withheld and n not in handed]

    def _advice(self, question: Question, beat: Beat) -> RouteReply | TopUpReply | SearchReply:
        script = self._script
        prompt = round(script.instruction + beat.conversation + beat.results)
        known = {"instruction": script.session.instruction, "prompt_tokens": prompt}
        if isinstance(question, RouteRequest):
            known["prompt_tokens"] = prompt + round(self._tools.tokens)
            return self._route(question.model_copy(update=known))
        if isinstance(question, TopUpRequest):
            return TopUpReply(tools=self._top_up(question.model_copy(update=known), beat))
        return SearchReply(tools=list(self._play.lacked[-1]))

    def _route(self, request: RouteRequest) -> RouteReply:
        played, choice = self._play, self._adviser.route(self._script, request)
        played.choice, played.menu, played.warm = choice, choice.menu, choice.warm
        reply = self._policy.decide(request, choice, datetime.now(UTC), suspended=False)
        if choice.reason is Reason.ROUTED:
            return reply
        return reply.model_copy(update={"menu": None, "widest": choice.menu})

    def _top_up(self, request: TopUpRequest, beat: Beat) -> list[str]:
        """For a turn whose text history lacks, what was handed over at the time stands in."""
        session = self._script.session
        if not request.message.strip():
            if session.menu is not None and session.top_up is not TopUp.NONE:
                return beat.recorded.handed
            self._play.unread.add(beat.turn)
        return self._adviser.top_up(self._script, request)

    def _note(self, beat: Beat, edits: Sequence[Edit]) -> None:
        played, last = self._play, edits[-1]
        place = len(self._messages) - 1
        handed, in_all = (
            sum(map(self._tokens_in, edit.after.get(place, ()))) for edit in (edits[0], last)
        )
        dispatched = sum(name in last.withheld for name in beat.calls) if last.dispatcher else 0
        sent = Sent(
            prefix=last.withheld or None,
            declared=last.declared_tokens(self._tools),
            handed=handed,
            hidden=len(edits) - 1,
            found=in_all - handed,
            wrapping=dispatched * WRAPPING_TOKENS,
        )
        played.sent.append(sent)
        played.dispatched += dispatched

    def _tokens_in(self, addition: HandOver | HiddenStep) -> float:
        if isinstance(addition, HandOver):
            text, loads = addition.text, list(addition.loads)
        else:
            text = "".join(compact(result.content) for result in addition.results)
            loads = [name for result in addition.results for name in result.loads]
        return len(text) / CHARS_PER_TOKEN + sum(self._tools.sizes[name] for name in loads)


@cache
def _abilities(api: str | None, model: str) -> Abilities:
    """Where history does not name the API, it is taken to be the model's usual one."""
    family = family_of(model)
    if api is None:
        api = "messages" if family.caches_on_request else "chat"
    if api not in DIALECTS:
        return Abilities(
            api, binds_prefix=family.binds_prefix, takes_marks=family.caches_on_request
        )
    dialect = DIALECTS[api]
    abilities = dialect.read({dialect.conversation_key: []}, model).abilities
    return replace(abilities, keeps_ids=True)  # the stand-in's calls all have ids
