"""An app's processes, each with its tables and how it last ran."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select

from watcherd.config.sections.apps import AppConfig
from watcherd.contract.processes import traits_of, upstream_of
from watcherd.contract.result import StepStatus
from watcherd.operations.workspace import Workspace
from watcherd.runs.deployments import is_edited
from watcherd.state.tables import RunRow, StepRow


@dataclass(frozen=True)
class ProcessInfo:
    name: str
    tables: list[str]
    status: StepStatus | None  # of its last step; None if it never ran
    run_id: int | None
    ended_at: datetime | None
    error: str | None
    version: int | None  # the deployed one that its last run had
    is_of_earlier_edit: bool  # in development: the app has been edited since that run


def stages(
    workspace: Workspace, name: str, app: AppConfig, *, dev: bool = False
) -> list[list[ProcessInfo]]:
    """Groups the processes in stages, each of which reads the tables of the one before.

    In development, `workspace` has the config as it is edited now.
    """
    by_depth: dict[int, list[ProcessInfo]] = {}
    steps = select(StepRow).join(RunRow).where(RunRow.app == name, RunRow.dev == dev)
    with workspace.state.reading() as session:
        for process in app.processes:
            if dev and traits_of(process).is_external:
                continue
            own = steps.where(StepRow.name == process).order_by(RunRow.id.desc())
            step = session.scalar(own.limit(1)) or StepRow()
            run = session.get_one(RunRow, step.run_id) if step.run_id else RunRow()
            is_outdated = bool(run.definition and is_edited(workspace.config, name, run.definition))
            tables = [table for writer, table in app.tables() if writer == process]
            by_depth.setdefault(len(set(upstream_of(process))), []).append(
                ProcessInfo(
                    process,
                    tables,
                    step.status,
                    step.run_id,
                    step.ended_at,
                    step.error,
                    run.version,
                    is_outdated,
                )
            )
    return [by_depth[depth] for depth in sorted(by_depth)]
