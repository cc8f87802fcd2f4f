"""The benchmark's figures, as Markdown tables."""

from collections.abc import Iterator
from statistics import median

from benchmarks.contenders import CONTENDERS
from benchmarks.goals import GOALS, Medians

# By contender: the figures of each of its runs.
Runs = dict[str, list[dict[str, float]]]


def medians_of(runs: Runs) -> Medians:
    return {
        name: {figure: median(one[figure] for one in own) for figure in own[0]}
        for name, own in runs.items()
    }


def summary(runs: Runs) -> str:
    return "\n".join(["", *_contenders(runs), "", *_goals(medians_of(runs))])


def _contenders(runs: Runs) -> Iterator[str]:
    yield "| contender | runs | wall, s | CPU, s | largest task, MB | all processes, MB |"
    yield "| --- | --- | --- | --- | --- | --- |"
    medians = medians_of(runs)
    for name, contender in CONTENDERS.items():
        if "wall" in (one := medians.get(name, {})):
            task = f"{one['task_memory']:,.0f}" if one["task_memory"] else ""
            yield (
                f"| {contender.title} | {len(runs[name])} | {one['wall']:.1f} | {one['cpu']:.1f} "
                f"| {task} | {one['total_memory']:,.0f} |"
            )


def _goals(medians: Medians) -> Iterator[str]:
    yield "| measure | figure | goal | measured | |"
    yield "| --- | --- | --- | --- | --- |"
    for measure, goals in GOALS.items():
        for goal in goals:
            if (value := goal.value(medians)) is not None:
                limit, verdict = "none", ""
                if goal.side:
                    limit = f"{goal.side} {goal.limit:,}"
                    verdict = "met" if goal.is_met(value) else "**missed**"
                shown = f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
                yield f"| `{measure}` | {goal.title} | {limit} | {shown} | {verdict} |"
