"""Keeps each agent's `SessionState` in ADK's session state, where every replica finds it.

A write through the callback's context would be lost if the model call failed. So the state rides
on the next event that is stored, and gets an event of its own only if there is none.
"""

from itertools import takewhile

from google.adk.agents.invocation_context import InvocationContext
from google.adk.events.event import Event
from google.adk.events.event_actions import EventActions
from google.adk.sessions.session import Session
from pydantic import ValidationError

from smart_router.adk.turns import AgentTurn, Run
from smart_router.engine.dialogue import Dialogue, Identity
from smart_router.engine.state import SessionState
from smart_router.protocol import Wire, short_hash
from smart_router.session.key import owner_of
from smart_router.session.text import well_formed

_PREFIX = "smart_router:"  # a key with a colon passes any state schema


class _Stored(Wire):
    # ADK's state gets copied between sessions, and ours must not travel with it.
    session: str
    owner: str
    birth: str
    state: SessionState


def turn_of(run: Run, agent: str) -> AgentTurn:
    """The agent's turn in this invocation, which begins with what the session has stored."""
    if agent not in run.turns:
        session = well_formed(run.session.id)
        root = well_formed(run.parent.id) if run.parent else None
        identity = Identity(session, agent, owner(run.session), birth(run), root)
        stored = _stored(run.session, _PREFIX + agent)
        state = stored.state if stored and stored.birth == identity.birth else SessionState()
        run.turns[agent] = AgentTurn(Dialogue(identity, state), state)
    return run.turns[agent]


def _stored(session: Session, key: str) -> _Stored | None:
    """None unless it is this session's and well formed, since callers can write to state too."""
    try:
        stored = _Stored.model_validate(session.state.get(key))
    except ValidationError:
        return None
    is_ours = (stored.session, stored.owner) == (well_formed(session.id), owner(session))
    return stored if is_ours else None


def owner(session: Session) -> str:
    return owner_of(well_formed(session.user_id))


def birth(run: Run) -> str:
    """From the first event. What we stored earlier has it, in case that event is not loaded.

    State that is older than the whole conversation was copied from a deleted session.
    """
    events = standing_events(run.root)
    keys = [key for event in events for key in event.actions.state_delta]
    if run.trimmed or any(event.content and event.content.role == "model" for event in events):
        keys += run.root.state
    for key in keys:
        if key.startswith(_PREFIX) and (stored := _stored(run.root, key)):
            return stored.birth
    return short_hash(events[0].id)[:8] if events else ""


def standing_events(session: Session) -> list[Event]:
    """Without those that a rewind took back."""
    events: list[Event] = []
    for event in session.events:
        if undone := event.actions.rewind_before_invocation_id:
            events = list(takewhile(lambda each: each.invocation_id != undone, events))
        else:
            events.append(event)
    return events


def has_spoken(session: Session, agent: str) -> bool:
    """Whether the agent has already called the model, with a list that we did not see."""
    own = (event for event in standing_events(session) if event.author == agent)
    # A canned greeting from a callback has none of these.
    return any(
        e.error_code or e.usage_metadata or e.model_version or e.get_function_calls() for e in own
    )


def save_with(run: Run, event: Event) -> None:
    if not event.partial:
        event.actions.state_delta.update(delta := _take_unsaved(run))
        run.saving |= delta


async def save_now(run: Run, context: InvocationContext) -> None:
    # Another plugin may have replaced the event that the state rode on.
    lost = {key: each for key, each in run.saving.items() if run.session.state.get(key) != each}
    run.saving = {}
    if delta := lost | _take_unsaved(run):
        # From "user", as ADK's own state-only events are, so it has no say in who speaks next.
        event = Event(
            invocation_id=context.invocation_id,
            author="user",
            actions=EventActions(state_delta=delta),
        )
        await context.session_service.append_event(context.session, event)


def _take_unsaved(run: Run) -> dict[str, object]:
    delta: dict[str, object] = {}
    # An AgentTool's session ends with its invocation, and its state flows into the parent's.
    if run.parent is None:
        for agent, turn in run.turns.items():
            if turn.unsaved:
                who, turn.saved = turn.dialogue.identity, turn.dialogue.state
                stored = _Stored(
                    session=who.session, owner=who.owner, birth=who.birth, state=turn.saved
                )
                delta[_PREFIX + agent] = stored.model_dump(mode="json", exclude_defaults=True)
    return delta
