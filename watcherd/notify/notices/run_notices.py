"""Reports failed steps, refused deploys and deliveries set aside, and their recovery."""

from collections.abc import Sequence

from watcherd.clock import show_time
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.contract.result import DeliveryOutcome, DeliveryStatus
from watcherd.feeds.period import Period
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.incidents import Fault
from watcherd.notify.notice import MOST_ROWS_SHOWN, Block, Notice, Paragraph, Table, Verbatim
from watcherd.notify.notices.late_notices import how_to_resend
from watcherd.notify.notices.periods import periods_text
from watcherd.state.tables import RunRow, StepRow
from watcherd.text.wording import counted, listed


def step_failed(news: Bulletin, run: RunRow, step: StepRow, cause: str) -> None:
    """Reports a failed step.

    `cause` must quote no hit data, unlike the step's own error, since a message cannot be recalled.
    """
    if run.trigger == "history" and news.open_keys(_step_key(run, step)):
        return  # each of a hundred batches may name another file
    title = f"{run.job}: run {run.id} failed at its {step.name} step"
    blocks = (Paragraph(text=cause), *how_to_retry(run, step))
    notice = Notice(event="step", tone="bad", title=title, blocks=blocks, path=f"/runs/{run.id}")
    news.alarm(notice, Fault(_step_key(run, step), cause, title))


def how_to_retry(run: RunRow, step: StepRow) -> list[Block]:
    next_try = f"It will be tried again from {show_time(step.due_at)}. To try it now:"
    return [
        _how_to_read_log(run),
        Paragraph(text=next_try if step.due_at else "When the cause is fixed:"),
        Verbatim(text=f"watcherctl retry {run.id}"),
    ]


def step_succeeded(news: Bulletin, run: RunRow, step: StepRow) -> None:
    title = f"{run.job}: the {step.name} step works again"
    notice = Notice(event="step", tone="good", title=title, path=f"/runs/{run.id}")
    news.all_clear(notice, _step_key(run, step))


def deploy_tried(news: Bulletin, app: str, refusal: str | None) -> None:
    key, path = f"deploy/{app}", f"/apps/{app}"
    if refusal:
        title = f"{app}: the edited app was not deployed"
        blocks = (Paragraph(text=refusal), Paragraph(text="The deployed version goes on running."))
        notice = Notice(event="deploy", tone="bad", title=title, blocks=blocks, path=path)
        news.alarm(notice, Fault(key, refusal, title))
    else:
        title = f"{app}: production matches the config again"
        news.all_clear(Notice(event="deploy", tone="good", title=title, path=path), key)


def deliveries_skipped(news: Bulletin, app: str, periods: Sequence[Period]) -> None:
    title = f"{app}: {periods_text(periods)} skipped"
    notice = Notice(event="delivery", tone="good", title=title, path=f"/apps/{app}")
    news.dismiss(notice, *(_delivery_key(app, period.key) for period in periods))


def deliveries_unskipped(
    news: Bulletin, app: str, watcher: str, outcomes: Sequence[DeliveryOutcome]
) -> None:
    """Opens again the faults of the deliveries that a skip had ended."""
    if not outcomes:
        return
    periods = [Period.from_key(one.period) for one in outcomes]
    rows = tuple((_when(one), one.cause or "") for one in outcomes)
    notice = Notice(
        event="delivery",
        tone="warning",
        title=f"{app}: {periods_text(periods)} set aside again, as a skip was undone",
        blocks=(
            Table(headings=("Period", "Cause"), rows=rows),
            Paragraph(text="Accept a held resend, ask Adobe for a new one, or skip it again."),
        ),
        path=f"/watchers/{watcher}/days/{periods[0].day}",
    )
    news.alarm(notice, *(_set_aside(app, one) for one in outcomes))


def deliveries_settled(
    news: Bulletin,
    run: RunRow,
    watcher: str,
    outcomes: Sequence[DeliveryOutcome],
    settings: WatcherConfig | None = None,
) -> None:
    """Reports the deliveries that a run set aside, and ends the faults of those it loaded."""

    def having(*statuses: DeliveryStatus) -> dict[str, DeliveryOutcome]:
        return {_delivery_key(run.app, o.period): o for o in outcomes if o.status in statuses}

    def unreported(status: DeliveryStatus) -> dict[Fault, DeliveryOutcome]:
        found = {_set_aside(run.app, one): one for one in having(status).values()}
        return {fault: found[fault] for fault in news.unreported(list(found))}

    loaded = having(DeliveryStatus.LOADED, DeliveryStatus.UNCHANGED)
    if keys := sorted(loaded.keys() & news.open_keys(_delivery_key(run.app, ""))):
        title = f"{run.app}: loaded at last: {listed([_when(loaded[key]) for key in keys], 3)}"
        notice = Notice(event="delivery", tone="good", title=title, path=f"/runs/{run.id}")
        news.all_clear(notice, *keys)
    if damaged := unreported(DeliveryStatus.DAMAGED):
        held = list(having(DeliveryStatus.HELD_BACK).values())
        if not _joins_earlier_batch(news, run, list(damaged)):
            news.alarm(_damaged(run, watcher, settings, list(damaged.values()), held), *damaged)
    held_up = unreported(DeliveryStatus.SHRUNK)
    if swaps := {fault: one for fault, one in held_up.items() if one.displaces}:
        news.alarm(_swap_held(run, watcher, list(swaps.values())), *swaps)
    if shrunk := {fault: one for fault, one in held_up.items() if not one.displaces}:
        news.alarm(_shrunk(run, watcher, list(shrunk.values())), *shrunk)


