"""The `stores` section: where tables live."""

from collections.abc import Mapping

from pydantic import Field, field_validator

from watcherd.config.sections.connection_values import PathText, Text
from watcherd.config.sections.connections import ConnectionConfig, StorageConfig
from watcherd.config.values import Section
from watcherd.contract.places import BUCKET_KINDS, split_bucket, split_uri
from watcherd.text.wording import did_you_mean


def split_location(location: str) -> tuple[str | None, str, str]:
    """Splits a store's location into its kind of connection, its bucket and its path.

    A plain path has the kind None, and an empty bucket.
    """
    scheme, rest = split_uri(location)
    if scheme is None:
        return None, "", location
    bucket, path = split_bucket(rest)
    if scheme.lower() not in BUCKET_KINDS or not bucket:
        raise ValueError("a store is a folder, or s3://BUCKET, gs://BUCKET or az://CONTAINER.")
    if ".." in path.split("/"):
        raise ValueError("a store's URL cannot hold '..'.")
    return BUCKET_KINDS[scheme.lower()], bucket, path


class StoreConfig(Section):
    """A folder or a bucket that holds tables."""

    location: PathText = Field(
        description="A folder, or an s3://, gs:// or az:// URL, or a path inside the connection."
    )
    connection: str | None = Field(
        default=None, description="Gives the endpoint and credentials; else the cloud's own chain."
    )

    @field_validator("location")
    @classmethod
    def _is_folder_or_bucket(cls, location: Text) -> Text:
        split_location(str(location))
        return location

    def fault(self, connections: Mapping[str, ConnectionConfig]) -> str | None:
        """Returns why the store's connection cannot hold it, or None if it can."""
        if self.connection is None:
            return None
        if self.connection not in connections:
            hint = did_you_mean(self.connection, connections)
            return f"there is no connection '{self.connection}'.{hint}"
        settings = connections[self.connection]
        if not isinstance(settings, StorageConfig):
            return f"a store needs a local, s3, gcs or azure connection, not {settings.type}."
        kind, _, path = split_location(str(self.location))
        if kind not in (None, settings.type):
            return f"the location is on {kind}, but '{self.connection}' is {settings.type}."
        if ".." in path.split("/"):
            return f"the location cannot leave the root of '{self.connection}'."
        return None
