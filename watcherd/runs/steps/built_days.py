"""Finds the finished days whose tables are built, and reports them together."""

from collections import defaultdict
from datetime import date

from pydantic import TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import DeployedConfig
from watcherd.contract.result import (
    DayTotals,
    DeliveryOutcome,
    DeliveryStatus,
    EnrichFigures,
    RowCounts,
)
from watcherd.feeds.completeness import DayStatus
from watcherd.feeds.needs import Gap, unknown_metrics
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.notices.built_notice import BuiltDay, built_notice
from watcherd.runs.lifecycle import ACTIVE, ACTIVE_STEP
from watcherd.runs.store.readiness import Judged, judge_days
from watcherd.state.inquiries import inquiries
from watcherd.state.loads import mark_reported
from watcherd.state.queries import IS_GIVEN_UP, spare_periods
from watcherd.state.statuses import LoadStatus
from watcherd.state.tables import DayRow, DeliveryRow, LoadRow, RunRow, StepRow, TableDayRow

_ROWS_ARE = {"session": "visits", "visitor": "visitors"}


def report_built_days(session: Session, config: DeployedConfig, news: Bulletin, app: str) -> None:
    unreported = defaultdict(list)
    for load in session.scalars(select(LoadRow).where(~LoadRow.reported, LoadRow.app == app)):
        unreported[load.day].append(load)
    if not unreported:
        return
    settings, building = config.apps[app], config.building_processes(app)
    backlog = _runs_of_a_backlog(
        session, app, {load.run_id for day in unreported.values() for load in day}
    )
    days, run_ids, judged = [], set(), judge_days(session, config, [app], unreported)
    for day, fresh in sorted(unreported.items()):
        verdict = session.get(DayRow, (settings.watcher, day))
        own = judged[app, day]
        is_built = not (own.store or own.unbuilt or any(one.run_id in backlog for one in fresh))
        if verdict and verdict.status != DayStatus.WAITING and is_built:
            if "event" not in building or _is_news(session, app, day, fresh):
                days.append(_built_day(session, app, verdict, fresh, own))
            for load in fresh:
                mark_reported(load)
                run_ids.add(load.run_id)
    if days:
        steps = session.scalars(
            select(StepRow.figures).where(
                StepRow.run_id.in_(run_ids), StepRow.name.in_(settings.builders)
            )
        )
        figures = [EnrichFigures.model_validate(one) for one in steps if one]
        news.tell(built_notice(app, days, figures, config.watchers[settings.watcher]))


def day_totals(session: Session, app: str, day: date) -> dict[str, DayTotals]:
    """Gives a day's totals by process. A roll-up that lacks some of its hits is left out."""
    rows = session.scalars(select(TableDayRow).filter_by(app=app, day=day)).all()
    unknown = unknown_metrics(day_gaps(session, app, day))
    return {
        row.process: DayTotals.model_validate(
            row.totals | dict.fromkeys(unknown.keys() & row.totals)
        )
        for row in rows
        if _ROWS_ARE.get(row.process) not in unknown
    }


def day_gaps(session: Session, app: str, day: date) -> tuple[Gap, ...]:
    """Gives the columns that the day's feed lacked when its events were last built."""
    events = session.get(TableDayRow, (app, day, "event"))
    step = session.get(StepRow, (events.run_id, "event")) if events else None
    stored = (step.figures or {}).get("gaps", {}).get(day.isoformat()) if step else None
    return TypeAdapter(tuple[Gap, ...]).validate_python(stored) if stored else ()


def _is_news(session: Session, app: str, day: date, fresh: list[LoadRow]) -> bool:
    """Says whether a day has been loaded or built anew, and so is worth reporting.

    A lost or restored state may have only found the day in the store, and has no totals for it.
    """
    if any(
        DeliveryOutcome.model_validate(load.outcome).status != DeliveryStatus.UNCHANGED
        for load in fresh
    ):
        return True
    events = session.get(TableDayRow, (app, day, "event"))
    return events is not None and any(events.run_id >= (load.run_id or 0) for load in fresh)


def _runs_of_a_backlog(session: Session, app: str, run_ids: set[int | None]) -> set[int]:
    """Picks those of `run_ids` whose trigger still has batches to load.

    Their days are reported after those batches. They wait by trigger, so that a backfill holds up
    no fresh day's email.
    """
    with_more = (
        select(RunRow.trigger)
        .join(StepRow)
        .where(RunRow.status.in_(ACTIVE), RunRow.lane == app)
        .where(StepRow.name == "loader", StepRow.status.in_(ACTIVE_STEP), StepRow.failures == 0)
    )
    triggers = set(session.scalars(with_more))
    same = select(RunRow.id).where(RunRow.id.in_(run_ids), RunRow.trigger.in_(triggers))
    return set(session.scalars(same))


def _built_day(
    session: Session, app: str, verdict: DayRow, fresh: list[LoadRow], judged: Judged
) -> BuiltDay:
    loads = session.scalars(select(LoadRow).filter_by(app=app, day=verdict.day)).all()
    loaded = [load for load in loads if load.status == LoadStatus.LOADED]
    of_day = select(DeliveryRow.period).filter_by(watcher=verdict.watcher, day=verdict.day)
    skipped = sorted(session.scalars(of_day.where(IS_GIVEN_UP)))
    stored = {load.period for load in loads if load.stored and not load.is_spare}
    spare = spare_periods(session, verdict.watcher, [verdict.day])
    begun = set(session.scalars(of_day))
    said = inquiries(session, verdict.watcher, verdict.day, verdict.day)
    empty = [row for row in said if row.is_empty and row.period not in begun]
    empty = [row for row in empty if not verdict.cover or row.period in verdict.cover]
    return BuiltDay(
        day=verdict.day,
        absent=sorted(
            {*verdict.missing, *skipped, *(load.period for load in loads)} - stored - spare
        ),
        skipped=skipped,
        empty=[row.period for row in empty],
        may_lack_late_hits=any(row.may_lack_late_hits for row in empty),
        unready=() if judged.short else judged.set_aside,
        totals=day_totals(session, app, verdict.day),
        deliveries=[DeliveryOutcome.model_validate(load.outcome) for load in loaded],
        fresh={load.period for load in fresh},
        counts=[RowCounts.model_validate(load.event_counts or {}) for load in loaded],
        gaps=day_gaps(session, app, verdict.day),
    )
