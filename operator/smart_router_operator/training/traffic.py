"""What an agent's sessions are like."""

from collections.abc import Sequence
from statistics import fmean, median

from smart_router.protocol import Session
from smart_router.routing.cost import SessionShape
from smart_router.session.record import is_whole
from smart_router_operator.replay.script import Script, sessions_per_lifetime


def measure_traffic(scripts: Sequence[Script], history: Sequence[Session]) -> SessionShape:
    """`scripts` are some of the sessions of `history`, whose times show how busy the agent is."""
    # A session that was cut short would make sessions look shorter than they are.
    whole = [script for script in scripts if is_whole(script.session)] or scripts
    steps = fmean(len(script.beats) for script in whole)
    lasts = [script.beats[-1] for script in whole]
    said = fmean(last.conversation + last.results + last.output for last in lasts)
    return SessionShape(
        instruction_tokens=median(script.instruction for script in whole),
        tokens_per_call=max(said / steps, 1),
        model_calls=steps,
        sessions_per_lifetime=sessions_per_lifetime(history),
    )