def _joins_earlier_batch(news: Bulletin, run: RunRow, faults: list[Fault]) -> bool:
    """Adds a history batch's faults to the open incident of another daily file, with no message."""
    prefix = _delivery_key(run.app, "")
    others = news.open_keys(prefix) - {fault.key for fault in faults}
    days = [key for key in others if Period.from_key(key.removeprefix(prefix)).hour is None]
    return run.trigger == "history" and bool(days) and news.extend(min(days), *faults)


def _step_key(run: RunRow, step: StepRow) -> str:
    return f"step/{run.app or run.job}/{step.name}"


def _delivery_key(app: str | None, period: str) -> str:
    return f"delivery/{app}/{period}"


def _set_aside(app: str | None, outcome: DeliveryOutcome) -> Fault:
    state = "held until it is accepted" if outcome.status == DeliveryStatus.SHRUNK else "damaged"
    title = f"{app}: the delivery for {_when(outcome)} is {state}"
    return Fault(_delivery_key(app, outcome.period), outcome.cause or state, title)


def _when(outcome: DeliveryOutcome) -> str:
    return str(Period.from_key(outcome.period))


def _damaged(
    run: RunRow,
    watcher: str,
    settings: WatcherConfig | None,
    damaged: Sequence[DeliveryOutcome],
    held: Sequence[DeliveryOutcome],
) -> Notice:
    what = counted(len(damaged), "damaged delivery", "damaged deliveries")
    rows = [(_when(one), one.cause or "") for one in damaged]
    others = "The other deliveries were loaded."
    if held_days := sorted({Period.from_key(one.period).day for one in held}):
        others = f"The rest of {listed(held_days)} is held back, so that no table has a short day."
    resend: list[Block] = [Paragraph(text="Ask Adobe for a resend, which loads by itself.")]
    first = Period.from_key(damaged[0].period)
    if run.trigger == "history":
        others += " More damaged days of history join this incident with no message."
    elif settings and settings.adobe and first.frequency == settings.frequency:
        resend = how_to_resend(watcher, settings, first)
    return Notice(
        event="delivery",
        path=f"/runs/{run.id}",
        tone="bad",
        title=f"{run.app}: run {run.id} failed, with {what} set aside",
        blocks=(
            Table(headings=("Period", "Cause"), rows=tuple(rows[:MOST_ROWS_SHOWN])),
            Paragraph(text=f"Rows loaded earlier are untouched. {others}"),
            *resend,
            Paragraph(
                text="Or try the same files again, or give the period up so that its day can go on:"
            ),
            Verbatim(
                text=f"watcherctl retry {run.id}\n"
                f"watcherctl skip {watcher} {damaged[0].period} --reason '...'"
            ),
            _how_to_read_log(run),
        ),
    )


def _shrunk(run: RunRow, watcher: str, shrunk: Sequence[DeliveryOutcome]) -> Notice:
    shown = shrunk[:MOST_ROWS_SHOWN]
    whys = {
        "losing over half the rows"
        if one.raw_rows * 2 < (one.previous_rows or 0)
        else "lacking late hits"
        if one.late_hits
        else "being older"
        for one in shrunk
    }
    return Notice(
        event="delivery",
        path=f"/runs/{run.id}",
        tone="warning",
        title=f"{run.app}: {counted(len(shrunk), 'resend')} held for {' or '.join(sorted(whys))}",
        blocks=(
            Table(
                headings=("Period", "Rows now", "Rows resent"),
                rows=tuple((_when(s), f"{s.previous_rows:,}", f"{s.raw_rows:,}") for s in shown),
                numbers_from=1,
            ),
            *(Paragraph(text=one.cause) for one in shown if one.late_hits and one.cause),
            Paragraph(text="The old rows stay. If the resend is right, let it replace them:"),
            Verbatim(text="\n".join(f"watcherctl accept {run.app} {s.period}" for s in shown)),
            *_how_to_keep_late_hits(run, [one for one in shown if one.late_hits]),
            Paragraph(text="If it is wrong, give it up and keep the old rows:"),
            Verbatim(text=f"watcherctl skip {watcher} {shown[0].period} --reason '...'"),
        ),
    )


def _swap_held(run: RunRow, watcher: str, held: Sequence[DeliveryOutcome]) -> Notice:
    """Reports the deliveries that may not yet take the place of a day's hours or daily file."""
    causes = {Period.from_key(one.period).day: one.cause or "" for one in held}
    days = sorted(causes)[:MOST_ROWS_SHOWN]
    return Notice(
        event="delivery",
        path=f"/runs/{run.id}",
        tone="warning",
        title=f"{run.app}: other deliveries of {listed(sorted(causes), 3)} are held",
        blocks=(
            *(Paragraph(text=causes[day]) for day in days),
            Paragraph(text="The old rows stay. If the new ones are right, let them take over:"),
            Verbatim(text="\n".join(f"watcherctl accept {run.app} {day}" for day in days)),
            Paragraph(text="If they are wrong, give them up:"),
            Verbatim(text=f"watcherctl skip {watcher} {days[0]} --reason '...'"),
        ),
    )


def _how_to_keep_late_hits(run: RunRow, held: Sequence[DeliveryOutcome]) -> list[Block]:
    why = "Adobe drops a file's late hits when it is reprocessed after five days. To keep them:"
    commands = (f"watcherctl accept {run.app} {one.period} --keep-late-hits" for one in held)
    return [Paragraph(text=why), Verbatim(text="\n".join(commands))] if held else []


def _how_to_read_log(run: RunRow) -> Verbatim:
    return Verbatim(caption="For the whole error and the log", text=f"watcherctl logs {run.id}")
