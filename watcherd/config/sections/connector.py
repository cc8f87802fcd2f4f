"""Models an app's `connector` section: its hits as XDM events, and the profile's share of them."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from watcherd.config.sections.enrich import MAX_ENTRIES, MAX_FILTERS
from watcherd.config.sections.filters import FilterConfig, Sql
from watcherd.config.sections.xdm_schema import SchemaConfig, XdmPath
from watcherd.config.values import AnyCase, OneOrMore, Section
from watcherd.contract.connector import (
    PROFILE,
    XDM,
    ConnectorSpec,
    Evars,
    ProfileSpec,
    XdmMappingSpec,
)
from watcherd.contract.enrich import FilterSpec
from watcherd.contract.xdm import field_of


def _switched(value: object) -> object:
    """Reads an optional section: `true` or an empty key turns it on, and `false` turns it off."""
    return {} if value is None or value is True else None if value is False else value


def _delimited(variable: str) -> str:
    if not re.fullmatch(r"hier[1-5]|prop([1-9]|[1-6][0-9]|7[0-5])", variable):
        raise ValueError(f"'{variable}' is not one of prop1 to prop75, or hier1 to hier5.")
    return variable


Switched = BeforeValidator(_switched, json_schema_input_type=Any)
FieldPath = Annotated[XdmPath, AfterValidator(lambda path: path.removesuffix("[]"))]


class TargetConfig(Section):
    target: FieldPath = Field(description="The custom field to fill.")
    source: str | None = Field(
        None, min_length=1, description="A feed column or standard field to pass through: `eVar5`."
    )
    function: Sql | None = Field(None, description="Spark SQL that calculates it.")

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.source is None) == (self.function is None):
            raise ValueError(f"'{self.target}' needs either a `source` or a `function`.")
        return self


class ProfileConfig(Section):
    enabled: bool = Field(True, description="The dataset's profile switch.")
    include_rows: OneOrMore[FilterConfig] = Field(
        (), max_length=MAX_FILTERS, description="An event goes in if all of them are true."
    )
    exclude_columns: OneOrMore[XdmPath] = Field((), description="Fields or branches to leave out.")

    def to_spec(self) -> ProfileSpec:
        return ProfileSpec(
            include_rows=tuple(
                FilterSpec(name=rule.reason, condition=rule.condition) for rule in self.include_rows
            ),
            exclude_columns=tuple(path.replace("[]", "") for path in self.exclude_columns),
        )


class ConnectorConfig(Section):
    evars: AnyCase[Evars] = Field(
        "persisted", description="`persisted` reads `post_evarN`, and `as_sent` reads `evarN`."
    )
    delimiters: dict[
        Annotated[AnyCase[str], AfterValidator(_delimited)], Annotated[str, Field(min_length=1)]
    ] = Field(default_factory=dict, description="Of list props and hierarchies: `prop5: '|'`.")
    custom: SchemaConfig = Field(
        default_factory=SchemaConfig, alias="schema", description="Custom fields, or their file."
    )
    mapping: tuple[TargetConfig, ...] = Field(
        (), max_length=MAX_ENTRIES, description="Fills custom fields, in order."
    )
    profile: Annotated[ProfileConfig | None, Switched] = Field(
        None, validate_default=False, description="Builds `tb_profile`."
    )

    @property
    def is_dataset_in_profile(self) -> bool:
        return self.profile is not None and self.profile.enabled

    @property
    def has_profile(self) -> bool:
        return self.is_dataset_in_profile and self.custom.profile is not False

    @property
    def declared_fields(self) -> set[str]:
        return set(map(field_of, self.custom.fields))

    def table_names(self, prefix: str) -> list[str]:
        return [f"{prefix}_{name}" for name in ((XDM, PROFILE) if self.has_profile else (XDM,))]

    def self_contained(self, written: object) -> dict[str, Any]:
        """Returns the section as written, with its schema's files replaced by their content."""
        settings = written if isinstance(written, dict) else {}
        schema = self.custom.model_dump(mode="json", exclude_defaults=True)
        return settings | {"schema": schema} if "schema" in settings else settings

    def to_spec(self) -> ConnectorSpec:
        return ConnectorSpec(
            evars=self.evars,
            delimiters=self.delimiters,
            leaves={path: field.to_spec() for path, field in self.custom.fields.items()},
            identities={field_of(path): code for path, code in self.custom.identities.items()},
            mapping=tuple(XdmMappingSpec(**entry.model_dump()) for entry in self.mapping),
            profile=self.profile.to_spec() if self.profile and self.has_profile else None,
        )
