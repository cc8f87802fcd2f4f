"""Turns fired deliveries into queued runs, in the transaction that fired them."""

from collections.abc import Collection
from datetime import date, datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import DeployedConfig
from watcherd.contract.places import MERGED_AFTER
from watcherd.feeds.period import Period
from watcherd.runs.loads import TRIED_AT_EACH_POLL, follow_binding, is_old, take, untaken
from watcherd.runs.queue.batches import Order, batch_size, order_for, order_for_app
from watcherd.runs.queue.triggers import job_days
from watcherd.state.loads import hold_back
from watcherd.state.queries import IS_CHOSEN
from watcherd.state.statuses import LoadStatus, RunStatus
from watcherd.state.tables import DeliveryRow, LoadRow, RunRow

UPKEEP_INTERVAL = timedelta(days=1)


def holds_whole_days(config: DeployedConfig, app: str) -> bool:
    watcher = config.watchers[config.apps[app].watcher]
    return watcher.complete_day and watcher.on_timeout == "ignore"


def queue_fired(
    session: Session, config: DeployedConfig, app: str, days: Collection[date] | None, now: datetime
) -> list[RunRow]:
    """Queues runs for the fired deliveries that the app has not yet taken.

    `days` limits the search, and None means all. Days with a load that is tried at each poll are
    always searched. Old history goes in runs of its own, the newest days first.
    """
    follow_binding(session, config, app, now)
    job = config.loading_job(app)
    if job is None:
        return []
    if days is not None:
        retried = select(LoadRow.day).where(
            LoadRow.status.in_(TRIED_AT_EACH_POLL), LoadRow.app == app
        )
        days = {*days, *session.scalars(retried)}
        if not days:
            return []
    runs, found = [], untaken(session, config, app, days)
    watcher = config.watchers[config.apps[app].watcher]
    old = {day for day, own in found.items() if is_old(day, watcher, now) and _is_history(own)}
    for day in (*sorted(found.keys() - old), *sorted(old, reverse=True)):
        deliveries = found[day]
        take(session, app, deliveries)
        periods = [delivery.period for delivery in deliveries]
        if holds_whole_days(config, app):
            periods = _keep_day_whole(session, config, app, day, periods)
        if periods:
            order = order_for(config, job, "history" if day in old else "watcher")
            runs.append(_add_to_batch(session, config, order, day, periods, now))
    return list(dict.fromkeys(runs))


def _is_history(deliveries: list[DeliveryRow]) -> bool:
    """Says whether a day's deliveries are history, leaving spare ones aside if it has others."""
    return all(one.in_history for one in [d for d in deliveries if not d.is_spare] or deliveries)


def queue_upkeep(session: Session, config: DeployedConfig, app: str, now: datetime) -> None:
    """Queues an app's `maintain` step once a day, while there may be work for it.

    That is while a recent run may have left dates to merge or old versions behind, or if the app
    has a retention.
    """
    row = follow_binding(session, config, app, now)
    if abs(now - row.maintained_at) < UPKEEP_INTERVAL:
        return
    since = row.maintained_at - config.apps[app].keep_versions - MERGED_AFTER - UPKEEP_INTERVAL * 2
    row.maintained_at = now
    runs = select(RunRow.id).filter_by(app=app).limit(1)
    if session.scalar(runs.where(RunRow.trigger == "upkeep", RunRow.due_at.is_not(None))):
        return
    recent = runs.where(RunRow.trigger != "upkeep", RunRow.started_at > since)
    if config.apps[app].retention or session.scalar(recent):
        session.add(order_for_app(config, app, "upkeep", ["maintain"]).new_run(now))


def _keep_day_whole(
    session: Session, config: DeployedConfig, app: str, day: date, periods: list[str]
) -> list[str]:
    """Returns the periods of `day` to load, so that those never yet stored load all together.

    If one of those is damaged, the rest of them are held back, and only the resends among `periods`
    are returned. A spare delivery leaves no gap, so it neither waits nor holds others back.
    """
    absent = session.scalars(
        select(LoadRow)
        .join(DeliveryRow, DeliveryRow.period == LoadRow.period)
        .where(DeliveryRow.watcher == config.apps[app].watcher, IS_CHOSEN)
        .where(LoadRow.app == app, LoadRow.day == day, LoadRow.stored.is_(None))
    ).all()
    first_loads = {load.period for load in absent}
    if all(load.status != LoadStatus.DAMAGED for load in absent):
        return sorted(first_loads.union(periods))
    for load in absent:
        hold_back(load)
    return [period for period in periods if period not in first_loads]


def _add_to_batch(
    session: Session,
    config: DeployedConfig,
    order: Order,
    day: date,
    periods: list[str],
    now: datetime,
) -> RunRow:
    unstarted = select(RunRow).filter_by(
        status=RunStatus.QUEUED,
        app=order.app,
        job=order.job,
        trigger=order.trigger,
        started_at=None,
    )
    run = session.scalar(unstarted.order_by(RunRow.id.desc()).limit(1))
    days = {day, *(Period.from_key(key).day for key in (run.periods if run else ()))}
    if run is None or len(days) > batch_size(config, order, len(days)):
        run = order.new_run(now)
        session.add(run)
    run.periods = sorted({*run.periods, *periods})
    run.dates = [str(one) for one in job_days(config, order.job, now)]
    return run
