"""Tells of events that Experience Platform did not take, and of those that it cannot give back."""

from collections.abc import Sequence

from watcherd.contract.platform import PROFILE_EVENT_BYTES, BatchStatus, PlatformBatch
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.notice import MOST_ROWS_SHOWN, Block, Notice, Paragraph, Table, Verbatim
from watcherd.text.wording import counted

LEFT_IN_PROFILE = (
    "Withdrawing a batch takes it out of the data lake only. The profile store keeps its events,"
    " and Identity Service their links. To remove the events, make a delete request for each batch"
    " (POST /data/core/ups/system/jobs). That may also remove those that the date's new batch"
    " repeats, so then delete that batch too, and run the target for that date."
)


def batches_settled(news: Bulletin, app: str, name: str, batches: Sequence[PlatformBatch]) -> None:
    """Tells what is amiss with batches whose status has just changed."""
    held = (one for one in batches if one.status in (BatchStatus.INGESTED, BatchStatus.LEFT_OUT))
    if short := [one for one in held if one.rejected or one.too_large]:
        _not_taken(news, app, name, short)
    if left := [one for one in batches if one.is_left_in_profile]:
        rows = [(str(one.day), one.dataset, one.id, f"{one.ingested or 0:,}") for one in left]
        headings = ("Date", "Dataset", "Batch", "Events")
        table = Table(headings=headings, rows=tuple(rows[:MOST_ROWS_SHOWN]), numbers_from=3)
        number = counted(len(left), "withdrawn batch", "withdrawn batches")
        title = f"{app}: Platform's profile store keeps the events of {number}"
        _tell(news, app, title, [Paragraph(text=LEFT_IN_PROFILE), table])


def _not_taken(news: Bulletin, app: str, name: str, batches: Sequence[PlatformBatch]) -> None:
    too_large = f"over the profile's {PROFILE_EVENT_BYTES:,} bytes, and not sent"
    rows = []
    for one in batches:
        codes = ", ".join(dict.fromkeys(error.code for error in one.errors if error.records))
        reasons = ((f"rejected {codes}".strip(), one.rejected), (too_large, one.too_large))
        rows += [(str(one.day), one.dataset, why, f"{n:,}") for why, n in reasons if n]
    headings = ("Date", "Dataset", "Reason", "Events")
    blocks: list[Block] = [
        Paragraph(text="The other events of these dates were ingested."),
        Table(headings=headings, rows=tuple(rows[:MOST_ROWS_SHOWN]), numbers_from=3),
    ]
    if days := sorted(one.day for one in batches if one.rejected):
        command = f"watcherctl run {app} --process publish:{name} --from {days[0]} --to {days[-1]}"
        blocks.append(Verbatim(caption="To replace them once the schema takes them", text=command))
    count = sum((one.rejected or 0) + one.too_large for one in batches)
    _tell(news, app, f"{app}: Platform did not take {counted(count, 'event')}", blocks)


def _tell(news: Bulletin, app: str, title: str, blocks: Sequence[Block]) -> None:
    more = Verbatim(caption="To see every batch and reason", text=f"watcherctl dataflows {app}")
    path = f"/dataflows?app={app}"
    news.tell(Notice(event="step", tone="warning", title=title, blocks=(*blocks, more), path=path))
