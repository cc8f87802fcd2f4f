"""Notes of where tables were published, so that an erasure can name the copies it cannot reach."""

from datetime import date
from typing import Self

from watcherd.contract.access import TargetAccess
from watcherd.contract.base import Message
from watcherd.contract.publish import Target


class Destination(Message):
    """The folder or schema that a target writes to. Two targets that share one write one copy."""

    place: str  # a folder's URI, or `schema web`
    connection: str | None = None  # to HDFS or a warehouse
    address: str | None = None  # of that connection, where it is known

    @classmethod
    def of(cls, target: Target, access: dict[str, TargetAccess], table: str = "") -> Self:
        place, connection = target.location_of(table)
        server = access.get(connection or "")
        return cls(place=place, connection=connection, address=server.address if server else None)

    @property
    def identity(self) -> str:
        return f"{self.place} {self.address or ''}"

    def is_same_as(self, other: Self) -> bool:
        """Says whether both are the same folder or schema on the same server.

        Servers are compared by address where both are known, since a connection can be renamed.
        Otherwise they are compared by the connection's name.
        """
        if self.address and other.address:
            return self.identity == other.identity
        return (self.place, self.connection) == (other.place, other.connection)

    def __str__(self) -> str:
        if self.address:
            return f"{self.place} on {self.address}"
        return f"{self.place} of connection '{self.connection}'" if self.connection else self.place


class Copy(Message):
    """One table as it was published to one destination."""

    prefix: str
    target: str  # the name that it was last published under
    table: str
    destination: Destination | None  # None where an earlier release did not note it
    dates: tuple[date, ...] = ()  # that may be there
