"""The credentials that the data plane signs in with. They are never in a spec."""

import os
from abc import abstractmethod
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

from pydantic import ConfigDict, Field

from watcherd.contract.base import Message
from watcherd.contract.secrecy import blanked

VARIABLE = "WATCHERD_CREDENTIALS"

Hidden = Annotated[str | None, Field(repr=False)]


class S3Access(Message):
    type: Literal["s3"] = "s3"
    region: str | None = None
    endpoint: str | None = None
    access_key_id: Hidden = None
    secret_access_key: Hidden = None
    session_token: Hidden = None
    profile: str | None = None
    role_arn: str | None = None
    external_id: Hidden = None
    kms_key_id: str | None = None


class GcsAccess(Message):
    type: Literal["gcs"] = "gcs"
    endpoint: str | None = None
    service_account_key: Hidden = None
    anonymous: bool = False


class AzureAccess(Message):
    type: Literal["azure"] = "azure"
    account: str
    endpoint: str | None = None
    account_key: Hidden = None
    sas_token: Hidden = None
    tenant_id: str | None = None
    client_id: str | None = None
    client_secret: Hidden = None


class _TargetAccess(Message):
    """How to reach a target's server. Stores keep both properties, so neither may change."""

    @property
    @abstractmethod
    def address_fields(self) -> tuple[str, ...]:
        """The fields that say which server it is. If one changes, every date is sent again."""

    @property
    @abstractmethod
    def address(self) -> str | None:
        """The server as an erasure names it to a user. None if it keeps no rows itself."""


class HdfsAccess(_TargetAccess):
    address_fields: ClassVar[tuple[str, ...]] = ()
    type: Literal["hdfs"] = "hdfs"
    name_nodes: tuple[str, ...]
    username: str | None = None
    delegation_token: Hidden = None
    certificates: str | None = None  # PEM text, since a cluster's driver has no file of ours
    verify: bool = True

    @property
    def address(self) -> str:
        # Without a user and a password, which a URL may have.
        return ", ".join(sorted(n.rpartition("@")[2].split("//")[-1] for n in self.name_nodes))


class PostgresAccess(_TargetAccess):
    address_fields: ClassVar[tuple[str, ...]] = ("host", "port", "database")
    type: Literal["postgres"] = "postgres"
    host: str
    port: int
    database: str
    username: str
    password: Hidden = None
    tls: bool = True
    certificates: str | None = None
    verify: bool = True

    @property
    def address(self) -> str:
        return f"PostgreSQL {self.host}:{self.port}/{self.database}"


class GlueAccess(_TargetAccess):
    address_fields: ClassVar[tuple[str, ...]] = ()
    address: ClassVar[None] = None
    type: Literal["glue"] = "glue"
    aws: S3Access


class RedshiftAccess(_TargetAccess):
    address_fields: ClassVar[tuple[str, ...]] = ("database", "cluster", "workgroup")
    type: Literal["redshift"] = "redshift"
    aws: S3Access
    database: str
    cluster: str | None = None
    workgroup: str | None = None
    username: str | None = None
    secret_arn: str | None = None
    copy_role: str | None = None

    @property
    def address(self) -> str:
        return f"Redshift {self.cluster or self.workgroup}/{self.database}"


class BigQueryAccess(_TargetAccess):
    address_fields: ClassVar[tuple[str, ...]] = ("project",)
    type: Literal["bigquery"] = "bigquery"
    project: str
    location: str | None = None
    endpoint: str | None = None
    service_account_key: Hidden = None
    anonymous: bool = False

    @property
    def address(self) -> str:
        return f"BigQuery {self.project}"


class PlatformAccess(_TargetAccess):
    address_fields: ClassVar[tuple[str, ...]] = ("org_id", "sandbox")
    type: Literal["adobe_platform"] = "adobe_platform"
    client_id: str
    client_secret: Hidden = None
    org_id: str
    sandbox: str
    scope: str
    token_url: str
    api_url: str
    timeout: float  # in seconds
    profile_batches_per_day: int

    @property
    def address(self) -> str:
        return f"Experience Platform {self.org_id}/{self.sandbox}"


Access = S3Access | GcsAccess | AzureAccess
TargetAccess = (
    HdfsAccess | PostgresAccess | GlueAccess | RedshiftAccess | BigQueryAccess | PlatformAccess
)


class Credentials(Message):
    """The credentials of one run or tool, keyed by the name of their connection.

    A place whose connection is not here is opened with the cloud's default credentials.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    connections: dict[str, Annotated[Access, Field(discriminator="type")]] = Field(default={})
    targets: dict[str, Annotated[TargetAccess, Field(discriminator="type")]] = Field(default={})
    hash_key: Hidden = None  # for the columns that an app hashes

    def __or__(self, other: "Credentials") -> "Credentials":
        return Credentials(
            connections=self.connections | other.connections,
            targets=self.targets | other.targets,
            hash_key=self.hash_key or other.hash_key,
        )

    def blanked_in(self, text: str) -> str:
        """Returns the text with every secret of these credentials blanked out."""
        holders = (self, *self.connections.values(), *self.targets.values())
        return blanked(text, (secret for one in holders for secret in secrets_of(one)))

    def to_environment(self) -> dict[str, str]:
        return {VARIABLE: self.model_dump_json()}

    @classmethod
    def from_environment(cls) -> Self:
        return cls.model_validate_json(os.environ.get(VARIABLE, "{}"))


def secrets_of(access: Message) -> Iterator[str]:
    for name, field in type(access).model_fields.items():
        value = getattr(access, name)
        if isinstance(value, Message):
            yield from secrets_of(value)
        elif value and not field.repr:
            yield value
