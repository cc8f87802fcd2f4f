"""Deploys and rolls back versions of an app, and shows what each would do to its tables."""

import difflib
import io
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog
from ruamel.yaml import YAML
from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import Config, EditedConfig
from watcherd.config.rules.references import app_faults
from watcherd.contract.impact import Impact, ImpactRequest, TableImpact
from watcherd.errors import ConfigError, WatcherdError
from watcherd.notify.bulletin import bulletin, dismiss_orphans
from watcherd.notify.notices.run_notices import deploy_tried
from watcherd.operations.apps.choosing import naming
from watcherd.operations.apps.effects import Effect, effects
from watcherd.operations.apps.expressions import check_expressions
from watcherd.operations.workspace import Workspace
from watcherd.runs import deployments
from watcherd.runs.deployments import live_version, with_definition
from watcherd.runs.queue.batches import order_for_app, rebuilding_processes
from watcherd.runs.queue.stranded import is_stuck_at_its_start, retry_first_runs
from watcherd.runs.spark.specs import app_credentials, app_spec
from watcherd.runs.spark.tools import call_tool
from watcherd.runs.store.ownership import protection_of
from watcherd.state.tables import DeploymentRow
from watcherd.text.wording import listed

_TIME_LIMIT = timedelta(minutes=10)

log = structlog.get_logger(__name__)


async def impact_on_tables(config: Config, app: str) -> Impact:
    check, spec = await check_expressions(config, app), app_spec(config, app)
    request = ImpactRequest(app=spec, types=check.types)
    credentials = await app_credentials(config, spec)
    found = await call_tool("impact", request, Impact, credentials, time_limit=_TIME_LIMIT)
    tables = tuple(with_targets(config, app, table) for table in found.tables)
    return Impact(
        problems=check.problems, unchecked=check.unchecked, tables=tables, clashes=found.clashes
    )


def with_targets(config: Config, app: str, table: TableImpact) -> TableImpact:
    """Adds to a table's impact the warehouse targets whose copy has a retyped column.

    Warehouses hold a nested value as JSON, so a field's type inside one may change freely.
    """
    settings = config.apps[app]
    targets = tuple(
        name
        for name, target in settings.publish.items()
        if target.kind(config.connections).fixed_types
        and table.table in target.chosen(settings.table_names, settings.prefix)
        and any("." not in column for column in table.retyped)
    )
    return table.model_copy(update={"to_drop_in": targets})


@dataclass(frozen=True)
class Version:
    version: int
    live: bool
    created_at: datetime
    restored_at: datetime | None  # when a rollback last brought it back


@dataclass(frozen=True)
class Change:
    app: str
    from_version: int | None
    to_version: int | None  # None for a new one
    definition: str
    difference: list[str]  # a unified diff
    impact: Impact
    effects: list[Effect]
    exposes: list[str]  # the columns that production drops or hashes, and this version would not

    @property
    def privacy_warning(self) -> str:
        return (
            f"This version weakens privacy: it no longer drops or hashes {listed(self.exposes, 20)}"
            " as production does."
        )

    def outcome(self, version: int) -> str:
        """Says what has happened, once `version` is live."""
        done = "Deployed" if self.to_version is None else "Rolled back"
        return f"{done}. Production runs version {version} of '{self.app}'."

    @property
    def retyped(self) -> list[str]:
        return [
            f"{table.table}.{column} changes from {old} to {new}"
            for table in self.impact.tables
            for column, (old, new) in table.retyped.items()
        ]


def versions(workspace: Workspace, app: str) -> list[Version]:
    workspace.config.app(app)
    with workspace.state.reading() as session:
        rows = session.scalars(select(DeploymentRow).filter_by(app=app).order_by("version")).all()
        return [
            Version(row.version, row.live, row.created_at, _restored_at(row, rows)) for row in rows
        ]


def _restored_at(row: DeploymentRow, rows: Sequence[DeploymentRow]) -> datetime | None:
    """Returns when a version last went live, if a version that replaced it was live before that."""
    replaced_at = (other.live_since for other in rows if other.replaces == row.version)
    since = row.live_since
    return since if since and any(moment and moment < since for moment in replaced_at) else None


