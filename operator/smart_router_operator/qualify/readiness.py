"""Whether a history can train a router, and whether it needs one."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from smart_router.protocol import CONTROL_NAMES, Session, Tool, Wire
from smart_router.routing.settings import MenuSettings
from smart_router_operator.printing import some
from smart_router_operator.qualify.payoff import usual_menu
from smart_router_operator.training import gates
from smart_router_operator.training.agent import MIN_SESSIONS
from smart_router_operator.training.trainer import usable

_TARGET = MenuSettings().target_complete
_WELL_COVERED = 5  # sessions that call a tool


class Openings(Wire):
    sessions: int
    with_text: int
    trainable: int  # of those, the most that one agent ran to the end with the full list
    needed: int


class Coverage(Wire):
    sessions: int  # with an opening and a call to a tool of the catalogue
    tools: int
    tools_called: int
    tools_well_covered: int
    unknown_tools: list[str]  # called, but not in the catalogue; most called first


class Breadth(Wire):
    """Distinct tools per session."""

    median: int
    at_target: int  # the target share of sessions use no more
    most: int
    menu: int
    fits_menu: float


class MostCalled(Wire):
    """Always sending each agent's most-called tools."""

    complete: float  # with a menu's worth of them
    target: float
    tools_for_target: int


class Readiness(Wire):
    ready: bool
    problems: list[str]
    warnings: list[str]
    openings: Openings
    coverage: Coverage
    tools_per_session: Breadth | None  # None, as is the next, when no session calls a known tool
    most_called: MostCalled | None


def assess(
    tools: Sequence[Tool], sessions: Sequence[Session], menu_tools: int | None = None
) -> Readiness:
    names = frozenset(tool.name for tool in tools)
    menu = min(menu_tools or usual_menu(len(names)), len(names))
    with_text = usable(sessions)
    openings = Openings(
        sessions=len(sessions),
        with_text=len(with_text),
        trainable=gates.usable_count(sessions),
        needed=MIN_SESSIONS,
    )
    coverage = _coverage(names, sessions, with_text)
    # A pruned session shows what its menu allowed, not what it needed.
    needs = [(s.agent, need) for s in sessions if (need := s.needed & names) and not s.pruned]
    breadth = _breadth([len(need) for _, need in needs], menu) if needs else None
    most_called = _most_called(needs, menu, len(names)) if needs else None
    problems = _problems(openings, coverage, any_calls=bool(needs or coverage.sessions))
    warnings = _coverage_warnings(openings, coverage) if not problems else []
    if breadth and most_called and not problems:
        warnings += _menu_warnings(breadth, most_called)
    return Readiness(
        ready=not problems,
        problems=problems,
        warnings=warnings,
        openings=openings,
        coverage=coverage,
        tools_per_session=breadth,
        most_called=most_called,
    )


def _coverage(
    names: frozenset[str], sessions: Sequence[Session], with_text: Sequence[Session]
) -> Coverage:
    called = Counter(name for session in with_text for name in session.needed & names)
    unknown = Counter(name for session in sessions for name in session.needed - names)
    return Coverage(
        sessions=sum(not names.isdisjoint(session.needed) for session in with_text),
        tools=len(names),
        tools_called=len(called),
        tools_well_covered=sum(count >= _WELL_COVERED for count in called.values()),
        unknown_tools=[name for name in _ranked(unknown) if name not in CONTROL_NAMES],
    )


def _breadth(sizes: Sequence[int], menu: int) -> Breadth:
    return Breadth(
        median=_quantile(sizes, 0.5),
        at_target=_quantile(sizes, _TARGET),
        most=max(sizes),
        menu=menu,
        fits_menu=sum(size <= menu for size in sizes) / len(sizes),
    )


def _most_called(
    needs: Sequence[tuple[str, frozenset[str]]], menu: int, tool_count: int
) -> MostCalled:
    """Each half of the sessions is scored on the other half's ranking, as new sessions would be."""
    depths = []  # how far down the ranking a session's rarest tool lies
    for counted, scored in ((needs[::2], needs[1::2]), (needs[1::2], needs[::2])):
        calls: dict[str, Counter[str]] = defaultdict(Counter)
        for agent, need in counted:
            calls[agent].update(need)
        rank = {
            (agent, name): place
            for agent, counts in calls.items()
            for place, name in enumerate(_ranked(counts), 1)
        }
        depths += [max(rank.get((agent, n), tool_count) for n in need) for agent, need in scored]
    return MostCalled(
        complete=sum(depth <= menu for depth in depths) / len(depths),
        target=_TARGET,
        tools_for_target=_quantile(depths, _TARGET),
    )


def _ranked(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda name: (-counts[name], name))


def _quantile(values: Sequence[int], share: float) -> int:
    return sorted(values)[math.ceil(share * len(values)) - 1]


def _problems(openings: Openings, coverage: Coverage, *, any_calls: bool) -> list[str]:
    problems = []
    if openings.trainable < openings.needed:
        problem = (
            f"Testing a router takes {openings.needed} finished sessions of one agent with the "
            f"full list and an opening message, and there are {openings.trainable}."
        )
        if openings.with_text < openings.sessions:
            problem += " Recorded history has them only with the Holdout's `history.text: opening`."
        problems.append(problem)
    if openings.sessions and not any_calls:
        called = f" They call {some(coverage.unknown_tools)}." if coverage.unknown_tools else ""
        problems.append(f"No session calls a tool of the catalogue.{called}")
    return problems


def _coverage_warnings(openings: Openings, coverage: Coverage) -> list[str]:
    warnings = []
    if openings.trainable < gates.SESSIONS_NEEDED:
        warnings.append(
            f"`train` can use this history, but the operator waits for {gates.SESSIONS_NEEDED} "
            f"sessions, and there are {openings.trainable}."
        )
    if openings.with_text < openings.sessions / 2:
        warnings.append("Most sessions have no opening message, and training leaves them out.")
    if coverage.tools_well_covered < coverage.tools / 2:
        warnings.append(
            f"Most tools are called in fewer than {_WELL_COVERED} sessions. The router will judge "
            "them mainly by their descriptions, and keep its menus wide."
        )
    if coverage.unknown_tools:
        warnings.append(f"Called, but not in the catalogue: {some(coverage.unknown_tools)}.")
    return warnings


def _menu_warnings(breadth: Breadth, most_called: MostCalled) -> list[str]:
    if breadth.fits_menu < _TARGET:
        return [f"Too many sessions use over {breadth.menu} tools. Menus will have to be wider."]
    if most_called.complete >= _TARGET:
        return [
            f"You may not need a router: a fixed list of the {most_called.tools_for_target} "
            f"most-called tools already keeps {_TARGET:.0%} of sessions complete."
        ]
    return []
