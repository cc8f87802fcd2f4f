"""Gathers what a claimed run's steps need, and puts it in the spec."""

from datetime import date
from typing import cast

from watcherd.connections.base import Storage
from watcherd.connections.stores import store_place
from watcherd.contract.spec import UPKEEP, AppSpec, Mode, Spec
from watcherd.runs.ending import Ending
from watcherd.runs.queue.claiming import Claim
from watcherd.runs.queue.deliveries import holds_whole_days
from watcherd.runs.reconcile.rebuilding import dates_of_batch
from watcherd.runs.reconcile.repairs import REDONE, as_scrubbed_before
from watcherd.runs.spark.specs import app_spec, stored_as
from watcherd.runs.spark.staging import Staged, stage_deliveries
from watcherd.runs.spark.submit import Submit
from watcherd.runs.steps.audit.fetching import audited_connection, prepare_audit
from watcherd.runs.steps.erasures import note_store, share_in
from watcherd.runs.steps.publish import prepare_targets, short_days, unloaded_resends
from watcherd.state.database import State
from watcherd.state.tables import AppRow


async def prepare_spec(
    state: State, claim: Claim, store: Storage, submit: Submit, ending: Ending
) -> Spec:
    """A step that is decided here, without Spark, goes into the ending and not the spec."""
    config, run = claim.config, claim.run
    assert run.app
    settings, app = config.apps[run.app], app_spec(config, run.app, dev=run.dev, sample=run.sample)
    known = await state.read(lambda session: session.get(AppRow, run.app))
    if run.request == REDONE and "scrub" in claim.steps and known:
        app = as_scrubbed_before(app, known)
    for step in claim.steps:
        if step not in (*settings.processes, *UPKEEP):  # turned off since the run was queued
            ending.decide(step)
    if settings.watcher:
        note_store(state, app)
    sources = await _sources(claim, app, store)
    ending.not_landed = sources.not_landed
    is_audited = "audit" in claim.steps and settings.audit
    audit = await prepare_audit(state, claim, ending) if is_audited else None
    audited_app = None if settings.watcher else config.audited_app(run.app)
    publish = await prepare_targets(claim, ending)
    every_period = frozenset(delivery.period.key for delivery in claim.deliveries)
    dates = tuple(sorted(claim.in_doubt.union(map(date.fromisoformat, run.dates))))
    is_upgrade, uncounted = run.trigger == "upgrade", tuple[date, ...]()
    if is_upgrade:
        dates, uncounted = await state.read(dates_of_batch, config, run, claim.in_doubt)
    return Spec(
        run_id=run.id,
        app=app,
        steps=tuple(step for step in claim.steps if step not in ending.decided | ending.postponed),
        result=store_place(config, settings.store) / submit.result_path(app),
        submit=submit.token if settings.watcher and not run.dev else None,
        known_months=(known and known.months) or {},
        source_connection=sources.connection,
        deliveries=sources.deliveries,
        accepted=every_period if run.dev else claim.accepted,
        keeps_late_hits=claim.keeps_late_hits,
        earlier_records=claim.earlier_records,
        whole_days=bool(claim.deliveries) and holds_whole_days(config, run.app) and not run.dev,
        short_days=await state.read(short_days, settings.watcher),
        resends=await state.read(unloaded_resends, run.app, settings.watcher),
        dates=dates,
        uncounted_dates=uncounted,
        is_upgrade=is_upgrade,
        mode=cast(Mode, run.mode),
        every_stored_date=run.trigger == "deploy",
        audit=audit,
        audited_app=app_spec(config, audited_app) if audited_app else None,
        publish=publish,
        share=await share_in(state, config, run.app, store) if run.trigger == "privacy" else None,
    )


async def _sources(claim: Claim, app: AppSpec, store: Storage) -> Staged:
    config = claim.config
    if not config.apps[app.name].watcher:
        return Staged(audited_connection(config, app.name), (), set())
    in_store = [
        delivery.period.key
        for delivery in claim.deliveries
        if claim.stored.get(delivery.period.key) == stored_as(delivery.fingerprint, app)
    ]
    runtime = config.runtimes[claim.run.runtime]
    return await stage_deliveries(config, app, store, claim.deliveries, in_store, runtime)
