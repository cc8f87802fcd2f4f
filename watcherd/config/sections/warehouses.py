"""The connections that tables are published through."""

from typing import Literal, Self

from pydantic import Field, model_validator

from watcherd.config.sections.connection_values import (
    AwsSignIn,
    BareName,
    GoogleKey,
    PathText,
    Port,
    Text,
    WebAddress,
)
from watcherd.config.values import Interval, Secret, Section


class PostgresConfig(Section):
    """A PostgreSQL database, such as one on RDS."""

    type: Literal["postgres"] = Field(description="The kind of connection.")
    host: BareName = Field(description="The server's name or address.")
    port: Port = Field(default=5432, description="The server's port.")
    database: Text = Field(description="The database's name.")
    username: Text = Field(description="The role to sign in as.")
    password: Secret | None = Field(default=None, description="The role's password.")
    tls: bool = Field(default=True, description="False allows a connection in clear text.")
    ca_file: PathText | None = Field(
        default=None, description="Certificates to trust (PEM), in place of the system's."
    )
    verify: bool = Field(default=True, description="False trusts any certificate.")


class _AwsService(AwsSignIn):
    region: Text = Field(description="Such as us-east-1.")
    endpoint: WebAddress | None = Field(default=None, description="In place of Amazon's address.")


class RedshiftConfig(_AwsService):
    """Amazon Redshift, through its Data API. Without keys, AWS's own chain signs in."""

    type: Literal["redshift"] = Field(description="The kind of connection.")
    cluster: Text | None = Field(default=None, description="A provisioned cluster's identifier.")
    workgroup: Text | None = Field(default=None, description="A serverless workgroup's name.")
    database: Text = Field(description="The database's name.")
    username: Text | None = Field(
        default=None, description="A cluster's database user; else the IAM identity."
    )
    secret_arn: Text | None = Field(
        default=None, description="A Secrets Manager secret with a user and password."
    )
    copy_role: Text | None = Field(
        default=None, description="The ARN of the role that COPY reads S3 with; else the default."
    )

    @model_validator(mode="after")
    def _is_one_warehouse(self) -> Self:
        if (self.cluster is None) == (self.workgroup is None):
            raise ValueError("give either 'cluster' or 'workgroup'.")
        if self.username and (self.workgroup or self.secret_arn):
            raise ValueError("'username' goes with a cluster, and not with 'secret_arn'.")
        return self


class GlueConfig(_AwsService):
    """The AWS Glue catalog, which Athena reads. Without keys, AWS's own chain signs in."""

    type: Literal["glue"] = Field(description="The kind of connection.")


class BigQueryConfig(Section):
    """Google BigQuery. Without a key, Google's default credentials sign in."""

    type: Literal["bigquery"] = Field(description="The kind of connection.")
    project: Text = Field(description="The project that holds the dataset and runs the jobs.")
    location: Text | None = Field(default=None, description="The dataset's, such as EU.")
    endpoint: WebAddress | None = Field(default=None, description="In place of Google's address.")
    service_account_key: GoogleKey | None = Field(
        default=None, description="A service account's JSON key, such as ${file:key.json}."
    )
    anonymous: bool = Field(default=False, description="Send no credentials, as to an emulator.")


class PlatformConfig(Section):
    """A sandbox of Adobe Experience Platform, which takes a connector's events."""

    type: Literal["adobe_platform"] = Field(description="The kind of connection.")
    client_id: Text = Field(description="Of an OAuth server-to-server credential.")
    client_secret: Secret = Field(description="Write it as `${NAME}` or `${file:PATH}`.")
    org_id: Text = Field(description="The organisation's id, which ends in `@AdobeOrg`.")
    sandbox: Text = Field(description="The sandbox's name, such as `prod`.")
    scope: str = Field(
        default="openid,AdobeID,read_organizations,additional_info.projectedProductContext,session",
        description="As the Developer Console lists it for the credential.",
    )
    token_url: WebAddress = Field(
        default="https://ims-na1.adobelogin.com/ims/token/v3",  # type: ignore[assignment]
        description="Where it signs in.",
    )
    api_url: WebAddress = Field(
        default="https://platform.adobe.io",  # type: ignore[assignment]
        description="The API's root.",
    )
    timeout: Interval = Field(
        default="2m",  # type: ignore[assignment]
        description="The longest silence in one request.",
    )
    profile_batches_per_day: int = Field(
        default=90,
        ge=1,
        description="The most that watcherd sends to the sandbox's profile datasets in 24 hours.",
    )


WarehouseConfig = PostgresConfig | RedshiftConfig | GlueConfig | BigQueryConfig | PlatformConfig
