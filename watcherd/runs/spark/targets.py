"""Resolves a target's config into what the data plane is given."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from watcherd.config.model import Config
from watcherd.config.rules.publish import target_kind
from watcherd.config.sections.connections import HdfsConfig
from watcherd.config.sections.warehouses import (
    BigQueryConfig,
    GlueConfig,
    PostgresConfig,
    RedshiftConfig,
)
from watcherd.config.values import Secret, Section
from watcherd.connections.base import inside
from watcherd.connections.stores import credentials_for, store_place
from watcherd.contract import access, publish
from watcherd.contract.base import Message
from watcherd.contract.places import Place, join, make_uri, own_folder
from watcherd.errors import ConfigError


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
        uri = make_uri("hdfs", f"/{join(inside(hdfs.root.reveal()), folder)}")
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
            staging = store / f"{own_folder(settings.prefix)}/staging/{name}"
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
