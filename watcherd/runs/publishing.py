"""What a run's publish steps, and its rows of tb_loads, are given."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.config.connections import HdfsConfig
from watcherd.config.model import Config
from watcherd.config.publish_rules import target_kind
from watcherd.config.values import Secret, Section
from watcherd.config.warehouses import BigQueryConfig, GlueConfig, PostgresConfig, RedshiftConfig
from watcherd.connections.paths import inside, join
from watcherd.connections.stores import credentials_for, store_place
from watcherd.contract import access, publish
from watcherd.contract.base import Message, Place
from watcherd.contract.spec import PUBLISH, process_of
from watcherd.errors import ConfigError
from watcherd.runs.claiming import Claim
from watcherd.runs.settling import Ending
from watcherd.state.conditions import IS_LOADABLE, ON_ITS_DAY
from watcherd.state.tables import DayRow, DeliveryRow, LoadRow


async def prepare_targets(claim: Claim, ending: Ending) -> dict[str, publish.PublishSpec]:
    """By step. A target whose secret cannot be had fails alone."""
    specs, run = {}, claim.run
    again = tuple(map(date.fromisoformat, run.dates)) if run.trigger == "user" else ()
    for step in claim.steps:
        if run.app and process_of(step) == PUBLISH and step not in ending.decided:
            try:
                spec = publish_spec(claim.config, run.app, step.partition(":")[2], again)
                await target_credentials(claim.config, [spec])
            except ConfigError as error:
                ending.decide(step, str(error))
            else:
                specs[step] = spec
    return specs


def publish_spec(
    config: Config, app: str, name: str, again: tuple[date, ...] = ()
) -> publish.PublishSpec:
    settings = config.apps[app]
    tables = settings.publish[name].chosen(settings.table_names, settings.prefix)
    target = _target(config, app, name)
    return publish.PublishSpec(name=name, target=target, tables=tables, again=again)


def _target(config: Config, app: str, name: str) -> publish.Target:
    settings, target = config.apps[app], config.apps[app].publish[name]
    layout, folder = target.layout(settings.partition_scheme), target.folder(name)
    connection, schema = target.connection or "", target.schema_name or "public"
    if isinstance(hdfs := config.connections.get(connection), HdfsConfig):
        uri = f"hdfs:///{join(inside(hdfs.root.reveal()), folder)}"
        return publish.FilesTarget(place=Place(uri=uri, connection=connection), layout=layout)
    store = store_place(config, target.store or settings.store)
    files = publish.FilesTarget(place=store / folder, layout=layout)
    match target_kind(config, target):
        case "postgres":
            return publish.PostgresTarget(connection=connection, schema_name=schema)
        case "bigquery":
            return publish.BigQueryTarget(connection=connection, schema_name=schema)
        case "glue":
            return publish.GlueTarget(connection=connection, schema_name=schema, files=files)
        case "redshift":
            staging = store / f"_watcherd/{settings.prefix}/staging/{name}"
            return publish.RedshiftTarget(
                connection=connection, schema_name=schema, staging=staging
            )
    return files


async def target_credentials(
    config: Config, specs: Iterable[publish.PublishSpec]
) -> access.Credentials:
    names = [name for spec in specs for name in _connections(spec.target) if name]
    targets = {name: one for name in names if (one := _access(config.connections[name]))}
    return await credentials_for(config, names) | access.Credentials(targets=targets)


def _connections(target: publish.Target) -> list[str | None]:
    match target:
        case publish.FilesTarget():
            return [target.place.connection]
        case publish.GlueTarget():
            return [target.connection, target.files.place.connection]
        case publish.RedshiftTarget():
            return [target.connection, target.staging.connection]
    return [target.connection]


def _access(settings: Section) -> access.TargetAccess | None:
    match settings:
        case HdfsConfig():
            values = _values(settings, access.HdfsAccess) | _certificates(settings)
            values["name_nodes"] = [node.reveal().rstrip("/") for node in settings.name_nodes]
            return access.HdfsAccess(**values)
        case PostgresConfig():
            values = _values(settings, access.PostgresAccess)
            return access.PostgresAccess(**values, **_certificates(settings))
        case BigQueryConfig():
            return access.BigQueryAccess(**_values(settings, access.BigQueryAccess))
        case GlueConfig():
            return access.GlueAccess(aws=access.S3Access(**_values(settings, access.S3Access)))
        case RedshiftConfig():
            aws = access.S3Access(**_values(settings, access.S3Access))
            return access.RedshiftAccess(aws=aws, **_values(settings, access.RedshiftAccess))
    return None


def _values(settings: Section, kind: type[Message]) -> dict[str, Any]:
    shared = {key: value for key, value in settings if key in kind.model_fields and key != "type"}
    return {k: v.reveal() if isinstance(v, Secret) else v for k, v in shared.items()}


def _certificates(settings: HdfsConfig | PostgresConfig) -> dict[str, Any]:
    try:
        return {"certificates": settings.ca_file.path().read_text()} if settings.ca_file else {}
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot read the ca_file {settings.ca_file}: {error}") from None


def short_days(session: Session, watcher: str) -> dict[date, int]:
    """The days that are whole without every period, with the deliveries that each has."""
    counts = (
        select(DayRow.day, func.count())
        .join(DeliveryRow, ON_ITS_DAY)
        .where(DayRow.status == "complete", DayRow.watcher == watcher, IS_LOADABLE)
        .group_by(DayRow.day, DayRow.expected)
        .having(func.count() < DayRow.expected)
    )
    return {day: count for day, count in session.execute(counts)}  # noqa: C416


def unloaded_resends(session: Session, app: str, watcher: str) -> dict[str, str]:
    """Gives by period the fingerprint of each resend that is not loaded, or "" while it arrives."""
    is_arriving = func.json_array_length(DeliveryRow.waiting_for) > 0
    is_unloaded = (LoadRow.status != "loaded") | (LoadRow.fingerprint != DeliveryRow.fingerprint)
    resends = (
        select(DeliveryRow.period, DeliveryRow.fingerprint, is_arriving)
        .join(LoadRow, (LoadRow.app == app) & (LoadRow.period == DeliveryRow.period))
        .where(DeliveryRow.watcher == watcher, IS_LOADABLE, LoadRow.stored.is_not(None))
        .where(is_arriving | is_unloaded)
    )
    return {key: "" if waits else one or "" for key, one, waits in session.execute(resends)}
