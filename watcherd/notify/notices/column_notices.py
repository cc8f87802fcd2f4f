"""Tells of the columns that a feed lacks, and keeps an incident open for those it has lost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

from watcherd.feeds.needs import UNPROCESSED_SETTING, Gap, advice, described
from watcherd.feeds.period import Period
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.incidents import Fault
from watcherd.notify.notice import Notice, Paragraph
from watcherd.notify.notices.periods import periods_text
from watcherd.text.wording import counted, listed


def gap_remarks(
    by_day: Mapping[date, Sequence[Gap]], setting: str = UNPROCESSED_SETTING
) -> list[str]:
    """Returns a sentence for each gap in `by_day`, the worst first, then one on what to do."""
    places: dict[Gap, dict[date, tuple[str, ...]]] = defaultdict(dict)
    for day, gaps in sorted(by_day.items()):
        for gap in gaps:
            places[replace(gap, periods=())][day] = gap.periods
    worst_first = sorted(places, key=lambda gap: not gap.nulls)
    remarks = [described(gap, _where(places[gap], len(by_day))) for gap in worst_first]
    return list(filter(None, [*remarks, advice(worst_first, setting)]))


def _where(periods_by_day: dict[date, tuple[str, ...]], days: int) -> str:
    if all(periods_by_day.values()):
        keys = sorted(set().union(*periods_by_day.values()))
        return f" in {periods_text([Period.from_key(key) for key in keys])}"
    if len(periods_by_day) == days and not any(periods_by_day.values()):
        return ""
    first, *others = periods_by_day
    if not others:
        return f" on {first}"
    return f" on {counted(len(periods_by_day), 'day')} from {first} to {others[-1]}"


def columns_seen(news: Bulletin, app: str, newest_gaps: Sequence[Gap]) -> None:
    """Opens or ends the app's faults for lost columns, by the gaps of its newest delivery."""
    prefix, path = f"columns/{app}/", f"/apps/{app}"
    absent = {prefix + ",".join(g.columns): g for g in newest_gaps if g.cause == "absent"}
    lost = {key: gap for key, gap in absent.items() if gap.is_lost}
    open_keys = news.open_keys(prefix)
    if gaps := list(lost.values()):
        where = f" in its newest delivery, {Period.from_key(gaps[0].periods[0])}"
        texts = [
            *(described(gap, where) for gap in gaps),
            advice(gaps),
            "Once the feed is mended, have Adobe reprocess the periods that came in between.",
        ]
        notice = Notice(
            event="columns",
            tone="bad",
            title=_lost_title(app, gaps),
            blocks=tuple(Paragraph(text=text) for text in texts),
            path=path,
        )
        news.alarm(notice, *(Fault(key, g.name, _lost_title(app, [g])) for key, g in lost.items()))
    if back := sorted(open_keys - absent.keys()):
        names = listed([name for key in back for name in key.removeprefix(prefix).split(",")])
        title = f"{app}: no longer short of {names}"
        news.all_clear(Notice(event="columns", tone="good", title=title, path=path), *back)
    if accepted := sorted(open_keys & absent.keys() - lost.keys()):
        title = f"{app}: the feed has gone without a column for a week"
        news.dismiss(Notice(event="columns", tone="good", title=title, path=path), *accepted)


def _lost_title(app: str, gaps: Sequence[Gap]) -> str:
    return f"{app}: the feed has lost {listed([name for gap in gaps for name in gap.columns], 3)}"
