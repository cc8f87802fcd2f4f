"""Keeps the deployed versions of each app. Production runs those, and development the file's."""

import json
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path

from pydantic import ValidationError
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.config.model import Config, DeployedConfig, EditedConfig
from watcherd.config.rules.references import app_faults
from watcherd.config.sections.apps import AppConfig
from watcherd.errors import ConfigError
from watcherd.state.tables import DeploymentRow


@lru_cache(maxsize=1024)
def _parse(definition: str, folder: Path) -> AppConfig:
    return AppConfig.model_validate(json.loads(definition), context={"folder": folder})


def with_definition(config: Config, app: str, definition: str) -> DeployedConfig:
    """Returns the config with the version in `definition` in place of the edited `app`."""
    return _with_apps(config, {app: _version_of(config, app, definition)})


def production(session: Session, config: EditedConfig) -> DeployedConfig:
    """Returns the config with each app's deployed version. One with none stays as it is edited."""
    changed = {
        app: _version_of(config, app, definition)
        for app, definition in differing_versions(session, config).items()
    }
    return _with_apps(config, changed) if changed else DeployedConfig(config)


def development(config: EditedConfig) -> DeployedConfig:
    """Returns the config of a run in development, where each app runs as it is edited."""
    return DeployedConfig(config)


def usable_production(session: Session, config: EditedConfig) -> DeployedConfig:
    """Returns production's config without ever raising, since one app must not stop the queue.

    An app whose version cannot be read, or does not fit the config, is taken as it is edited. Its
    runs are queued, and fail with the cause.
    """
    versions = {}
    for app, definition in differing_versions(session, config).items():
        with suppress(ConfigError):
            versions[app] = _version_of(config, app, definition)
    while versions:
        usable = _with_apps(config, versions)
        broken = {where[1] for where, _ in app_faults(usable)}
        if broken.isdisjoint(versions):
            return usable
        versions = {app: version for app, version in versions.items() if app not in broken}
    return DeployedConfig(config)


def differing_versions(session: Session, config: EditedConfig) -> dict[str, str]:
    """Maps each app whose deployed definition differs from the file's to that definition."""
    live = session.execute(select(DeploymentRow.app, DeploymentRow.definition).filter_by(live=True))
    return {
        app: definition
        for app, definition in live
        if app in config.apps and definition != config.apps[app].definition
    }


def is_edited(config: EditedConfig, app: str, definition: str) -> bool:
    """Says whether the app in the file means anything else than an earlier `definition` does."""
    edited = config.apps[app]
    with suppress(ConfigError):  # a version that cannot be read needs a deploy too
        return definition != edited.definition and not edited.is_same_as(
            _version_of(config, app, definition)
        )
    return True


def undeployed_apps(session: Session, config: EditedConfig) -> list[str]:
    live = {row.app: row for row in session.scalars(select(DeploymentRow).filter_by(live=True))}
    return [
        app for app in config.apps if app in live and is_edited(config, app, live[app].definition)
    ]


def live_version(session: Session, app: str) -> DeploymentRow | None:
    return session.scalar(select(DeploymentRow).filter_by(app=app, live=True))


def deploy_first_versions(session: Session, config: EditedConfig, now: datetime) -> None:
    deployed = set(session.scalars(select(DeploymentRow.app).filter_by(live=True)))
    for name, app in config.apps.items():
        if name not in deployed:
            add_version(session, name, app.definition, now)


def add_version(session: Session, app: str, definition: str, now: datetime) -> DeploymentRow:
    newest = session.scalar(select(func.max(DeploymentRow.version)).filter_by(app=app)) or 0
    live = live_version(session, app)
    row = DeploymentRow(app=app, version=newest + 1, definition=definition, created_at=now)
    row.replaces = live.version if live else None
    make_live(session, row, now)
    return row


def make_live(session: Session, row: DeploymentRow, now: datetime) -> None:
    row.live_since = now
    if live := live_version(session, row.app):
        # A store tells an old state by this time, so a clock that was set back must not count.
        row.live_since = max(now, (live.live_since or now) + timedelta(microseconds=1))
        live.live = False
        session.flush()
    row.live = True
    session.add(row)


def refuse_broken_versions(session: Session, config: EditedConfig) -> None:
    """Raises if a deployed version names a store or watcher that the config has since lost."""
    for where, message in app_faults(production(session, config)):
        raise ConfigError(
            f"The deployed version of '{where[1]}' no longer fits the config: {message}"
            f" Put that back, or run: watcherctl deploy {where[1]}"
        )


def _version_of(config: Config, app: str, definition: str) -> AppConfig:
    try:
        version = _parse(definition, config.path.parent)
    except ValidationError as error:
        raise ConfigError(
            f"The deployed version of '{app}' cannot be read: {error.errors()[0]['msg']}."
            f" Run: watcherctl deploy {app}"
        ) from None
    edited = config.apps.get(app, version)
    return version.model_copy(update={key: getattr(edited, key) for key in AppConfig.UNVERSIONED})


def _with_apps(config: Config, apps: dict[str, AppConfig]) -> DeployedConfig:
    return DeployedConfig(config.model_copy(update={"apps": config.apps | apps}))
