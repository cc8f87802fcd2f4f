"""Reports what a listing finds wrong: a connection that is down, and files that cannot be used."""

from collections.abc import Sequence

from watcherd.config.sections.watchers import WatcherConfig
from watcherd.feeds.sighting import Problem, Sighting
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.incidents import Fault
from watcherd.notify.notice import MOST_ROWS_SHOWN, Notice, Paragraph, Table, Verbatim
from watcherd.text.wording import counted, listed


def connection_down(news: Bulletin, name: str, watcher: WatcherConfig, cause: str) -> None:
    title = f"{name}: the connection '{watcher.connection}' is down"
    blocks = (
        Paragraph(text=cause),
        Paragraph(
            text="Polls go on, and no day times out until the folder can be listed again."
            " To try it now:"
        ),
        Verbatim(text="watcherctl check"),
    )
    notice = Notice(event="connection", tone="bad", title=title, blocks=blocks, path="/")
    news.alarm(notice, Fault(f"connection/{name}", cause, title))


def connection_back(news: Bulletin, name: str) -> None:
    title = f"{name}: the connection is back"
    notice = Notice(event="connection", tone="good", title=title, path="/")
    news.all_clear(notice, f"connection/{name}")


def history_listed(news: Bulletin, name: str, error: str | None) -> None:
    """Reports that the folder of a watcher's history cannot be listed, or can be again."""
    key, path = f"connection/{name}/history", f"/watchers/{name}"
    if error is None:
        title = f"{name}: its history can be listed again"
        news.all_clear(Notice(event="connection", tone="good", title=title, path=path), key)
        return
    title = f"{name}: its history cannot be listed"
    blocks = (
        Paragraph(text=error),
        Paragraph(text="The feed itself goes on. The history is tried again each hour, or now by:"),
        Verbatim(text=f"watcherctl poll {name}"),
    )
    notice = Notice(event="connection", tone="bad", title=title, blocks=blocks, path=path)
    news.alarm(notice, Fault(key, error, title))


def problems(
    news: Bulletin, name: str, found: Sequence[Problem], changed: Sequence[Sighting] | None
) -> None:
    """Reports the files that cannot be used, and ends the faults of those mended or removed.

    A routine poll ends only faults of the periods in `changed`. A sweep passes None, and can end
    any.
    """
    prefix = f"file/{name}/"
    by_fault = {
        Fault(prefix + one.path, one.cause, f"{name}: {one.path} cannot be used"): one
        for one in found
    }
    if fresh := news.unreported(list(by_fault)):
        rows = tuple((by_fault[one].path, one.cause) for one in fresh[:MOST_ROWS_SHOWN])
        notice = Notice(
            event="file",
            tone="bad",
            title=f"{name}: {counted(len(fresh), 'file')} cannot be used",
            blocks=(Table(headings=("File", "Cause"), rows=rows),),
            path="/",
        )
        news.alarm(notice, *fresh)
    examined = news.open_keys(prefix) if changed is None or changed else set()
    if changed:
        examined &= {prefix + file.path for sighting in changed for file in sighting.files}
    if gone := sorted(examined - {one.key for one in by_fault}):
        title = (
            f"{name}: mended or removed: {listed([key.removeprefix(prefix) for key in gone], 2)}"
        )
        news.all_clear(Notice(event="file", tone="good", title=title, path="/"), *gone)
