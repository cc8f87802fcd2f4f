"""Models a connector's custom schema. Its files are read into it, so a deploy records them."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema
from ruamel.yaml.error import YAMLError

from watcherd.config.sections.connection_values import DatasetId, dataset_id
from watcherd.config.sections.field_groups import MAX_DEPTH, MAX_FIELDS, fields_in
from watcherd.config.values import LocalPath, OneOrMore, Section
from watcherd.config.yaml_text import yaml_reader
from watcherd.contract.connector import LeafSpec
from watcherd.contract.xdm import NAMESPACES, XdmType
from watcherd.text.wording import did_you_mean

MAX_FILE_BYTES = 2_000_000

_TYPES: tuple[str, ...] = get_args(XdmType)
_SPELLINGS = dict.fromkeys(("int", "long", "short", "byte"), "integer")
_SPELLINGS |= {"double": "number", "datetime": "date-time", "timestamp": "date-time"}
_STEP = r"[A-Za-z_][A-Za-z0-9_-]*(\[\])?"
_FITTING_TYPES = {
    **dict.fromkeys(("pattern", "min_length", "max_length"), ("string",)),
    **dict.fromkeys(("minimum", "maximum"), ("integer", "number")),
    "enum": ("string", "integer", "number"),
}


def _path(text: str) -> str:
    if not re.fullmatch(rf"{_STEP}(\.{_STEP}){{0,{MAX_DEPTH}}}", text := text.strip()):
        raise ValueError(f"'{text[:200]}' is not an XDM path, like _acme.booking.code.")
    return text


def _type(text: object) -> object:
    spelled = str(text).strip().lower()
    if (kind := _SPELLINGS.get(spelled, spelled)) not in _TYPES:
        raise ValueError(
            f"'{text}' is not a type.{did_you_mean(spelled, _TYPES)} Use: {', '.join(_TYPES)}."
            " For an array, add [] to the field's path."
        )
    return kind


def _namespace(code: str) -> str:
    if not re.fullmatch(r"[A-Za-z][\w-]{0,63}", code, re.ASCII):
        raise ValueError(f"'{code}' is not a namespace's code, like Email or loyaltyId.")
    if code.upper() in NAMESPACES:
        raise ValueError(f"the namespace {code.upper()} is filled from the feed. Choose another.")
    return code


XdmPath = Annotated[str, AfterValidator(_path)]
Namespace = Annotated[str, AfterValidator(_namespace)]


class FieldConfig(Section):
    """A custom field. Bare text stands for `type`."""

    SHORT_FORM = "string"

    type: Annotated[XdmType, BeforeValidator(_type)] = Field("string", description="Its XDM type.")
    required: bool | XdmPath = Field(
        False, description="Rejects events without it. A branch: only those that have the branch."
    )
    enum: tuple[str, ...] = Field((), description="The only values allowed.")
    pattern: str | None = Field(None, description="A regular expression that values must contain.")
    min_length: int | None = Field(None, ge=0, description="The fewest characters.")
    max_length: int | None = Field(None, ge=0, description="The most characters.")
    minimum: float | None = Field(None, description="The least value.")
    maximum: float | None = Field(None, description="The greatest value.")

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"type": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _limits_fit(self) -> Self:
        for key, kinds in _FITTING_TYPES.items():
            if getattr(self, key) not in (None, ()) and self.type not in kinds:
                raise ValueError(f"`{key}` does not apply to the type {self.type}.")
        return self

    def to_spec(self) -> LeafSpec:
        return LeafSpec(**self.model_dump())


class SchemaConfig(Section):
    """Bare text names a file: YAML with these keys, or one field group as `.json`."""

    SHORT_FORM = "string"

    profile: bool | None = Field(
        None, description="The schema's profile switch. By default it follows the dataset's."
    )
    field_groups: OneOrMore[str] = Field(
        (), description="JSON Schema files that Platform exported."
    )
    # It is left out of a deployed version, which has the fields themselves.
    dataset: DatasetId | None = Field(
        None, exclude=True, description="A target's dataset, whose fields `check` fetches."
    )
    unfetched: SkipJsonSchema[bool] = False  # `check` has not saved those fields yet
    fields: dict[XdmPath, FieldConfig] = Field(
        default_factory=dict, max_length=MAX_FIELDS, description="Custom fields by their paths."
    )
    identities: dict[XdmPath, Namespace] = Field(
        default_factory=dict, description="Custom fields that are identities, and their namespaces."
    )

    @model_validator(mode="before")
    @classmethod
    def _read_files(cls, data: Any, info: ValidationInfo) -> Any:
        context = info.context
        if isinstance(data, str) and data.lower().endswith(".json"):
            data = {"field_groups": [data]}
        elif isinstance(data, str):
            path = TypeAdapter(LocalPath).validate_python(data, context=context)
            data, context = _load(path), {**(context or {}), "folder": path.parent}
        if not isinstance(data, dict) or not isinstance(own := data.get("fields") or {}, dict):
            return data
        fields: dict[str, Any] = {}
        groups = TypeAdapter[tuple[Path, ...]](OneOrMore[LocalPath])
        for path in groups.validate_python(data.get("field_groups") or (), context=context):
            _add_group(fields, path)
        if dataset := data.get("dataset"):
            folder = (info.context or {}).get("folder", Path())
            path = TypeAdapter(LocalPath).validate_python(
                fetched_file(folder, dataset), context=info.context
            )
            data = data | _fetched(fields, data, path)
        if twice := fields.keys() & own.keys():
            raise ValueError(f"{min(twice)} is in a field group and in `fields`. Keep one.")
        return data | {"fields": fields | own, "field_groups": ()}


def fetched_file(folder: Path, dataset: object) -> Path:
    """Returns where `check` saves a dataset's fields. `folder` is the config's."""
    return folder / "schemas" / f"{dataset_id(str(dataset))}.json"


def _fetched(fields: dict[str, Any], data: dict[str, Any], path: Path) -> dict[str, Any]:
    """Adds a dataset's saved fields to `fields`, and returns the other settings that follow."""
    if not path.exists():
        return {"unfetched": True}
    saved, own = _load(path), data.get("identities") or {}
    parts = [saved.get(key) for key in ("fields", "identities")] if isinstance(saved, dict) else []
    if not (parts and isinstance(parts[0], dict) and isinstance(parts[1], dict)):
        raise ValueError(f"{path} is not as `check` saved it. Delete it, and run check again.")
    fields |= parts[0]
    return {"identities": parts[1] | own} if isinstance(own, dict) else {}


def _add_group(fields: dict[str, Any], path: Path) -> None:
    export = _load(path)
    try:
        for leaf, declared in fields_in(export).items():
            earlier = fields.setdefault(leaf, declared)
            if earlier["type"] != declared["type"]:
                raise ValueError(
                    f"{leaf} is {declared['type']} here and {earlier['type']} in another group."
                )
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _load(path: Path) -> object:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
        if path.suffix.lower() == ".json":
            return json.loads(path.read_bytes())
        return yaml_reader(MAX_DEPTH).load(path.read_bytes())
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, YAMLError, RecursionError) as error:
        raise ValueError(f"cannot read {path}: {' '.join(str(error).split())[:300]}.") from None
