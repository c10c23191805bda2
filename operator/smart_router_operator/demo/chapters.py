"""What each step of the demo shows. Its figures are the model server's, not the router's."""

from collections.abc import Callable
from statistics import mean

from smart_router.protocol import Wire
from smart_router.providers import bill
from smart_router_operator.api.orders import TrainResult
from smart_router_operator.api.verdicts import WatchdogResult

from .traffic import Result


class ChapterFigures(Wire):
    sessions: int
    complete: int  # called every tool that they needed
    dispatched: int  # the calls that went through call_tool
    asked: int  # the calls to find_tools
    declarations_per_request: float
    input_tokens_per_session: float
    cached_share: float
    dollars_per_thousand_sessions: float


class Example(Wire):
    """One pruned session."""

    opening: str
    declarations: int
    called: list[str]
    dispatched: list[str]
    missed: str | None


class Chapter(Wire):
    step: str
    live: str | None  # the generation that is Live at its end
    arms: dict[str, ChapterFigures]
    example: Example | None = None
    watchdog: WatchdogResult | None = None
    attempts: dict[str, TrainResult] = {}  # by generation, in order


def figures(results: list[Result]) -> ChapterFigures:
    usage = [call for result in results for call in result.usage]
    prompt = sum(call.prompt for call in usage)
    dollars = bill.total_dollars(usage)
    return ChapterFigures(
        sessions=len(results),
        complete=sum(result.complete for result in results),
        dispatched=sum(len(result.dispatched) for result in results),
        asked=sum(result.asked for result in results),
        declarations_per_request=mean(
            count for result in results for seen in result.declarations.values() for count in seen
        ),
        input_tokens_per_session=prompt / len(results),
        cached_share=sum(call.cached for call in usage) / prompt,
        dollars_per_thousand_sessions=1000 * dollars / len(results),
    )


def first_example(results: list[Result], fits: Callable[[Result], bool]) -> Example | None:
    for result in results:
        if result.pruned and fits(result) and len(result.declarations) == 1:
            (sent,) = result.declarations.values()
            missed = next((tool for tool in result.needed if tool not in result.called), None)
            return Example(
                opening=result.opening,
                declarations=sent[0],
                called=result.called,
                dispatched=result.dispatched,
                missed=missed,
            )
    return None
