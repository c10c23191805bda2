"""What an agent's sessions are like, and what its model charges."""

from collections.abc import Sequence
from statistics import fmean, median

from smart_router.protocol import Session
from smart_router.providers.pricing import Pricing
from smart_router.providers.profiles import Profile, profile_for
from smart_router.routing.cost import SessionShape
from smart_router.session.work import is_whole
from smart_router_operator.replay.script import Script, sessions_per_lifetime, usual_model


def profile_of(sessions: Sequence[Session], pricing: Pricing) -> Profile:
    """Of the model that the sessions mostly used."""
    return profile_for(usual_model(sessions), pricing)


def measure_traffic(scripts: Sequence[Script], history: Sequence[Session]) -> SessionShape:
    """`scripts` are some of the sessions of `history`, whose times show how busy the agent is."""
    # A session that was cut short would make sessions look shorter than they are.
    whole = [script for script in scripts if is_whole(script.session)] or scripts
    steps = fmean(len(script.beats) for script in whole)
    said = fmean(each.beats[-1].conversation + each.beats[-1].results for each in whole)
    return SessionShape(
        instruction_tokens=median(script.instruction for script in whole),
        tokens_per_call=max(said / steps, 1),
        model_calls=steps,
        sessions_per_lifetime=sessions_per_lifetime(history),
    )
