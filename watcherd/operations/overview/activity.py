"""Totals the runs, deliveries, incidents and unsent messages that the state holds."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select

from watcherd.feeds.calendar import period_end
from watcherd.feeds.period import Period
from watcherd.notify.channels.sending import channel_names
from watcherd.operations.workspace import Workspace
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import DeliveryRow, IncidentRow, OutboxRow, RunRow


@dataclass(frozen=True)
class Activity:
    runs: dict[tuple[str, ...], int]  # by app and status
    last_successes: dict[str, datetime]  # by app
    newest_period_ends: dict[str, datetime]  # by watcher
    incidents: Counter[tuple[str, ...]]  # by event and owner
    oldest_unsent: dict[str, datetime]  # by channel


def activity(workspace: Workspace) -> Activity:
    config, found = workspace.config, Activity({}, {}, {}, Counter(), {})
    with workspace.state.reading() as session:
        by_status = select(RunRow.status, RunRow.app, func.count()).group_by("status", "app")
        for status, app, count in session.execute(by_status):
            found.runs[app or "", status] = count
        for app in config.apps:
            successes = select(RunRow.ended_at).filter_by(
                status=RunStatus.SUCCEEDED, app=app, dev=False
            )
            if ended := session.scalar(successes.order_by(RunRow.id.desc()).limit(1)):
                found.last_successes[app] = ended
        for name, watcher in config.watchers.items():
            arrived = select(DeliveryRow.period).where(
                DeliveryRow.watcher == name, DeliveryRow.fingerprint.is_not(None)
            )
            if newest := session.scalar(arrived.order_by(DeliveryRow.period.desc()).limit(1)):
                found.newest_period_ends[name] = period_end(Period.from_key(newest), watcher.zone)
        keys = session.scalars(select(IncidentRow.key))
        found.incidents.update(tuple(key.split("/")[:2]) for key in keys)
        unsent = select(OutboxRow.channel, func.min(OutboxRow.created_at))
        unsent = unsent.where(OutboxRow.due_at.is_not(None)).group_by("channel")
        for channel, created_at in session.execute(unsent):
            if channel in channel_names(config):
                found.oldest_unsent[channel] = created_at
    return found
