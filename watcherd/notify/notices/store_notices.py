"""Reports a store that stops an app, that is not as watcherd left it, or that lacks a day."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from watcherd.feeds.period import Period
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.incidents import Fault
from watcherd.notify.notice import MOST_ROWS_SHOWN, Notice, Paragraph, Table, Verbatim
from watcherd.text.wording import counted, listed


@dataclass
class Changes:
    """Holds what one comparison of the state with a store found, and what was done about it."""

    gone: Sequence[str] = ()  # tables that are missing, or are not the ones that were left
    is_empty: bool = False
    lost: Sequence[str] = ()  # periods
    rewrites: Sequence[str] = ()  # steps that run again
    is_state_older: bool = False
    cancelled: Sequence[int] = ()  # runs


def stop_judged(news: Bulletin, app: str, stop: str | None) -> bool:
    """Opens the incident of an app that its store stops, or ends it if there is no `stop` text.

    Returns True if the incident has just ended.
    """
    key, path = f"store/{app}/stopped", f"/apps/{app}"
    if stop:
        title = f"{app}: its runs are stopped, to protect its store"
        blocks = tuple(Paragraph(text=line) for line in stop.splitlines())
        notice = Notice(event="store", tone="bad", title=title, blocks=blocks, path=path)
        news.alarm(notice, Fault(key, stop, title))
        return False
    was_stopped = bool(news.open_keys(key))
    title = f"{app}: its store can be used again"
    news.all_clear(Notice(event="store", tone="good", title=title, path=path), key)
    return was_stopped


def unreachable(news: Bulletin, app: str, cause: str) -> None:
    title = f"{app}: its store cannot be asked, so no day is ready"
    blocks = (Paragraph(text=cause),)
    notice = Notice(event="store", tone="bad", title=title, blocks=blocks, path=f"/apps/{app}")
    news.alarm(notice, Fault(f"store/{app}/stopped", cause, title))


def reconciled(news: Bulletin, app: str, store: str, changes: Changes) -> None:
    if not (blocks := tuple(Paragraph(text=text) for text in _findings(changes))):
        return
    title = f"{app}: store '{store}' is not as watcherd left it"
    if changes.is_state_older and not changes.gone:
        title = f"{app}: the state is older than store '{store}'"
    news.tell(
        Notice(event="store", tone="warning", title=title, blocks=blocks, path=f"/apps/{app}")
    )


def _findings(changes: Changes) -> Iterator[str]:
    if changes.is_state_older:
        yield "The store has had runs that this state does not know. It now follows the store."
    if changes.cancelled:
        yield (
            f"Cancelled, as they remove rows and may have run since: {_runs(changes.cancelled)}."
            " Ask for them again if you still want them."
        )
    if changes.gone:
        state = "Gone" if changes.is_empty else "Gone, or replaced by another version"
        yield f"{state}: {listed(changes.gone, 8)}. No day is ready until it is whole in them."
    if changes.lost and (changes.gone or not changes.is_state_older):
        days = sorted({Period.from_key(period).day for period in changes.lost})
        yield (
            f"To load again: {counted(len(changes.lost), 'delivery', 'deliveries')}, of"
            f" {listed(days)}. Any whose files have gone are reported."
        )
    if changes.rewrites:
        yield f"Before anything else, it runs again: {listed(changes.rewrites)}."
    if changes.gone and changes.is_empty:
        yield "If the store was moved or is not mounted, pause the watcher and put it back."


def found_again(news: Bulletin, app: str, periods: Collection[str]) -> None:
    """Ends the incidents of deliveries whose rows had gone from the store and are back.

    Such an incident opens when the files for a reload cannot be found.
    """
    title = f"{app}: its store has {counted(len(periods), 'delivery', 'deliveries')} again"
    notice = Notice(event="delivery", tone="good", title=title, path=f"/apps/{app}")
    news.dismiss(notice, *(f"delivery/{app}/{period}" for period in periods))


def unbuilt_days(news: Bulletin, app: str) -> set[date]:
    """Gives the days that have an incident for being left unbuilt."""
    days = {key.rpartition("/")[2] for key in news.open_keys(f"store/{app}/")}
    return {date.fromisoformat(day) for day in days - {"stopped"}}


def unbuilt_judged(
    news: Bulletin,
    app: str,
    watcher: str,
    unbuilt: Mapping[date, Sequence[str]],
    told: Collection[date],
) -> None:
    if built := sorted(set(told) - unbuilt.keys()):
        title = f"{app}: built at last: {listed(built, 3)}"
        notice = Notice(event="store", tone="good", title=title, path=f"/apps/{app}")
        news.dismiss(notice, *(f"store/{app}/{day}" for day in built))
    if not (days := sorted(unbuilt.keys() - set(told))):
        return
    rows = tuple((str(day), " ".join(unbuilt[day])) for day in days[:MOST_ROWS_SHOWN])
    notice = Notice(
        event="store",
        tone="warning",
        title=f"{app}: {counted(len(days), 'day')} left unbuilt",
        path=f"/watchers/{watcher}/days/{days[0]}",
        blocks=(
            Table(headings=("Day", "Why it is not ready"), rows=rows),
            Paragraph(text="No run is queued for this. Retry the one that was cancelled, or:"),
            Verbatim(text=f"watcherctl run {app} --from {days[0]} --to {days[-1]}"),
        ),
    )
    faults = (
        Fault(f"store/{app}/{day}", "unbuilt", f"{app}: {day} is left unbuilt") for day in days
    )
    news.alarm(notice, *faults)


def _runs(run_ids: Sequence[int]) -> str:
    return listed([f"run {run_id}" for run_id in run_ids])
