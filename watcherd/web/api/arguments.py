"""Declares and validates what endpoints are given, be it by a request or by a command."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from watcherd.config.model import Config
from watcherd.config.problems import no_such
from watcherd.config.values import Day
from watcherd.errors import UsageError

# Our wording for pydantic's errors, by their type. Each follows the field's name.
_PLAIN_WORDS = {
    **dict.fromkeys(("missing", "string_too_short"), "cannot be left blank"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "must be a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false"),
    **dict.fromkeys(("literal_error", "enum"), "must be {expected}"),
    "string_type": "must be text",
    "string_too_long": "can have at most {max_length:,} characters",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "multiple_of": "must be a multiple of {multiple_of}",
    "extra_forbidden": "is not something that this request takes",
}


class NotFoundError(UsageError):
    """The address names something that is not there."""


class Arguments(BaseModel):
    """Holds a request's path, query and body together. Each handler has its own subclass."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


A = TypeVar("A", bound=Arguments)
RunId = Annotated[int, Field(gt=0, lt=2**63)]


class OfApp(Arguments):
    app: str


class Span(Arguments):
    first: Day | None = Field(None, alias="from")
    last: Day | None = Field(None, alias="to")


class AppSpan(OfApp, Span):
    pass


def validated(model: type[A], given: Mapping[str, Any], *, by_name: bool = False) -> A:
    """Builds the model, or raises its first fault. `by_name` takes `first` for `from`."""
    try:
        return model.model_validate(given, by_name=by_name)
    except ValidationError as error:
        raise UsageError(_in_plain_words(error.errors()[0])) from None


def _in_plain_words(fault: ErrorDetails) -> str:
    where = ".".join(map(str, fault["loc"]))[:100]
    if words := _PLAIN_WORDS.get(fault["type"]):
        return f"'{where}' {words.format_map(fault.get('ctx', {}))}."
    return f"{where}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."


def refuse_unknown_names(config: Config, path: Mapping[str, str]) -> None:
    """Raises NotFoundError if an address names a watcher or an app that the config lacks."""
    known: dict[str, Mapping[str, object]] = {"watcher": config.watchers, "app": config.apps}
    for kind, names in known.items():
        if kind in path and path[kind] not in names:
            raise NotFoundError(no_such(kind, path[kind], names))
