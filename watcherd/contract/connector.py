"""Defines the connector's spec, and the requests that read its tables."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from watcherd.contract.base import Message
from watcherd.contract.enrich import FilterSpec
from watcherd.contract.places import Place
from watcherd.contract.xdm import XdmType

XDM = "tb_xdm"
PROFILE = "tb_profile"

Evars = Literal["persisted", "as_sent"]


class LeafSpec(Message):
    """Describes a custom leaf as its schema declares it."""

    type: XdmType
    required: bool | str = False  # a path: wherever that branch has a value
    enum: tuple[str, ...] = ()
    pattern: str | None = None
    min_length: int | None = None
    max_length: int | None = None
    minimum: float | None = None
    maximum: float | None = None


class XdmMappingSpec(Message):
    """Fills one XDM field, from either a source or a function."""

    target: str
    source: str | None = None
    function: str | None = None


class ProfileSpec(Message):
    include_rows: tuple[FilterSpec, ...] = ()
    exclude_columns: tuple[str, ...] = ()  # without `[]`


class ConnectorSpec(Message):
    evars: Evars = "persisted"
    delimiters: dict[str, str] = Field(default_factory=dict)  # by list prop or hierarchy
    leaves: dict[str, LeafSpec] = Field(default_factory=dict)
    identities: dict[str, str] = Field(default_factory=dict)  # field: namespace
    mapping: tuple[XdmMappingSpec, ...] = ()
    profile: ProfileSpec | None = None

    @property
    def tables(self) -> tuple[str, ...]:
        return (XDM, PROFILE) if self.profile else (XDM,)

    @property
    def rules(self) -> tuple[FilterSpec, ...]:
        return self.profile.include_rows if self.profile else ()

    @property
    def has_expressions(self) -> bool:
        return bool(self.rules or any(entry.function for entry in self.mapping))


class PreviewRequest(Message):
    store: Place
    table: str
    run_id: int
    limit: int


class Preview(Message):
    events: tuple[dict[str, Any], ...] = ()


class ProfileRequest(Message):
    tables: tuple[tuple[Place, str], ...]  # each with its store
    namespace: str
    id: str
    limit: int


class Identity(Message):
    namespace: str
    id: str


class Attribute(Message):
    path: str
    value: Any
    seen_at: datetime


class Profile(Message):
    events_found: int = 0
    identities: tuple[Identity, ...] = ()
    attributes: tuple[Attribute, ...] = ()
    events: tuple[dict[str, Any], ...] = ()  # newest first
