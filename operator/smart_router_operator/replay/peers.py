"""What a team could do without us: send one list, or turn on its provider's tool search."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from smart_router_operator.replay.meter import Meter, Play, Sent
from smart_router_operator.replay.script import Catalog, Script, task_numbers

KEPT_LOADED = (0, 5, 10, 20)  # how many of its commonest tools a team might always declare
FOUND_BY_A_SEARCH = 5


def full_list(script: Script, tokens: float, *, keeps_cache: bool = False) -> Play:
    steps = len(script.beats)
    return Play(
        script,
        tokens,
        sent=[Sent(None, tokens)] * steps,
        handed=[()] * steps,
        lacked=[()] * steps,
        keeps_cache=keeps_cache,
    )


def with_lists(scripts: Sequence[Script], lists: Iterable[Collection[str] | None]) -> list[Play]:
    """Each session keeps its list, and has no way to get more. None is the full list."""

    @cache
    def declaring(tools: Catalog, names: frozenset[str]) -> Sent:
        is_all = names.issuperset(tools.tokens)
        return Sent(None if is_all else names, sum(tools.tokens.get(name, 0) for name in names))

    plays = []
    for script, names in zip(scripts, lists, strict=True):
        play = full_list(script, script.tools.total)
        if names is not None:
            play.menu = menu = frozenset(names)
            play.sent = [declaring(script.tools, menu)] * len(script.beats)
            play.lacked = [[n for n in beat.calls if n not in menu] for beat in script.beats]
        plays.append(play)
    return plays


def has_tool_search(scripts: Sequence[Script]) -> bool:
    return all(each.profile.family.has_tool_search and each.tools.tokens for each in scripts)


def tool_search(meter: Meter, past: Sequence[Script] = ()) -> list[Play]:
    """The search at its best: it never fails, and the right number of tools is loaded beside it.

    The commonest tools are those of `past`. Without it, each half of the tasks takes those of the
    other half, so that no task's own calls are foreseen.
    """
    scripts = meter.scripts
    halves = (task_numbers(scripts) % 2).tolist()
    rankings = [
        _commonest(past or [s for s, own in zip(scripts, halves, strict=True) if own != half])
        for half in (0, 1)
    ]
    options = (
        [
            _searching(script, _loaded(script, rankings[half], loaded))
            for half, script in zip(halves, scripts, strict=True)
        ]
        for loaded in KEPT_LOADED
    )
    return min(options, key=lambda plays: float(meter.bill(plays).totals.sum()))


def _commonest(scripts: Sequence[Script]) -> dict[str, list[str]]:
    calls: dict[str, Counter[str]] = {}
    for script in scripts:
        calls.setdefault(script.session.agent, Counter()).update(sorted(script.needed))
    return {agent: [name for name, _ in own.most_common()] for agent, own in calls.items()}


def _loaded(script: Script, ranking: dict[str, list[str]], count: int) -> list[str]:
    """A short history calls few tools, so idle ones bring the prompt up to the cache's floor."""
    loaded, tokens = ranking.get(script.session.agent, [])[:count], script.tools.tokens
    size = script.instruction + sum(tokens.get(name, 0) for name in loaded)
    for name in tokens:
        if len(loaded) == count or size >= script.price.cache_floor:
            break
        if name not in loaded and name not in script.needed:
            loaded.append(name)
            size += tokens[name]
    return loaded


def _searching(script: Script, loaded: Sequence[str]) -> Play:
    tokens = script.tools.tokens
    held = {name for name in loaded if name in tokens}
    play = Play(script, script.tools.total, frozenset(held), can_ask=True, warm=1)
    declared = sum(tokens[name] for name in held)
    for beat in script.beats:
        lacked = [name for name in dict.fromkeys(beat.calls) if name not in held]
        found = _search(list(tokens), lacked, held) if lacked else []
        held.update(found)
        size = sum(tokens[name] for name in found)
        play.sent.append(Sent("search", declared, hidden=bool(found), found=size))
        play.handed.append(())
        play.lacked.append(lacked)
    return play


def _search(names: list[str], wanted: list[str], held: Collection[str]) -> list[str]:
    """Related tools stand together in a catalogue, so a tool's neighbours come with it."""
    found, at = list(wanted), names.index(wanted[0])
    for distance in range(1, len(names)):
        if len(found) >= FOUND_BY_A_SEARCH:
            break
        near = (names[place] for place in (at - distance, at + distance) if 0 <= place < len(names))
        found += [name for name in near if name not in held and name not in found]
    return found[: max(FOUND_BY_A_SEARCH, len(wanted))]
