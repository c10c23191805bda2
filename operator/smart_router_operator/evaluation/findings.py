"""An evaluation in words, for the terminal and the page alike."""

from smart_router.protocol import TopUp
from smart_router.providers.families import family_of
from smart_router_operator.evaluation.baselines import Point
from smart_router_operator.evaluation.evaluate import Dollars, Evaluation, HandOvers
from smart_router_operator.printing import HOW_TO_NAME_AN_AGENT, is_unnamed
from smart_router_operator.replay.estimate import Way

COMPARISON_HEADER = ("", "complete", "foreseen", "saving", "tools sent")


def ways(result: Evaluation) -> dict[str, Point | Way]:
    every: dict[str, Point | Way | None] = {
        "Smart Router": result,
        "tool search": result.tool_search,
        "fixed list": result.fixed_list,
        "fixed, filled": result.fixed_list.filled,
        **result.baselines,
    }
    return {name: way for name, way in every.items() if way}


def comparison(result: Evaluation) -> list[tuple[str, ...]]:
    """Only where the model can ask for a tool is there anything to foresee."""
    return [
        (
            name,
            f"{way.complete:.1%}",
            f"{way.foreseen:.1%}" if isinstance(way, Evaluation | Way) else "",
            f"{way.saving:z.1%}",
            f"{way.tools_sent:.0f}",
        )
        for name, way in ways(result).items()
    ]


def on_unseen(result: Evaluation) -> str:
    if (unseen := result.unseen) is None:
        return ""
    share = "no data" if unseen.complete is None else f"{unseen.complete:.1%} complete"
    return (
        f"{len(unseen.tools)} tools were hidden from training; "
        f"{unseen.sessions:,} sessions need one: {share}."
    )


def findings(result: Evaluation) -> list[str]:
    """What a reader must know beside the table, the most important first."""
    found = [f"Routing would raise the bill by {-result.saving:.1%}."] * result.raises_the_bill
    found += [_on_the_saving(result), _on_tool_search(result), *map(str, result.lost_cache)]
    found += [_on_the_fixed_list(result), _on_dollars(result.dollars), result.dollars.caveat or ""]
    if assumed := result.sizes_from.get("assumed"):
        found.append(
            f"{assumed:,} of the sessions have neither whole messages nor token counts, so the "
            "sizes of their steps are assumed."
        )
    if result.hand_overs:
        found += _on_hand_overs(result.hand_overs, result.top_up)
    if unnamed := [text for agent, text in result.agents.items() if is_unnamed(agent)]:
        found.append(f"Agents without a name: {'; '.join(unnamed)}. {HOW_TO_NAME_AN_AGENT}")
    return list(filter(None, found))


def _on_the_saving(result: Evaluation) -> str:
    low, high = result.saving_interval
    return (
        f"The saving is simulated, and is of the whole bill: {result.saving:z.1%} "
        f"({low:z.1%} to {high:z.1%}), from {result.saving_by_cause}."
    )


def _on_tool_search(result: Evaluation) -> str:
    if (search := result.tool_search) is None:
        return ""
    at_best = (
        f"At its best it saves {search.saving:z.1%}, and the model must search before "
        f"{1 - search.foreseen:.0%} of its first calls to a tool."
    )
    name = family_of(result.model).tool_search_name
    if not result.tool_search_is_better:
        return f"Routing saves more than {name}. {at_best}"
    lean = " Try --top-up lean before you decide." * (result.top_up is not TopUp.LEAN)
    return f"The better choice here is {name}, which is free. {at_best}{lean}"


def _on_the_fixed_list(result: Evaluation) -> str:
    fixed = result.fixed_list
    text = (
        f"The smallest fixed list that keeps {result.target_complete:.1%} of these sessions "
        f"complete has {fixed.tools_sent:.0f} tools, and saves {fixed.saving:.1%}"
    )
    if fixed.filled:
        text += f" ({fixed.filled.saving:.1%} if it is filled up to the cache floor)"
    if not fixed.fits:
        return f"{text}. That is more tools than the model takes."
    if fixed.nearly_as_good:
        return f"{text}. That is nearly as good as routing, or better, and needs no router."
    return f"{text}."


def _on_dollars(dollars: Dollars) -> str:
    saved = dollars.saved_usd_per_thousand_sessions
    text = (
        f"With the full list, the bill is ${dollars.full_list_usd_per_thousand_sessions:,.2f} per "
        f"1,000 sessions{f' on {dollars.model}' if dollars.model else ''}. "
        + (
            f"Routing adds ${-saved:,.2f} to that"
            if saved < 0
            else f"Routing saves ${saved:,.2f} of that"
        )
    )
    if dollars.usd_per_month is None:
        return f"{text}. Give --sessions-per-day for a monthly figure."
    return f"{text}, which is ${abs(dollars.usd_per_month):,.2f} a month."


def _on_hand_overs(handed: HandOvers, top_up: TopUp) -> list[str]:
    found = [
        f"A session is handed {handed.tools_per_session:g} more tools on average, and "
        f"{handed.share_of_calls:.1%} of tool calls go through call_tool. These figures assume a "
        "model that uses it well, and asks for what it lacks: `smart-router compare` tests yours."
    ]
    if handed.turns_from_record:
        found.append(
            f"{handed.turns_from_record:,} of {handed.later_turns:,} later turns have no text, "
            "so they were given what the router of the time handed over."
        )
    if handed.unread_turns:
        found.append(
            f"The history lacks the text of {handed.unread_turns:,} of {handed.later_turns:,} "
            "later turns. They count as if nothing had been handed over. "
            "`history.text: turns` records their text."
        )
    if handed.unread_turns and top_up is not TopUp.LEAN:
        found.append(f"With that text, at most {handed.complete_at_best:.1%} would be complete.")
    return found
