"""Declares and validates what endpoints are given, be it by a request or by a command."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from watcherd.config.model import Config
from watcherd.config.problems import no_such
from watcherd.config.values import Day
from watcherd.errors import UsageError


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
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))[:100]
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        raise UsageError(f"{where}: {cause}.") from None


def refuse_unknown_names(config: Config, path: Mapping[str, str]) -> None:
    """Raises NotFoundError if an address names a watcher or an app that the config lacks."""
    known: dict[str, Mapping[str, object]] = {"watcher": config.watchers, "app": config.apps}
    for kind, names in known.items():
        if kind in path and path[kind] not in names:
            raise NotFoundError(no_such(kind, path[kind], names))
