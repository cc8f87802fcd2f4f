"""The loader's hooks: they bring the deliveries to Spark, and record what became of each."""

from collections.abc import Sequence

from watcherd.connections.base import Storage
from watcherd.contract.places import LANDING
from watcherd.contract.result import DeliveryStatus, LoaderFigures, StepResult
from watcherd.contract.spec import AppSpec
from watcherd.feeds.period import Period
from watcherd.notify.notices import run_notices
from watcherd.runs import loads
from watcherd.runs.queue.deliveries import holds_whole_days
from watcherd.runs.spark.specs import work_folder
from watcherd.runs.spark.staging import clear_landing, stage_deliveries
from watcherd.runs.steps.erasures import queue_due_erasures
from watcherd.runs.steps.hooks import Hooks, Prepared, Preparing, Settling

MOST_CAUSES_KEPT = 30


class Loader(Hooks):
    async def prepare(self, preparing: Preparing, steps: Sequence[str]) -> Prepared:
        claim, app, store = preparing.claim, preparing.app, preparing.store
        config, run, deliveries = claim.config, claim.run, claim.deliveries
        in_store = [
            delivery.period.key
            for delivery in deliveries
            if claim.stored.get(delivery.period.key) == loads.stored_as(delivery.fingerprint, app)
        ]
        runtime = config.runtimes[run.runtime]
        sources = await stage_deliveries(
            config, app, store, deliveries, in_store, runtime, claim.in_history
        )
        every_period = frozenset(delivery.period.key for delivery in deliveries)
        fields = {
            "source_connection": sources.connection,
            "deliveries": sources.deliveries,
            "accepted": every_period if run.dev else claim.accepted,
            "keeps_late_hits": claim.keeps_late_hits,
            "earlier_records": claim.earlier_records,
            "spare": claim.spare,
            "empty_periods": claim.empty,
            "whole_days": bool(deliveries) and holds_whole_days(config, app.name) and not run.dev,
        }
        return Prepared(fields, notes={"loader": sources.not_landed})

    async def clean_up(self, store: Storage, app: AppSpec) -> None:
        await clear_landing(store, f"{work_folder(app)}/{LANDING}")

    def set_aside(self, outcome: StepResult) -> str | None:
        deliveries = (
            outcome.figures.deliveries if isinstance(outcome.figures, LoaderFigures) else ()
        )
        damaged = [one for one in deliveries if one.status == DeliveryStatus.DAMAGED]
        kept = damaged[:MOST_CAUSES_KEPT]
        return "\n".join(f"{Period.from_key(one.period)}: {one.cause}" for one in kept) or None

    def record(self, settling: Settling, outcome: StepResult) -> None:
        session, config, run, spec = settling.session, settling.config, settling.run, settling.spec
        if outcome.erasure_due:
            queue_due_erasures(session, config, run)
        if isinstance(outcome.figures, LoaderFigures) and spec and run.app:
            not_landed = settling.notes.get("loader", ())
            changed = loads.record_deliveries(session, run, spec, outcome.figures, not_landed)
            watcher = config.apps[run.app].watcher if run.app in config.apps else "WATCHER"
            settings = config.watchers.get(watcher)
            run_notices.deliveries_settled(settling.news, run, watcher, changed, settings)
