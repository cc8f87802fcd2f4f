"""Lists, pauses and resumes watchers."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import select

from watcherd.clock import utc_now
from watcherd.errors import WatcherdError
from watcherd.feeds.period import Frequency
from watcherd.operations.watchers.history import HistoryProgress, history_progress
from watcherd.operations.workspace import Workspace
from watcherd.state.queries import watcher_row
from watcherd.state.tables import ListCallsRow, WatcherRow


@dataclass(frozen=True)
class WatcherInfo:
    name: str
    state: Literal["active", "paused"]
    description: str
    tags: tuple[str, ...]
    report_suite: str | None
    frequency: Frequency
    timezone: str
    apps: list[str]
    last_poll: datetime | None
    next_poll: datetime | None
    error: str | None
    list_calls_today: int
    history: list[HistoryProgress]  # for each of its apps, if it has `history`


def list_watchers(workspace: Workspace) -> list[WatcherInfo]:
    config = workspace.config
    with workspace.state.reading() as session:
        rows = {row.name: row for row in session.scalars(select(WatcherRow))}
        today = session.scalars(select(ListCallsRow).filter_by(day=utc_now().date()))
        history = {name: history_progress(session, config, name) for name in config.watchers}
        calls = {row.watcher: row.calls for row in today}
    watchers = []
    for name, watcher in config.watchers.items():
        row = rows.get(name) or WatcherRow()
        is_active = watcher.active and not row.paused
        watchers.append(
            WatcherInfo(
                name=name,
                state="active" if is_active else "paused",
                description=watcher.description,
                tags=watcher.tags,
                report_suite=watcher.report_suite,
                frequency=watcher.frequency,
                timezone=watcher.timezone,
                apps=list(config.apps_of(name)),
                last_poll=row.polled_at,
                next_poll=row.polled_at + watcher.poll_interval
                if is_active and row.polled_at
                else None,
                error=row.error,
                list_calls_today=calls.get(name, 0),
                history=history[name],
            )
        )
    return watchers


def pause(workspace: Workspace, name: str) -> bool:
    """Pauses a watcher, and says whether that changed anything. Runs already queued go on."""
    workspace.config.watcher(name)
    with workspace.state.writing() as session:
        row = watcher_row(session, name)
        was_paused, row.paused, row.poll_requested_at = row.paused, True, None
    return not was_paused


def resume(workspace: Workspace, name: str) -> bool:
    """Resumes a watcher, and says whether that changed anything. The daemon polls it at once."""
    if not workspace.config.watcher(name).active:
        raise WatcherdError(f"The config has `active: false` for '{name}'. Change it there.")
    with workspace.state.writing() as session:
        row = watcher_row(session, name)
        was_paused, row.paused = row.paused, False
        if was_paused:
            row.poll_requested_at = utc_now()
    return was_paused
