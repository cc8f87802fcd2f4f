"""The kinds of target, with one record for each.

A record holds all that the control plane knows of a kind. No part has a default, and a warehouse
connection without a record stops this module's import, so nothing can be left out unnoticed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, get_args

from watcherd.config.sections.connection_values import access_from
from watcherd.config.sections.connections import HdfsConfig
from watcherd.config.sections.warehouses import (
    BigQueryConfig,
    GlueConfig,
    PlatformConfig,
    PostgresConfig,
    RedshiftConfig,
    WarehouseConfig,
)
from watcherd.config.values import Section
from watcherd.contract import access, publish
from watcherd.contract.places import Place
from watcherd.errors import ConfigError

C = TypeVar("C")


@dataclass(frozen=True)
class TargetParts:
    """A target's settings with their defaults filled in. Each kind takes those that it needs."""

    connection: str
    schema_name: str
    files: publish.FilesTarget
    staging: Callable[[], Place]  # a scratch folder in the store, looked up only if it is wanted
    platform: Callable[[], publish.PlatformTarget]


@dataclass(frozen=True, kw_only=True)
class TargetKind(Generic[C]):
    """The rules of one kind of target, and how its config becomes what the data plane is given."""

    name: str  # the connection's `type`
    connection: type[C]
    settings: set[str]  # the fields of `TargetConfig` that apply, besides connection
    required_schema: str | None  # the service's word for a schema, if the user must name one
    files_in: Literal["store", "hdfs"] | None  # where it keeps files, if it does
    needs_s3: bool  # the service reads its files from S3 only
    fixed_types: bool  # a table there must be dropped before a column's type can change
    target: Callable[[TargetParts], publish.Target]
    access: Callable[[C], access.TargetAccess | None]


def _certificates(settings: HdfsConfig | PostgresConfig) -> str | None:
    try:
        return settings.ca_file.path().read_text() if settings.ca_file else None
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot read the ca_file {settings.ca_file}: {error}") from None


_LAYOUT = {"format", "compression", "delimiter", "partition_scheme"}

TARGET_KINDS: tuple[TargetKind[Any], ...] = (
    TargetKind[None](
        name="files",
        connection=type(None),
        settings={"tables", "store", "path", *_LAYOUT},
        required_schema=None,
        files_in="store",
        needs_s3=False,
        fixed_types=False,
        target=lambda parts: parts.files,
        access=lambda _: None,  # the store's own credentials serve
    ),
    TargetKind[HdfsConfig](
        name="hdfs",
        connection=HdfsConfig,
        settings={"tables", "path", *_LAYOUT},
        required_schema=None,
        files_in="hdfs",
        needs_s3=False,
        fixed_types=False,
        target=lambda parts: parts.files,
        access=lambda settings: access_from(
            settings,
            access.HdfsAccess,
            certificates=_certificates(settings),
            name_nodes=[node.reveal().rstrip("/") for node in settings.name_nodes],
        ),
    ),
    TargetKind[PostgresConfig](
        name="postgres",
        connection=PostgresConfig,
        settings={"tables", "schema_name"},
        required_schema=None,
        files_in=None,
        needs_s3=False,
        fixed_types=True,
        target=lambda parts: publish.PostgresTarget(
            connection=parts.connection, schema_name=parts.schema_name
        ),
        access=lambda settings: access_from(
            settings, access.PostgresAccess, certificates=_certificates(settings)
        ),
    ),
    TargetKind[RedshiftConfig](
        name="redshift",
        connection=RedshiftConfig,
        settings={"tables", "schema_name", "store"},
        required_schema=None,
        files_in=None,
        needs_s3=True,
        fixed_types=True,
        target=lambda parts: publish.RedshiftTarget(
            connection=parts.connection, schema_name=parts.schema_name, staging=parts.staging()
        ),
        access=lambda settings: access_from(
            settings, access.RedshiftAccess, aws=access_from(settings, access.S3Access)
        ),
    ),
    TargetKind[BigQueryConfig](
        name="bigquery",
        connection=BigQueryConfig,
        settings={"tables", "schema_name"},
        required_schema="dataset",
        files_in=None,
        needs_s3=False,
        fixed_types=True,
        target=lambda parts: publish.BigQueryTarget(
            connection=parts.connection, schema_name=parts.schema_name
        ),
        access=lambda settings: access_from(settings, access.BigQueryAccess),
    ),
    TargetKind[GlueConfig](
        name="glue",
        connection=GlueConfig,
        settings={"tables", "schema_name", "store", "path", "compression", "partition_scheme"},
        required_schema="database",
        files_in="store",
        needs_s3=True,
        fixed_types=False,
        target=lambda parts: publish.GlueTarget(
            connection=parts.connection, schema_name=parts.schema_name, files=parts.files
        ),
        access=lambda settings: access.GlueAccess(aws=access_from(settings, access.S3Access)),
    ),
    TargetKind[PlatformConfig](
        name="adobe_platform",
        connection=PlatformConfig,
        settings={"dataset", "profile_dataset", "since", "profile_since", "send", "sender"},
        required_schema=None,
        files_in=None,
        needs_s3=False,
        fixed_types=False,
        target=lambda parts: parts.platform(),
        access=lambda settings: access_from(
            settings,
            access.PlatformAccess,
            sandbox=settings.sandbox.reveal().strip().lower(),
            timeout=settings.timeout.total_seconds(),
        ),
    ),
)

_BY_CONNECTION = {kind.connection: kind for kind in TARGET_KINDS}
if _missing := [one.__name__ for one in get_args(WarehouseConfig) if one not in _BY_CONNECTION]:
    raise TypeError(f"TARGET_KINDS has no record for {', '.join(_missing)}.")


def kind_through(connection: Section | None) -> TargetKind[Any] | None:
    """Returns the kind of target that a connection serves, or None if it serves none.

    A target with no connection is files in a store.
    """
    return _BY_CONNECTION.get(type(connection))
