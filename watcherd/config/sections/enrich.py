"""Models an app's enrich sections, such as `event`: joins, mapping, filters and output."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PrivateAttr,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from watcherd.config.sections.filters import FilterConfig, Sql, known_operator
from watcherd.config.values import AnyCase, Identifier, LocalPath, OneOrMore, Section
from watcherd.contract.enrich import (
    COMPARISONS,
    DEFAULT_FILTERS,
    NEGATIONS,
    RESERVED_ALIASES,
    UPLOAD_FILTERS,
    Compression,
    EnrichSpec,
    FilterSpec,
    JoinSpec,
    MappingSpec,
)
from watcherd.contract.places import Place, file_uri, is_uri
from watcherd.text.wording import did_you_mean

MAX_JOINS = 20
MAX_FILTERS = 100
MAX_ENTRIES = 3000
MAX_LABEL_LENGTH = 255

PlaceOfTable = Callable[[str | None, str], Place]
PlaceOfFile = Callable[[str, str], Place]
Format = Literal["table", "csv", "parquet"]

_JOIN_OPERATORS = (*COMPARISONS, *NEGATIONS)
_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "csv"),
    ".parquet": "parquet",
}


def _label(text: str) -> str:
    if not text.strip():
        raise ValueError("a label cannot be empty. Remove the key to keep the default.")
    if len(text) > MAX_LABEL_LENGTH or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(f"a label is one line of at most {MAX_LABEL_LENGTH} characters.")
    return text


def _default_filter(name: str) -> str:
    if name.lower() not in DEFAULT_FILTERS:
        raise ValueError(
            f"'{name}' is not a default filter.{did_you_mean(name, DEFAULT_FILTERS)}"
            f" They are: {', '.join(DEFAULT_FILTERS)}."
        )
    return name.lower()


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    first: dict[str, int] = {}
    for number, name in enumerate(names, 1):
        if first.setdefault(name, number) != number:
            raise ValueError(f"entries {first[name]} and {number} both have the {what} '{name}'.")


Label = Annotated[str, AfterValidator(_label)]


class JoinConfig(Section):
    type: AnyCase[Literal["left", "inner"]] = Field(
        "left", description="`inner` removes the rows that match nothing, and counts them."
    )
    dataset: str = Field(
        min_length=1,
        description="A CSV or Parquet file, or a table's full name, such as `aa_tb_visitor`.",
    )
    connection: str | None = Field(
        None, description="The connection that holds the file. Without it, a local file."
    )
    store: str | None = Field(None, description="The table's store. By default, the app's own.")
    format: AnyCase[Format] | None = Field(None, description="By default, from the name's ending.")
    encoding: str = Field("utf-8", description="A CSV file's encoding.")
    alias: Identifier = Field(description="Names its columns in expressions: `crm.segment`.")
    left: Sql = Field(description="A column or Spark SQL expression of the process's rows.")
    operator: Annotated[str, AfterValidator(lambda text: known_operator(text, _JOIN_OPERATORS))] = (
        Field("=", description=f"One of: {', '.join(_JOIN_OPERATORS)}.")
    )
    right: Sql = Field(description="A column or Spark SQL expression of the dataset.")
    may_multiply: bool = Field(False, description="Lets a row match several, and so repeat.")

    _local_file: str = PrivateAttr("")

    @model_validator(mode="after")
    def _locate(self, info: ValidationInfo) -> Self:
        if self.alias in RESERVED_ALIASES:
            raise ValueError(f"the alias '{self.alias}' is taken. Choose another.")
        if is_uri(self.dataset):
            raise ValueError("`dataset` is a path, not a URL. Name its bucket with `connection`.")
        if self._format == "table":
            if self.connection or not re.fullmatch(r"[A-Za-z]\w*", self.dataset):
                raise ValueError(
                    f"cannot tell what '{self.dataset}' is. Name a .csv or .parquet file (save a"
                    " workbook as CSV), set `format`, or name a table such as aa_tb_visitor."
                )
        elif self.store:
            raise ValueError("`store` is for a table. A file in a bucket takes `connection`.")
        elif not self.connection:
            path = TypeAdapter(LocalPath).validate_python(self.dataset, context=info.context)
            self._local_file = file_uri(path)
        return self

    @property
    def _format(self) -> Format:
        return self.format or _FORMATS.get(PurePosixPath(self.dataset).suffix.lower(), "table")

    def to_spec(self, place_of_table: PlaceOfTable, place_of_file: PlaceOfFile) -> JoinSpec:
        if self._format == "table":
            place = place_of_table(self.store, self.dataset.lower())
        elif self.connection:
            place = place_of_file(self.connection, self.dataset)
        else:
            place = Place(uri=self._local_file)
        same = self.model_dump(exclude={"dataset", "connection", "store", "format"})
        return JoinSpec(dataset=place, format=self._format, **same)


class MappingConfig(Section):
    name: Identifier = Field(description="The default column to replace, or a new column.")
    label: Label | None = Field(None, description="The column's name in the `vw_` view.")
    function: Sql | None = Field(None, description="Spark SQL. Without it, the entry only labels.")

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.label is None and self.function is None:
            raise ValueError(f"'{self.name}' needs a `function`, a `label` or both.")
        return self


class OutputConfig(Section):
    table: Identifier | None = Field(
        None, description="The table's name after the app's prefix. By default, `tb_<process>`."
    )
    alias: Identifier | None = Field(
        None, description="Names the table's own columns in expressions. By default, the process."
    )
    display_name: Label | None = Field(None, description="The table's name for people.")
    compression: AnyCase[Compression] = Field("zstd", description="Of its Parquet files.")

    @field_validator("table")
    @classmethod
    def _is_no_view(cls, table: str | None) -> str | None:
        if table and table.startswith("vw_"):
            raise ValueError("names that start with vw_ are kept for views.")
        return table


class EnrichConfig(Section):
    SHORT_FORM = "boolean"

    enabled: bool = Field(True, description="Whether the table is built.")
    joins: tuple[JoinConfig, ...] = Field(
        (), max_length=MAX_JOINS, description="Datasets whose columns expressions may use."
    )
    mapping: tuple[MappingConfig, ...] = Field(
        (), max_length=MAX_ENTRIES, description="Columns to replace, add or label, in order."
    )
    filters: OneOrMore[FilterConfig] = Field(
        (), max_length=MAX_FILTERS, description="A row stays if all of them are true."
    )
    default_filters_off: OneOrMore[Annotated[str, AfterValidator(_default_filter)]] = Field(
        (),
        description="For `event`: default filters to turn off: "
        f"{', '.join(name for name in DEFAULT_FILTERS if name not in UPLOAD_FILTERS)}.",
    )
    default_filters_on: OneOrMore[Annotated[str, AfterValidator(_default_filter)]] = Field(
        (), description=f"For `event`: default filters to turn on: {', '.join(UPLOAD_FILTERS)}."
    )
    use_unprocessed_columns: bool = Field(
        False,
        description="For `event`: where a delivery lacks a `post_` column, every table reads its"
        " unprocessed twin, such as `product_list`.",
    )
    output: OutputConfig = Field(default_factory=OutputConfig, description="The table.")

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, data: Any) -> Any:
        if isinstance(data, dict):  # a key with nothing under it
            return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}
        return {"enabled": data} if isinstance(data, bool) else data

    @field_validator("mapping")
    @classmethod
    def _names_differ(cls, mapping: tuple[MappingConfig, ...]) -> tuple[MappingConfig, ...]:
        _refuse_repeats("name", (entry.name for entry in mapping))
        return mapping

    @field_validator("joins")
    @classmethod
    def _aliases_differ(cls, joins: tuple[JoinConfig, ...]) -> tuple[JoinConfig, ...]:
        _refuse_repeats("alias", (join.alias for join in joins))
        return joins

    @field_validator("filters")
    @classmethod
    def _reasons_differ(cls, filters: tuple[FilterConfig, ...]) -> tuple[FilterConfig, ...]:
        _refuse_repeats("name or text", (one.reason for one in filters))
        for one in filters:
            if one.name in DEFAULT_FILTERS:
                raise ValueError(f"'{one.name}' is the name of a default filter. Choose another.")
        return filters

    @model_validator(mode="after")
    def _alias_is_free(self) -> Self:
        if self.output.alias in ("raw", "lookup", *(join.alias for join in self.joins)):
            raise ValueError(f"the output alias '{self.output.alias}' is taken. Choose another.")
        return self

    @model_validator(mode="after")
    def _on_or_off(self) -> Self:
        if both := sorted({*self.default_filters_on} & {*self.default_filters_off}):
            raise ValueError(
                f"'{both[0]}' is in default_filters_on and default_filters_off. Take it out of one."
            )
        return self

    def table_name(self, process: str, prefix: str) -> str:
        return f"{prefix}_{self.output.table or 'tb_' + process}"

    def to_spec(
        self, process: str, prefix: str, place_of_table: PlaceOfTable, place_of_file: PlaceOfFile
    ) -> EnrichSpec:
        return EnrichSpec(
            table=self.table_name(process, prefix),
            view=f"{prefix}_vw_{process}",
            alias=self.output.alias,
            display_name=self.output.display_name,
            compression=self.output.compression,
            joins=tuple(join.to_spec(place_of_table, place_of_file) for join in self.joins),
            mapping=tuple(MappingSpec(**entry.model_dump()) for entry in self.mapping),
            filters=tuple(FilterSpec(name=f.reason, condition=f.condition) for f in self.filters),
            default_filters_off=frozenset(
                {*UPLOAD_FILTERS, *self.default_filters_off}.difference(self.default_filters_on)
            ),
            use_unprocessed_columns=self.use_unprocessed_columns,
        )
