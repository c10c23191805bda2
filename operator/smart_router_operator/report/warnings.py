"""What could make the monthly figures wrong. The page and the terminal show it beside them."""

from collections.abc import Iterator

from smart_router_operator.report.figures import Figures

_NOTABLE_SPREAD = 0.03  # of the bill


def warnings_of(figures: Figures) -> Iterator[str]:
    if not (found := figures.estimate):
        return
    if found.caveat:
        yield found.caveat
    if figures.reports_no_cache and found.bill["declarations"].cached_tokens:
        yield (
            "The provider reported no cached tokens at all, while the simulation expects a cache. "
            "If yours has none, the bill is far higher: give the model cachedRatio: 1 in --pricing."
        )
    if figures.traffic.basis == "assumed":
        yield (
            "The traffic is assumed, so give yours with smart-router report --sessions-per-day."
            f"{_at_other_traffic(figures)}"
        )
    elif figures.traffic.basis == "given" and figures.router == "recorded":
        yield (
            "These menus were chosen for the history's own traffic. "
            "A router that is trained at the traffic that you gave may save more."
        )


def _at_other_traffic(figures: Figures) -> str:
    if figures.router == "none" or not (savings := figures.saving_at):
        return ""
    if max(savings.values()) - min(savings.values()) <= _NOTABLE_SPREAD:
        return ""
    first, second, last = (f"{saving:z.0%} at {count:,}" for count, saving in savings.items())
    return (
        f" It decides how warm the cache is: these menus would save {first} sessions a day, "
        f"{second} and {last}. Training chooses menus for your traffic."
    )
