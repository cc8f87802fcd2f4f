"""The hooks of the classify step. A tool does all its work, so the run starts no Spark."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import select

from watcherd.clock import utc_now
from watcherd.config.sections.classifications import ClassificationConfig
from watcherd.contract.classifications import (
    ClassificationSource,
    ClassifyFigures,
    ClassifyRequest,
)
from watcherd.contract.processes import CLASSIFY, PUBLISH, process_of
from watcherd.contract.result import StepResult
from watcherd.errors import WatcherdError
from watcherd.notify.notices import classification_notices
from watcherd.runs.queue.batches import order_outside_jobs
from watcherd.runs.spark.scratch import scratch_folder
from watcherd.runs.spark.specs import app_credentials
from watcherd.runs.spark.tools import call_tool
from watcherd.runs.steps.classify.standings import Standings, Wanted
from watcherd.runs.steps.hooks import Hooks, Prepared, Preparing, Settling, decided
from watcherd.runs.store.ownership import take_tables
from watcherd.state.tables import LoadRow


class Classify(Hooks):
    async def prepare(self, preparing: Preparing, steps: Sequence[str]) -> Prepared:
        state, config, app = preparing.state, preparing.claim.config, preparing.app
        run, started_at = preparing.claim.run, utc_now()
        wanted = await state.read(Wanted.read, config, app.name)
        standings = await state.read(Standings.read, app.name)
        for dimension, source in wanted.sources.items():
            if source.file and standings.of(dimension).fault:  # so that a retry tells the truth
                standings.of(dimension).signature = ""
        due = await asyncio.to_thread(wanted.due, standings)
        with scratch_folder() as folder:
            sources, faults = await _gather(wanted, standings, list(due), folder)
            request = ClassifyRequest(
                app=app,
                run_id=run.id,
                submit=run.submit_token or "",
                dimensions=tuple(wanted.sources),
                sources=sources,
                channels=wanted.channels,
            )
            credentials = await app_credentials(config, app)
            await take_tables(state, config, app.name, preparing.store, request.submit)
            figures = await call_tool("classify", request, ClassifyFigures, credentials)
        figures = figures.model_copy(update={"faults": figures.faults | faults})
        outcome = decided(CLASSIFY).model_copy(
            update={"started_at": started_at, "figures": figures}
        )
        return Prepared(decided=[outcome], notes={CLASSIFY: (wanted, due)})

    def set_aside(self, outcome: StepResult) -> str | None:
        faults = outcome.figures.faults if isinstance(outcome.figures, ClassifyFigures) else {}
        return "\n".join(f"{dimension}: {cause}" for dimension, cause in faults.items()) or None

    def record(self, settling: Settling, outcome: StepResult) -> None:
        app, figures, now = settling.production_app, outcome.figures, settling.now
        if not (app and isinstance(figures, ClassifyFigures)):
            return
        wanted, tried = settling.notes[CLASSIFY]
        standings = Standings.read(settling.session, app)
        if figures.files != standings.files and figures.marks:
            _queue_publishing(settling, app)
        standings.dimensions = {dimension: standings.of(dimension) for dimension in wanted.sources}
        standings.signature, standings.queued = wanted.signature, ""
        standings.marks, standings.files = figures.marks, figures.files if figures.marks else ""
        for dimension, standing in standings.dimensions.items():
            standing.contents = figures.stored[dimension]
            if dimension in tried:
                standing.signature = tried[dimension]
                standing.end_try(wanted.sources[dimension], figures.faults.get(dimension), now)
        standings.save(settling.session, settling.config, app, now)
        classification_notices.classifications_judged(
            settling.news,
            app,
            {dimension: one.fault for dimension, one in standings.dimensions.items()},
            figures.stored,
        )


def file_source(
    dimension: str, source: ClassificationConfig, *, may_shrink: bool = False
) -> ClassificationSource:
    path = str(source.file)
    return ClassificationSource(
        dimension=dimension,
        name=path,
        paths=(path,),
        encoding=source.encoding,
        may_shrink=may_shrink,
    )


async def _gather(
    wanted: Wanted, standings: Standings, dimensions: Sequence[str], folder: Path
) -> tuple[tuple[ClassificationSource, ...], dict[str, str]]:
    """Returns each dimension's files, and the cause for each whose export cannot be downloaded."""
    sources, faults = [], {}
    for number, dimension in enumerate(dimensions):
        source, standing = wanted.sources[dimension], standings.of(dimension)
        if source.file:
            sources.append(file_source(dimension, source, may_shrink=standing.may_shrink))
            continue
        from watcherd.runs.steps.classify import exports  # aiohttp is slow to import

        try:
            own = folder / str(number)
            sources.append(
                await exports.download(wanted.config, wanted.app, dimension, standing, own)
            )
        except WatcherdError as error:
            faults[dimension] = str(error)
    return tuple(sources), faults


def _queue_publishing(settling: Settling, app: str) -> None:
    """Queues a run for the targets that take these tables and do not wait for a cron time.

    An app that has loaded nothing sends them with its first day.
    """
    session, config, settings = settling.session, settling.config, settling.config.apps[app]
    steps = [
        step
        for step in config.prompt_processes(app)
        if process_of(step) == PUBLISH
        and settings.publish[step.partition(":")[2]].chosen(
            settings.undated_tables, settings.prefix
        )
    ]
    stored = select(LoadRow.period).where(LoadRow.app == app, LoadRow.stored.is_not(None))
    if steps and session.scalar(stored.limit(1)):
        session.add(
            order_outside_jobs(config, app, "classify", sorted(steps)).new_run(settling.now)
        )
