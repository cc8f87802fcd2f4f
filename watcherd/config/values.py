"""Defines the base class of sections, and the kinds of value that settings take."""

import os
import re
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    PlainSerializer,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema, core_schema

from watcherd.errors import ConfigError
from watcherd.text.wording import did_you_mean

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*([dhms])\s*"
_LONGEST_DURATION = timedelta(days=36500)
_REFERENCE = re.compile(r"\$\{(?:file:([^}]+)|(\w+))\}")


class UnknownKeyError(ValueError):
    def __init__(self, key: object, known: list[str]) -> None:
        super().__init__(f"unknown key '{key}'.{did_you_mean(str(key), known)}")
        self.key = key


def _finish_schema(schema: dict[str, Any], section: type["Section"]) -> None:
    """Adds a section's short form to its JSON Schema, and writes durations as the config does.

    Editors would otherwise refuse the short form, and show a default of 30m as PT30M.
    """
    if section.SHORT_FORM:
        schema["type"] = ["object", section.SHORT_FORM]
    for name, field in section.model_fields.items():
        if isinstance(field.default, timedelta):
            schema["properties"][field.alias or name]["default"] = format_duration(field.default)


class Section(BaseModel):
    """Models a mapping in the config file, and refuses unknown keys.

    Its fields' descriptions become the JSON Schema and the reference page.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        validate_default=True,
        json_schema_extra=_finish_schema,
    )
    SHORT_FORM: ClassVar[str | None] = None  # a JSON type that may stand for the mapping

    @model_validator(mode="before")
    @classmethod
    def _know_every_key(cls, data: Any) -> Any:
        if data is None:  # a key with nothing under it
            return {}
        if isinstance(data, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise UnknownKeyError(key, known)
            blank = {
                field.alias or name
                for name, field in cls.model_fields.items()
                if field.default_factory in (dict, list) or field.default in ("", (), [], {})
            }
            return {key: one for key, one in data.items() if one is not None or key not in blank}
        return data


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    if text == "0":
        return timedelta()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError(f"'{value}' is not a duration. Write it like 90s, 30m, 2h or 7d.")
    seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_DURATION_PART, text))
    if seconds > _LONGEST_DURATION.total_seconds():
        raise ValueError(f"'{value}' is longer than 100 years.")
    return timedelta(seconds=seconds)


def format_duration(span: timedelta) -> str:
    seconds = span.total_seconds()
    unit = next((unit for unit, size in _SECONDS.items() if seconds and not seconds % size), "s")
    return f"{seconds / _SECONDS[unit]:.12g}{unit}"


def likely_day(day: date) -> date:
    """Refuses a date outside 1900 to 2099, since date arithmetic fails near the calendar's ends."""
    if not 1900 <= day.year < 2100:
        raise ValueError(f"'{day}' is not in the years 1900 to 2099, as deliveries are.")
    return day


def _date_in_any_spelling(value: object) -> object:
    """Parses a date with `-`, `/`, `.` or no separator.

    pydantic alone would read 20260301 as seconds since 1970.
    """
    if not isinstance(value, int | str):
        return value
    try:
        return date.fromisoformat(str(value).strip().replace("/", "-").replace(".", "-"))
    except ValueError:
        raise ValueError(f"'{value}' is not a date. Write it like 2026-03-01.") from None


def _config_folder(info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ".")).absolute()


def refuse_references(path: str) -> None:
    """Refuses `${...}` in a path, where it is not looked up and would silently name a folder."""
    if reference := _REFERENCE.search(path):
        raise ValueError(f"{reference[0]} is not looked up in this setting. Write the path out.")


def from_home(path: str | Path) -> Path:
    """Expands `~` or `~user` at the start of a path."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        user = Path(path).parts[0]
        raise ConfigError(f"'{user}' is nobody's home folder. Write the full path.") from None


def _from_config_folder(path: Path, info: ValidationInfo) -> Path:
    """Makes a path absolute. The context's `check_path` may refuse it before anything reads it."""
    refuse_references(str(path))
    path = Path(os.path.normpath(_config_folder(info) / from_home(path)))
    if check := (info.context or {}).get("check_path"):
        check(path)
    return path


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        zones = {zone.lower(): zone for zone in available_timezones()}
        if name.lower() in zones:
            return zones[name.lower()]
        hint = did_you_mean(name, zones.values()) or " Use a name like America/New_York."
        raise ValueError(f"'{name}' is not a time zone.{hint}") from None


def currency_code(text: str) -> str:
    """Spells a currency's code in capitals. A sign is refused, since `$` stands for many."""
    if not re.fullmatch("[A-Za-z]{3}", code := text.strip()):
        raise ValueError(f"'{text}' is not a currency. Write its three letters, like USD or EUR.")
    return code.upper()


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", name):
        raise ValueError(f"'{name}' cannot be a name. Use letters, digits, '_', '.' and '-'.")
    return name


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        raise ValueError(f"'{name}' must be letters, digits and '_', starting with a letter.")
    return name.lower()


class Secret:
    """Holds text whose `${NAME}` and `${file:PATH}` are looked up each time that it is used."""

    def __init__(self, template: str, folder: Path = Path()) -> None:
        self._template = template
        self._folder = folder

    def reveal(self) -> str:
        return _REFERENCE.sub(self._look_up, self._template)

    def _look_up(self, reference: re.Match[str]) -> str:
        file, variable = reference.groups()
        if variable:
            if variable not in os.environ:
                raise ConfigError(f"The config uses ${{{variable}}}, which is not set. Export it.")
            return os.environ[variable]
        try:
            return (self._folder / file).read_text(encoding="utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", "it is not UTF-8 text")
            raise ConfigError(f"Cannot read the secret in {file}: {reason}.") from None

    def __repr__(self) -> str:
        return "<secret>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self._template)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, __: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_after_validator_function(
            lambda text, info: cls(text, _config_folder(info)),
            core_schema.str_schema(coerce_numbers_to_str=True),
            serialization=core_schema.plain_serializer_function_ser_schema(repr),
        )


def _above_zero(span: timedelta) -> timedelta:
    if not span:
        raise ValueError("must be longer than 0s.")
    return span


def type_in_any_case(entry: object) -> object:
    if isinstance(entry, dict) and isinstance(entry.get("type"), str):
        return entry | {"type": entry["type"].strip().lower()}
    return entry


T = TypeVar("T")

Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema({"type": "string", "format": "span", "pattern": f"^(?:{_DURATION_PART})+$"}),
]
Interval = Annotated[Duration, AfterValidator(_above_zero)]
Day = Annotated[date, BeforeValidator(_date_in_any_spelling), AfterValidator(likely_day)]
LocalPath = Annotated[Path, AfterValidator(_from_config_folder)]
ZoneName = Annotated[str, AfterValidator(_known_zone)]
Currency = Annotated[str, AfterValidator(currency_code)]
Name = Annotated[str, AfterValidator(_plain_name)]
Identifier = Annotated[str, AfterValidator(_identifier)]
AnyCase = Annotated[T, BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)]
OneOrMore = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    GetPydanticSchema(get_pydantic_json_schema=lambda s, h: {"anyOf": [h(s), {"type": "string"}]}),
]
