"""Shows, pauses and resumes the rebuild of an app's dates after an upgrade."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import DeployedConfig, EditedConfig
from watcherd.errors import UsageError
from watcherd.notify.bulletin import bulletin
from watcherd.operations.workspace import Workspace
from watcherd.runs import lifecycle
from watcherd.runs.deployments import usable_production
from watcherd.runs.loads import follow_binding
from watcherd.runs.reconcile.rebuilding import go_on, open_batch
from watcherd.runs.store.inventories import days_behind
from watcherd.runs.store.outdated import Outdated, outdated_dates
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import AppRow, RunRow
from watcherd.text.wording import counted

State = Literal["rebuilding", "waiting", "paused", "failed", "finished"]


@dataclass(frozen=True)
class Rebuild:
    """How far an app's history has followed the built-in rules."""

    app: str
    state: State
    rebuilt: int  # dates
    left: int
    run: int | None  # the batch that is under way, or has failed
    # The dates that are left under older rules:
    edited: list[date]
    joined: list[date]
    without_source: list[date]

    @property
    def progress(self) -> str | None:
        """Gives a sentence on the work that is left, if any is."""
        done = f"{self.rebuilt:,} of {counted(self.rebuilt + self.left, 'date')} rebuilt"
        resume = f"watcherctl rebuild {self.app} --resume"
        return {
            "rebuilding": f"Rebuilding history under corrected rules: {done}.",
            "waiting": f"The rebuild of its history has {done}. The rest wait for a run that"
            " mends their tables, which a paused watcher or a cancelled run holds up.",
            "paused": f"The rebuild of its history is paused, with {done}. To go on: {resume}",
            "failed": f"The rebuild of its history has stopped at run {self.run}, with {done}."
            f" See `watcherctl logs {self.run}`. To try again: {resume}",
        }.get(self.state)

    @property
    def left_alone(self) -> list[tuple[str, list[str]]]:
        return Outdated([], self.edited, self.joined, self.without_source).left_alone(self.app)


def rebuilds(session: Session, edited: EditedConfig) -> list[Rebuild]:
    """Lists the apps that have dates under older rules."""
    config, found = usable_production(session, edited), []
    for app in config.apps:
        if not (outdated := outdated_dates(session, config, app)):
            continue
        row, left = session.get_one(AppRow, app), len(outdated.due)
        batch = open_batch(session, app, outdated.due)
        state: State = "rebuilding"
        if not left:
            state = "finished"
        elif row.rebuild_paused:
            state = "paused"
        elif batch and batch.status == RunStatus.FAILED:
            state = "failed"
        elif not batch and set(outdated.due) <= set(days_behind(session, app)):
            state = "waiting"
        others = (outdated.edited, outdated.joined, outdated.without_source)
        rebuilt = max((row.rebuild or {}).get("dates", 0) - len(outdated), 0)
        found.append(Rebuild(app, state, rebuilt, left, batch.id if batch else None, *others))
    return found


def pause(workspace: Workspace, app: str) -> None:
    """Pauses the app's rebuild, and cancels a batch that has not started.

    A batch that has begun runs to its end, so that its tables agree.
    """
    with workspace.state.writing() as session:
        _row(session, usable_production(session, workspace.config), app).rebuild_paused = True
        if (batch := open_batch(session, app, ())) and not batch.started_at:
            lifecycle.cancel(batch, utc_now())


def resume(workspace: Workspace, app: str) -> None:
    """Resumes the app's rebuild: it retries a failed or cancelled batch, or queues the next."""
    with workspace.state.writing() as session:
        config, now = usable_production(session, workspace.config), utc_now()
        _row(session, config, app).rebuild_paused = False
        batches = select(RunRow).filter_by(app=app, trigger="upgrade").order_by(RunRow.id.desc())
        last = session.scalar(batches.limit(1))
        if last and last.started_at and last.status in (RunStatus.FAILED, RunStatus.CANCELLED):
            lifecycle.retry(last, now)
        with bulletin(session, config, now) as news:
            go_on(session, config, news, app, now)


def _row(session: Session, config: DeployedConfig, app: str) -> AppRow:
    if not config.app(app).watcher:
        raise UsageError(f"'{app}' only audits, so it has no tables to rebuild.")
    return session.get(AppRow, app) or follow_binding(session, config, app, utc_now())
