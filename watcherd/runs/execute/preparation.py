"""Puts together the spec of a claimed run, from what every run has and what its hooks add."""

from collections import defaultdict
from collections.abc import AsyncIterator
from datetime import date

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.connections.stores import store_place
from watcherd.contract.processes import traits_of
from watcherd.contract.spec import Spec
from watcherd.feeds.completeness import DayStatus
from watcherd.runs.execute.trigger_hooks import hooks_of_trigger
from watcherd.runs.spark.staging import require_visible_stores
from watcherd.runs.spark.submit import Submit
from watcherd.runs.steps.erasures import note_store
from watcherd.runs.steps.hooks import Prepared, Preparing, decided
from watcherd.runs.steps.table import hooks_of
from watcherd.state.queries import IS_CHOSEN, ON_ITS_DAY
from watcherd.state.statuses import LoadStatus
from watcherd.state.tables import AppRow, DayRow, DeliveryRow, LoadRow


async def prepare_steps(preparing: Preparing) -> AsyncIterator[Prepared]:
    """Calls the `prepare` hook of each process and then of the trigger, and yields each result.

    The caller so keeps the earlier results even if a later hook raises.
    """
    claim, app = preparing.claim, preparing.app
    settings, steps_by_hooks = claim.config.apps[app.name], defaultdict(list)
    for step in claim.steps:
        if step in settings.processes or traits_of(step).is_upkeep:
            steps_by_hooks[hooks_of(step)].append(step)
        else:  # turned off since the run was queued
            yield Prepared(decided=[decided(step)])
    if settings.watcher:
        note_store(preparing.state, app)
        require_visible_stores(claim.config.runtimes[claim.run.runtime], app)
    for hooks, steps in steps_by_hooks.items():
        yield await hooks.prepare(preparing, steps)
    yield await hooks_of_trigger(claim.run).prepare(preparing, claim.steps)


async def spec_for(preparing: Preparing, prepared: Prepared, submit: Submit) -> Spec:
    state, claim, app = preparing.state, preparing.claim, preparing.app
    run, settings = claim.run, claim.config.apps[app.name]
    known = await state.read(lambda session: session.get(AppRow, app.name))
    fields = {
        "run_id": run.id,
        "app": app,
        "steps": tuple(step for step in claim.steps if not prepared.holds_back(step)),
        "result": store_place(claim.config, settings.store) / submit.result_path(app),
        "submit": submit.token if settings.watcher and not run.dev else None,
        "known_months": (known and known.months) or {},
        "dates": tuple(sorted(claim.in_doubt.union(map(date.fromisoformat, run.dates)))),
        "mode": run.mode,
        # Any step may add to tb_loads, which needs these to say whether a date is whole.
        "short_days": await state.read(_short_days, settings.watcher),
        "resends": await state.read(_unloaded_resends, app.name, settings.watcher),
    }
    return Spec.model_validate({**fields, **prepared.spec})


def _short_days(session: Session, watcher: str) -> dict[date, int]:
    """Finds the days that count as whole without every period, and counts their deliveries."""
    counts = (
        select(DayRow.day, func.count())
        .join(DeliveryRow, ON_ITS_DAY)
        .where(DayRow.status == DayStatus.COMPLETE, DayRow.watcher == watcher, IS_CHOSEN)
        .group_by(DayRow.day, DayRow.expected)
        .having(func.count() < DayRow.expected)
    )
    return {day: count for day, count in session.execute(counts)}  # noqa: C416


def _unloaded_resends(session: Session, app: str, watcher: str) -> dict[str, str]:
    """Gives by period the fingerprint of each resend that is not loaded, or "" while it arrives."""
    is_arriving = func.json_array_length(DeliveryRow.waiting_for) > 0
    is_unloaded = (LoadRow.status != LoadStatus.LOADED) | (
        LoadRow.fingerprint != DeliveryRow.fingerprint
    )
    resends = (
        select(DeliveryRow.period, DeliveryRow.fingerprint, is_arriving)
        .join(LoadRow, (LoadRow.app == app) & (LoadRow.period == DeliveryRow.period))
        .where(DeliveryRow.watcher == watcher, IS_CHOSEN, LoadRow.stored.is_not(None))
        .where(is_arriving | is_unloaded)
    )
    return {key: "" if waits else one or "" for key, one, waits in session.execute(resends)}
