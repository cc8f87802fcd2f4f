"""An app's `publish` section: the targets that its tables also go to."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from watcherd.config.sections.connection_values import DatasetId, needs
from watcherd.config.sections.target_kinds import TARGET_KINDS, TargetKind, kind_through
from watcherd.config.values import AnyCase, Day, OneOrMore, Section
from watcherd.contract.connector import PROFILE, XDM
from watcherd.contract.places import is_uri
from watcherd.contract.platform import PlatformDataset
from watcherd.contract.publish import (
    FileFormat,
    Layout,
    PartitionScheme,
    PlatformTarget,
)
from watcherd.errors import ConfigError

# The first of each is the default.
COMPRESSIONS = {
    "parquet": ("snappy", "zstd", "gzip", "none"),
    "orc": ("snappy", "zstd", "zlib", "none"),
    "avro": ("deflate", "bzip2", "none"),
    "text": ("gzip", "zstd", "bzip2", "none"),
}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
*_TYPES, _LAST_TYPE = [kind.name for kind in TARGET_KINDS if kind is not kind_through(None)]


def _one_character(text: str) -> str:
    delimiter = _DELIMITER_NAMES.get(text.lower(), text)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter.isalnum():
        raise ValueError("a delimiter is one ASCII character, such as ',', '|' or tab.")
    if delimiter in '"\r\n\0.-+: ':
        raise ValueError(f"{delimiter!r} is part of quoted text, numbers or times. Choose another.")
    return delimiter


def _folder_inside(path: str) -> str:
    if is_uri(path) or ".." in path.split("/"):
        raise ValueError("give a folder inside the store or connection, with no scheme or '..'.")
    return path.strip("/")


class TargetConfig(Section):
    """Files in a store or on HDFS, the tables of a warehouse, or Platform's datasets."""

    connection: str | None = Field(
        None, description=f"An {', '.join(_TYPES)} or {_LAST_TYPE} connection."
    )
    store: str | None = Field(
        None, description="Holds the files, Glue's too, or stages Redshift's. By default the app's."
    )
    path: Annotated[str, AfterValidator(_folder_inside)] | None = Field(
        None, description="The files' folder. By default `published/` and the target's name."
    )
    schema_name: str | None = Field(
        None,
        alias="schema",
        pattern=r"^[A-Za-z_]\w*$",  # a counted `\w` would compile to megabytes
        max_length=63,
        description="The schema, dataset or Glue database. By default `public`, where it exists.",
    )
    tables: OneOrMore[AnyCase[str]] = Field(
        (), description="Such as `tb_event`. By default all but `tb_raw` and `tb_rejects`."
    )
    format: AnyCase[FileFormat] = Field("parquet", description="Of the files.")
    compression: AnyCase[str] | None = Field(None, description="Each format has a default.")
    delimiter: Annotated[str, AfterValidator(_one_character)] = Field(
        ",", description="Between the values of text files."
    )
    partition_scheme: AnyCase[PartitionScheme] | None = Field(
        None, description="The files' folders. By default the app's."
    )
    dataset: DatasetId | None = Field(None, description="Platform's dataset for `tb_xdm`.")
    profile_dataset: DatasetId | None = Field(
        None, description="Platform's dataset for `tb_profile`, which is enabled for profile."
    )
    since: Day | None = Field(
        None, description="The first date that `dataset` gets. By default the day of its deploy."
    )
    profile_since: Day | None = Field(
        None, description="The same for `profile_dataset`, which `since` gives no history."
    )
    send: AnyCase[Literal["days", "deliveries"]] = Field(
        "days", description="Platform gets each day once it is whole, or each delivery as it comes."
    )
    sender: str | None = Field(
        None,
        pattern=r"^[0-9a-z]{1,32}$",
        description="Takes over the batches that a lost or moved store has sent to Platform.",
    )

    @model_validator(mode="after")
    def _has_two_datasets(self) -> Self:
        needs(self, "profile_since", "profile_dataset")
        if self.dataset and self.dataset == self.profile_dataset:
            raise ValueError("profile_dataset must be another dataset, or events arrive twice.")
        return self

    @model_validator(mode="after")
    def _fits_its_format(self) -> Self:
        known = COMPRESSIONS[self.format]
        if self.compression not in (None, *known):
            raise ValueError(f"{self.format} files take the compression {', '.join(known)}.")
        if "delimiter" in self.model_fields_set and self.format != "text":
            raise ValueError("a delimiter needs `format: text`.")
        return self

    def kind(self, connections: Mapping[str, Any]) -> TargetKind[Any]:
        """Returns the record of this target's kind. Raises if its connection serves no kind."""
        if kind := kind_through(connections[self.connection] if self.connection else None):
            return kind
        raise ConfigError(
            f"'{self.connection}' is of type {connections[str(self.connection)].type}, which cannot"
            " be published through. For files in a folder or a bucket, give `store`."
        )

    def layout(self, default_scheme: PartitionScheme) -> Layout:
        return Layout(
            format=self.format,
            compression=self.compression or COMPRESSIONS[self.format][0],
            delimiter=self.delimiter,
            partition_scheme=self.partition_scheme or default_scheme,
        )

    def platform(self, prefix: str) -> PlatformTarget:
        assert self.connection and self.dataset
        datasets = [PlatformDataset(id=self.dataset, table=f"{prefix}_{XDM}", since=self.since)]
        if self.profile_dataset:
            datasets.append(
                PlatformDataset(
                    id=self.profile_dataset,
                    table=f"{prefix}_{PROFILE}",
                    is_profile=True,
                    since=self.profile_since,
                    not_before=self.since,
                )
            )
        return PlatformTarget(
            connection=self.connection,
            datasets=tuple(datasets),
            waits_for_whole_days=self.send == "days",
            sender=self.sender,
        )

    def folder(self, name: str) -> str:
        return f"published/{name}" if self.path is None else self.path

    def chosen(self, tables: Sequence[str], prefix: str) -> tuple[str, ...]:
        """Returns those of the app's `tables` that this target takes, in the order given."""
        if self.dataset:
            taken = (XDM, PROFILE) if self.profile_dataset else (XDM,)
            return tuple(table for table in tables if table.removeprefix(f"{prefix}_") in taken)
        if not self.tables:
            loaded = (f"{prefix}_tb_raw", f"{prefix}_tb_rejects")
            return tuple(table for table in tables if table not in loaded)
        wanted = {one for name in self.tables for one in spellings(name, prefix)}
        return tuple(table for table in tables if table in wanted)


def spellings(name: str, prefix: str) -> set[str]:
    """Returns the full names that a table's name may stand for: `event` for `aa_tb_event`."""
    return {name, f"{prefix}_{name}", f"{prefix}_tb_{name}"}
