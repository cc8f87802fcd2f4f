"""Writes the notice that one day, or a whole backlog, is built."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from watcherd.config.sections.watchers import WatcherConfig
from watcherd.contract.result import DayTotals, DeliveryOutcome, EnrichFigures, RowCounts
from watcherd.feeds.adobe_jobs import UNSEEN_LATE_HITS
from watcherd.feeds.needs import Gap
from watcherd.feeds.period import Period
from watcherd.notify.notice import Block, Notice, Paragraph, Table
from watcherd.notify.notices.column_notices import gap_remarks
from watcherd.notify.notices.periods import given_up, periods_text, times_text
from watcherd.text.wording import counted, listed

MOST_DAYS_SHOWN = 31  # Gmail cuts off an email of over 100 KB
_METRICS = ("Hits", "Page views", "Visits", "Visitors", "Orders", "Units")


@dataclass(frozen=True)
class BuiltDay:
    day: date
    absent: list[str]  # periods that have no rows: they have not come, or were set aside
    skipped: list[str]  # periods that were given up. An earlier delivery's rows may stand
    empty: list[str]  # periods that have not come, and for which Adobe reports no hits
    may_lack_late_hits: bool  # a lost file of one of those could have held some
    unready: tuple[str, ...]  # why the day is not ready, though every period has come
    totals: dict[str, DayTotals]  # by process
    deliveries: list[DeliveryOutcome]
    fresh: set[str]  # periods loaded since the day was last reported
    counts: list[RowCounts]
    gaps: tuple[Gap, ...]


def built_notice(
    app: str, days: Sequence[BuiltDay], figures: Sequence[EnrichFigures], watcher: WatcherConfig
) -> Notice:
    encoding, skipped = watcher.encoding, sum(len(day.skipped) for day in days)
    fresh = [one for day in days for one in day.deliveries if one.period in day.fresh]
    short = [day for day in days if day.absent]
    unready = [f"{day.day} is not ready. {' '.join(day.unready)}" for day in days if day.unready]
    remarks = [
        *_short_days(days),
        *_empty_periods(days),
        *unready[:MOST_DAYS_SHOWN],
        *remarks_on(fresh, figures, encoding),
        *gap_remarks({day.day: day.gaps for day in days}),
    ]
    blocks: list[Block] = [Paragraph(text=text) for text in remarks]
    if len(days) == 1:
        title = f"{app}: {days[0].day} is built"
        title += f", without {times_text(short[0].absent)}" if short else ""
        rows = tuple(zip(_headings(watcher), metrics_of(days[0].totals), strict=True))
        blocks.append(Table(caption="The day's totals", rows=rows, numbers_from=1))
    else:
        title = f"{app}: {len(days):,} days are built, {days[0].day} to {days[-1].day}"
        blocks += _totals_by_day(days, _headings(watcher))
    title += f" ({given_up(skipped, watcher.frequency)})" if skipped else ""
    if unready and not short:
        title += ", but not ready" if len(days) == 1 else f", but {len(unready):,} not ready"
    blocks.append(_accounting(days))
    is_short = short or skipped or unready
    # A column that is always missing is no news, but one that comes or goes spoils comparisons.
    is_uneven = any(gap.periods for day in days for gap in day.gaps)
    is_flawed = is_short or is_uneven or any(_losses(fresh, encoding)) or any(_unconverted(figures))
    return Notice(
        event="built",
        tone="warning" if is_flawed else "good",
        title=title,
        blocks=tuple(blocks),
        path=f"/apps/{app}",
    )


def remarks_on(
    deliveries: Sequence[DeliveryOutcome], figures: Sequence[EnrichFigures], encoding: str
) -> list[str]:
    """Lists the losses and changes that the totals alone would not show, the worst first."""
    return [
        *_losses(deliveries, encoding),
        *_unconverted(figures),
        *_changes(deliveries),
    ]


def _headings(watcher: WatcherConfig) -> tuple[str, ...]:
    return (*_METRICS, f"Revenue ({watcher.currency})" if watcher.currency else "Revenue")


def metrics_of(totals: dict[str, DayTotals]) -> tuple[str, ...]:
    events = totals.get("event", DayTotals())
    visits, visitors = (totals[p].rows if p in totals else None for p in ("session", "visitor"))
    counts = (events.rows, events.page_views, visits, visitors, events.orders, events.units)
    revenue = "n/a" if events.revenue is None else f"{events.revenue:,.2f}"
    return (*("n/a" if n is None else f"{Decimal(n).normalize():,f}" for n in counts), revenue)


def _totals_by_day(days: Sequence[BuiltDay], headings: Sequence[str]) -> Iterator[Table]:
    """Tabulates each day's totals, in two tables: one would push revenue off a phone's screen."""
    shown = days[-MOST_DAYS_SHOWN:]
    span = "" if len(shown) == len(days) else f" of the last {len(shown)} days"
    for caption, columns in (("Sales", slice(4, None)), ("Traffic", slice(4))):
        yield Table(
            caption=caption + span,
            headings=("Day", *headings[columns]),
            rows=tuple((str(day.day), *metrics_of(day.totals)[columns]) for day in shown),
            numbers_from=1,
        )


def _accounting(days: Sequence[BuiltDay]) -> Table:
    deliveries = [one for day in days for one in day.deliveries]
    counts = [one for day in days for one in day.counts]
    rejects = sum(one.rejects for one in deliveries)
    erased = sum(one.erased for one in deliveries)
    unused = sum(one.unused for one in deliveries)
    filtered = sum((Counter(one.filtered) for one in counts), Counter[str]())
    multiplied = sum(one.multiplied for one in counts)
    lines = [
        ("Rows delivered", sum(one.delivered_rows for one in deliveries) + rejects),
        ("Rejected", -rejects),
        *([("Erased", -erased)] if erased else []),
        *([("Unused, in spare deliveries", -unused)] if unused else []),
        *([("Kept late hits", kept)] if (kept := sum(one.kept for one in deliveries)) else []),
        *((f"Filtered: {reason}", -rows) for reason, rows in filtered.most_common()),
        *([("Added by joins", multiplied)] if multiplied else []),
        ("Events", sum(one.rows_out for one in counts)),
    ]
    return Table(
        caption=f"Where the rows of {counted(len(deliveries), 'delivery', 'deliveries')} went",
        rows=tuple((label, f"{rows:,}") for label, rows in lines),
        numbers_from=1,
    )


def _short_days(days: Sequence[BuiltDay]) -> Iterator[str]:
    gaps, lost, kept = [], [], []
    for day in days:
        absent, skipped = set(day.absent), set(day.skipped)
        if keys := absent - skipped:
            gaps.append(f"{day.day} lacks {times_text(keys)}")
        if keys := absent & skipped:
            lost.append(periods_text([Period.from_key(key) for key in sorted(keys)]))
        if keys := skipped - absent:
            kept.append(periods_text([Period.from_key(key) for key in sorted(keys)]))
    if gaps:
        yield f"{listed(gaps)}. The tables are built again when more arrives."
    if lost:
        yield f"Given up, and so not in the totals: {listed(lost)}."
    if kept:
        yield f"A resend was given up, so the earlier rows stand: {listed(kept)}."


def _empty_periods(days: Sequence[BuiltDay]) -> Iterator[str]:
    if empty := [periods_text([*map(Period.from_key, day.empty)]) for day in days if day.empty]:
        text = f"Counted as empty, since no file came and Adobe reports no hits: {listed(empty)}."
        yield f"{text} {UNSEEN_LATE_HITS}" if any(d.may_lack_late_hits for d in days) else text


def _losses(deliveries: Sequence[DeliveryOutcome], encoding: str) -> Iterator[str]:
    if rejects := sum(one.rejects for one in deliveries):
        yield f"{counted(rejects, 'damaged row')} went to tb_rejects, with file and reason."
    if values := sum(one.undecodable_values for one in deliveries):
        yield (
            f"{counted(values, 'value')} held bytes that are not {encoding}. They are kept as"
            " \\xNN. If the suite uses another encoding, set the watcher's `encoding`."
        )
    lost = [
        f"{Period.from_key(one.period)} went from {one.previous_rows:,} rows to {rows:,}"
        for one in deliveries
        if one.previous_rows and (rows := one.delivered_rows) < one.previous_rows
    ]
    if lost:
        yield f"A resend lost rows: {listed(lost)}."
    yield from dict.fromkeys(one.cause for one in deliveries if one.cause)


def _changes(deliveries: Sequence[DeliveryOutcome]) -> Iterator[str]:
    resent = [Period.from_key(one.period) for one in deliveries if one.previous_rows is not None]
    if resent:
        yield f"Resent, and replaced in every table: {listed(resent)}."
    swapped = {Period.from_key(one.period) for one in deliveries if one.displaces}
    for source, is_daily in (("the daily file", True), ("hours", False)):
        if days := sorted({period.day for period in swapped if (period.hour is None) == is_daily}):
            yield f"Now taken from {source}, in place of what was loaded before: {listed(days)}."
    own_days = {Period.from_key(one.period).day for one in deliveries}
    if others := sorted({day for one in deliveries for day in one.dates} - own_days):
        yield f"Late hits also changed {listed(others)}."
    for one in [one for one in deliveries if one.added_columns or one.removed_columns][:8]:
        changes = {"added": one.added_columns, "removed": one.removed_columns}
        text = "; ".join(f"{verb} {listed(names, 20)}" for verb, names in changes.items() if names)
        yield f"The feed's columns changed with {Period.from_key(one.period)}: {text}."


def _unconverted(figures: Sequence[EnrichFigures]) -> Iterator[str]:
    if rejects := sum(one.rejects for one in figures):
        yield f"{counted(rejects, 'hit')} broke the XDM schema, and went to tb_rejects."
    failed: Counter[str] = Counter()
    for one in figures:
        failed.update({f"{one.table}.{name}": n for name, n in one.failed_casts.items() if n})
    if failed:
        columns = listed([f"{count:,} in {column}" for column, count in failed.most_common()])
        yield f"Some values could not be converted, and are null: {columns}."