def undeployed_difference(workspace: Workspace, app: str) -> list[str]:
    """Returns a diff from the deployed app to the edited one, empty if they are the same."""
    with workspace.state.reading() as session:
        return _edits(workspace.config, app, live_version(session, app))


async def plan_deploy(workspace: Workspace, app: str) -> Change | None:
    """Plans the deployment of the edited app, or returns None if production already has it."""
    edited, live = workspace.config.app(app), await workspace.state.read(live_version, app)
    difference = _edits(workspace.config, app, live)
    if live and not difference:
        return None
    return await _change(workspace.config, app, live, None, edited.definition, difference)


async def plan_rollback(workspace: Workspace, app: str) -> Change:
    if workspace.config.app(app).deploy == "auto":
        raise WatcherdError(f"'{app}' has `deploy: auto`, so revert the config file instead.")
    with workspace.state.reading() as session:
        live = live_version(session, app)
        if live is None or live.replaces is None:
            raise WatcherdError(f"'{app}' has no earlier version to go back to.")
        earlier = session.get_one(DeploymentRow, (app, live.replaces))
    config = with_definition(workspace.config, app, earlier.definition)
    for _, message in app_faults(config):
        raise WatcherdError(f"Version {earlier.version} no longer fits the config: {message}")
    difference = _difference(live, earlier.definition, f"version {earlier.version}")
    return await _change(config, app, live, earlier.version, earlier.definition, difference)


async def _change(
    config: Config,
    app: str,
    live: DeploymentRow | None,
    version: int | None,
    definition: str,
    difference: list[str],
) -> Change:
    """Works out the change from the `live` version to the one that `config` has."""
    impact = await impact_on_tables(config, app)
    found, exposes = effects(None, config, app, impact), []
    if live:
        # If production's version no longer fits, the store's own record guards its columns.
        with suppress(ConfigError):
            before = with_definition(config, app, live.definition)
            exposes = protection_of(before, app).given_up_by(protection_of(config, app))
            if not any(where[1] == app for where, _ in app_faults(before)):
                found = effects(before, config, app, impact)
    from_version = live.version if live else None
    return Change(app, from_version, version, definition, difference, impact, found, exposes)


def refuse_unsafe(change: Change, *, rebuild: bool) -> None:
    if change.impact.problems:
        raise WatcherdError("\n".join([*change.impact.problems, "Nothing was deployed."]))
    if change.retyped and not rebuild:
        raise WatcherdError(
            f"{'; '.join(change.retyped)}. The table's stored dates have the old type, so nothing"
            " was deployed. Cast it to the old type, or pass --rebuild to build every date again."
        )


def apply(
    session: Session,
    edited: EditedConfig,
    changes: Sequence[Change],
    *,
    rebuild: bool,
    weaken_privacy: bool,
) -> tuple[dict[str, int], list[int]]:
    """Deploys all of the changes or none.

    It returns each app's live version, and the runs that rebuild their tables.
    """
    for change in changes:
        with naming(change.app, changes):
            refuse_unsafe(change, rebuild=rebuild)
            if change.exposes and not weaken_privacy:
                raise _unagreed(change, [one.app for one in changes])
            _refuse_overtaken(session, change)
    live = {change.app: _make_live(session, edited, change) for change in changes}
    runs = [_queue_rebuild(session, edited, change) for change in changes if rebuild]
    return live, [run_id for run_id in runs if run_id]


def _unagreed(change: Change, apps: Sequence[str]) -> WatcherdError:
    command = "deploy" if change.to_version is None else "rollback --weaken-privacy"
    return WatcherdError(
        f"{change.privacy_warning} Nothing was deployed. If you want that, run:"
        f" watcherctl {command} {' '.join(apps)}"
    )


def _refuse_overtaken(session: Session, change: Change) -> None:
    live = live_version(session, change.app)
    if (live.version if live else None) != change.from_version:
        raise WatcherdError(f"Someone else has just deployed '{change.app}'. Look again.")


