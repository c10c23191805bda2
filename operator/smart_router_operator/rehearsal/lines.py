"""A summary of rehearsals as labelled lines, for every screen that shows one."""

from collections.abc import Iterator

from smart_router.protocol import TopUp
from smart_router_operator.api.rehearsals import ModelRehearsals, RehearsalSummary
from smart_router_operator.api.verdicts import usd
from smart_router_operator.printing import counted
from smart_router_operator.rehearsal.summary import hidden_fall, is_cleared, is_erratic

Line = tuple[str, str]


def rehearsal_lines(summary: RehearsalSummary | None) -> list[Line]:
    if summary is None:
        return []
    spent = f"{counted(summary.steps, 'step')} for {usd(summary.usd)}"
    if summary.unanswered:
        spent += f"; {summary.unanswered:,} more got no whole answer"
    lines = [("Rehearsed", spent)]
    for model in summary.models:
        lines += [("Model", f"{model.model}, in {counted(model.steps, 'step')}"), *_figures(model)]
    if summary.recommended:
        lines.append(("Recommended", _advice(summary)))
    if summary.never_prune:
        lines.append(("Never prune", ", ".join(summary.never_prune)))
    return lines


def _figures(model: ModelRehearsals) -> Iterator[Line]:
    if (same := model.same_tools) and (again := model.same_tools_unchanged):
        yield "Same tools", f"routed {same.shown()}, unchanged {again.shown()}"
    if (asked := model.asked) and (called := model.asked_and_called):
        yield (
            "Asked",
            f"for an absent tool in {asked.shown()} of {counted(asked.steps, 'step')}, "
            f"and then called it in {called.shown()}",
        )
    if handed := model.called_handed:
        steps = counted(handed.steps, "step")
        yield "Handed over", f"called the tool in {handed.shown()} of {steps}"
    if (same := model.same_arguments) and (again := model.same_arguments_unchanged):
        yield "Arguments", f"the same in {same.shown()} when handed over, unchanged {again.shown()}"
    if (routed := model.tokens) and (full := model.tokens_unchanged):
        yield "Input tokens", f"routed {routed.shown(',.0f')}, unchanged {full.shown(',.0f')}"
    yield "Harm", model.harm or _no_harm_found(model)


def _no_harm_found(model: ModelRehearsals) -> str:
    if is_erratic(model):
        return "We cannot tell, since even unchanged, most steps did not get the same tools again."
    hidden = f"A fall of up to {100 * hidden_fall(model):.0f} points could be hidden."
    if not is_cleared(model):
        return f"Too few steps to tell. {hidden}"
    untested = " Asking was not tested, since no step lacked its tool." * (not model.asked)
    return f"None was seen. {hidden}{untested}"


def _advice(summary: RehearsalSummary) -> str:
    options = "; ".join(
        f"{each.top_up} saves {usd(each.saved_usd)} and misses {each.miss_rate:.1%}"
        for each in summary.options
    )
    chosen = "neither" if summary.recommended is TopUp.NONE else f"topUp: {summary.recommended}"
    return f"{chosen} (simulated: {options})"
