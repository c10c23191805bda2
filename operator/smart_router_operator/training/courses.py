"""Sessions step by step, as the forecaster meets them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from smart_router.routing.arrays import Floats, Ints, padded
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.reading.message import EmbeddedMessage
from smart_router.routing.scoring.forecast import Forecaster, Position, Reading
from smart_router.routing.scoring.precedents import Precedents, placed
from smart_router_operator.replay.script import Beat, Script

Embed = Callable[[Sequence[str]], list[EmbeddedMessage]]

_MOST_STEPS = 64  # of one session, which must not crowd out the others
_MOST_TOOLS = 24  # that one past session can vote for


@dataclass(frozen=True, eq=False)
class Course:
    script: Script
    messages: list[EmbeddedMessage]  # one for each turn
    reader: Forecaster  # which knows no history

    @property
    def instruction(self) -> str:
        instruction = self.script.session.instruction
        return instruction.digest if instruction else ""

    @property
    def has_its_text(self) -> bool:
        """False if a later turn called a tool and history kept the text of no later turn."""
        later = self.script.session.turns[1:]
        return any(turn.user for turn in later) or not any(turn.calls for turn in later)

    @cached_property
    def steps(self) -> list[tuple[Beat, Position]]:
        steps, called = [], list[str]()
        for beat in self.script.beats[:_MOST_STEPS]:
            prompt = self.script.instruction + beat.conversation + beat.results
            steps.append((beat, Position(beat.turn, beat.step, called, prompt_tokens=prompt)))
            called = [*called, *beat.calls]
        return steps

    def readings(self, precedents: Precedents) -> list[Reading]:
        """One for each turn."""
        opening = self.messages[0].meaning
        return [
            replace(reading, voters=precedents.voters(opening, message.meaning, self.instruction))
            for message, reading in zip(self.messages, self._of_the_text, strict=True)
        ]

    @cached_property
    def _of_the_text(self) -> list[Reading]:
        before = [None, *(message if message.original else None for message in self.messages)]
        return list(map(self.reader.read, self.messages, before))


def courses_of(scripts: Sequence[Script], catalog: IndexedCatalog, embed: Embed) -> list[Course]:
    texts = [
        [turn.user for turn in each.session.turns[: each.beats[:_MOST_STEPS][-1].turn + 1]]
        for each in scripts
    ]
    messages, reader = iter(embed([text for own in texts for text in own])), Forecaster(catalog)
    return [
        Course(script, list(islice(messages, len(own))), reader)
        for script, own in zip(scripts, texts, strict=True)
    ]


def within(steps: int, scripts: Sequence[Script]) -> int:
    """How many of the scripts, from the first, it takes to reach that many steps."""
    lengths = [min(len(script.beats), _MOST_STEPS) for script in scripts]
    return min(int(np.searchsorted(np.cumsum(lengths), steps)) + 1, len(scripts))


def precedents_of(courses: Sequence[Course], centre: Floats, projection: Floats) -> Precedents:
    tools = sorted({name for course in courses for name in course.script.needed})
    column = {name: at for at, name in enumerate(tools)}
    instructions = sorted({course.instruction for course in courses})
    openings = np.cumsum([0, *(len(course.messages) for course in courses[:-1])], dtype=np.int32)

    def ballots(names: Iterator[Sequence[str]]) -> Ints:
        rows = [[column[name] for name in dict.fromkeys(own)][:_MOST_TOOLS] for own in names]
        return padded(rows, fill=len(tools))

    steps = [
        (
            session,
            openings[session] + beat.turn,
            not beat.step,
            min(len(set(position.called)), _MOST_TOOLS),
            column[position.called[-1]] if position.called else len(tools),
        )
        for session, course in enumerate(courses)
        for beat, position in course.steps
    ]
    session, message, opens_turn, done, latest = np.array(steps, np.int32).T.copy()
    meanings = np.array([message.meaning for course in courses for message in course.messages])
    return Precedents(
        tools=tools,
        instructions=instructions,
        centre=centre,
        projection=projection,
        messages=placed(meanings, centre, projection),
        opening=openings,
        instruction=np.searchsorted(instructions, [course.instruction for course in courses]),
        order=ballots([n for beat, _ in each.steps for n in beat.calls] for each in courses),
        session=session,
        message=message,
        opens_turn=opens_turn == 1,
        done=done,
        latest=latest,
        calls=ballots(beat.calls for course in courses for beat, _ in course.steps),
    )