def _make_live(session: Session, edited: EditedConfig, change: Change) -> int:
    live, now = live_version(session, change.app), utc_now()
    if change.to_version is None:
        row = deployments.add_version(session, change.app, change.definition, now)
        _tell_deploy(session, edited, change.app, None)
    else:
        row = session.get_one(DeploymentRow, (change.app, change.to_version))
        deployments.make_live(session, row, now)
    row.exposed = _still_exposed(edited, change, live)
    log.info("deployed", app=change.app, version=row.version)
    retry_first_runs(session, change.app, now)
    return row.version


def _queue_rebuild(session: Session, edited: EditedConfig, change: Change) -> int | None:
    dates = sorted({str(day) for table in change.impact.tables for day in table.dates})
    config = with_definition(edited, change.app, change.definition)
    processes = rebuilding_processes(config, change.app)
    if not (dates and processes):
        return None
    run = order_for_app(config, change.app, "deploy", processes).new_run(utc_now())
    run.dates = dates
    session.add(run)
    session.flush()
    return run.id


def _still_exposed(config: EditedConfig, change: Change, before: DeploymentRow | None) -> list[str]:
    """Lists the columns that a user has agreed to stop dropping or hashing.

    The agreement carries over, since several versions may pass before one writes the store.
    """
    now = protection_of(with_definition(config, change.app, change.definition), change.app)
    again = {*now.dropped, *now.hashed}
    return sorted({*change.exposes, *(set(before.exposed if before else ()) - again)})


async def follow_config(workspace: Workspace) -> None:
    """Deploys the versions that need no person's approval.

    Those are an app's first version, an edit to an app that has failed and never built anything,
    and an edit under `deploy: auto`. It raises if a deployed version no longer fits the config.
    """
    state, config = workspace.state, workspace.config
    await state.write(deployments.deploy_first_versions, config, utc_now())
    await state.write(dismiss_orphans, config, utc_now())
    undeployed = await state.read(deployments.undeployed_apps, config)
    for name, app in config.apps.items():
        if app.deploy == "auto" or await state.read(is_stuck_at_its_start, name):
            await _deploy_automatically(workspace, name)
        elif name in undeployed:
            log.warning("undeployed edits", app=name, to_apply=f"watcherctl deploy {name}")
    await state.read(deployments.refuse_broken_versions, config)


async def _deploy_automatically(workspace: Workspace, app: str) -> None:
    config, cause = workspace.config, None
    try:
        if change := await plan_deploy(workspace, app):
            await workspace.state.write(
                apply, config, [change], rebuild=False, weaken_privacy=False
            )
            for clash in change.impact.clashes:
                log.warning("names clash in a view", app=app, clash=clash)
    except WatcherdError as error:
        cause = str(error)
        log.error("deploy refused", app=app, cause=cause)
    await workspace.state.write(_tell_deploy, config, app, cause)


def _tell_deploy(session: Session, config: EditedConfig, app: str, refusal: str | None) -> None:
    with bulletin(session, config, utc_now()) as news:
        deploy_tried(news, app, refusal)


def _edits(config: EditedConfig, app: str, live: DeploymentRow | None) -> list[str]:
    edited = config.app(app)
    if live is None or not deployments.is_edited(config, app, live.definition):
        return []
    return _difference(live, edited.definition, "edited")


def _difference(live: DeploymentRow, definition: str, label: str) -> list[str]:
    before = json.loads(live.definition)
    old, new = _as_yaml(before), _as_yaml(_ordered_as(before, json.loads(definition)))
    return list(difflib.unified_diff(old, new, f"version {live.version}", label, lineterm=""))


def _ordered_as(old: object, new: object) -> object:
    """Puts the keys that both have in `old`'s order, since moving one to a template is no edit."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    shared = (key for key in old if key in new)
    keys = [next(shared) if key in old else key for key in new]
    return {key: _ordered_as(old.get(key), new[key]) for key in keys}


def _as_yaml(settings: object) -> list[str]:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 10_000
    yaml.dump(settings, text)
    return text.getvalue().splitlines()
