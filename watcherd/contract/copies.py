"""Where a table was published, so that an erasure can name a copy that the config has left."""

from datetime import date
from typing import Self

from watcherd.contract.access import (
    BigQueryAccess,
    HdfsAccess,
    PostgresAccess,
    RedshiftAccess,
    TargetAccess,
)
from watcherd.contract.base import Message
from watcherd.contract.publish import FilesTarget, GlueTarget, Target


class Destination(Message):
    """A folder or a schema. Two targets with one destination write the same copy."""

    place: str  # a folder's URI, or `schema web`
    connection: str | None = None  # to HDFS or a warehouse
    address: str | None = None  # of that connection, where it is known

    @classmethod
    def of(cls, target: Target, access: dict[str, TargetAccess]) -> Self:
        files = target.files if isinstance(target, GlueTarget) else target
        if not isinstance(files, FilesTarget):
            place, connection = f"schema {files.schema_name}", files.connection
        elif files.place.scheme == "hdfs":
            place, connection = files.place.uri.rstrip("/"), files.place.connection or ""
        else:
            return cls(place=files.place.uri.rstrip("/"))
        return cls(place=place, connection=connection, address=_address(access.get(connection)))

    @property
    def identity(self) -> str:
        return f"{self.place} {self.address or ''}"

    def is_same_as(self, other: Self) -> bool:
        """Goes by address, since a connection can be renamed, or else by the connection's name."""
        if self.address and other.address:
            return self.identity == other.identity
        return (self.place, self.connection) == (other.place, other.connection)

    def __str__(self) -> str:
        if self.address:
            return f"{self.place} on {self.address}"
        return f"{self.place} of connection '{self.connection}'" if self.connection else self.place


class Copy(Message):
    prefix: str
    target: str  # the name that it was last published under
    table: str
    destination: Destination | None  # None where an earlier release did not note it
    dates: tuple[date, ...] = ()  # that may be there


def _address(access: TargetAccess | None) -> str | None:
    match access:
        case HdfsAccess():
            # Without a user and a password, which a URL may have.
            return ", ".join(
                sorted(n.rpartition("@")[2].split("//")[-1] for n in access.name_nodes)
            )
        case PostgresAccess():
            return f"PostgreSQL {access.host}:{access.port}/{access.database}"
        case RedshiftAccess():
            return f"Redshift {access.cluster or access.workgroup}/{access.database}"
        case BigQueryAccess():
            return f"BigQuery {access.project}"
    return None
