"""Defines what a command may ask of either transport."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, overload

from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.runs.control import RunInfo
from watcherd.web.api.arguments import Arguments, validated
from watcherd.web.api.endpoints import Endpoint, endpoint_of

Reply = TypeVar("Reply")
OnProgress = Callable[[list[RunInfo]], None]

_PAGE = 1000


class TransportError(WatcherdError):
    """The daemon could not be asked, or would not listen. No operation has failed."""


class Transport(ABC):
    @overload
    def ask(self, function: Callable[..., Awaitable[Reply]], /, **arguments: object) -> Reply: ...
    @overload
    def ask(self, function: Callable[..., Reply], /, **arguments: object) -> Reply: ...
    def ask(self, function: Callable[..., Any], /, **arguments: object) -> Any:
        """Returns the reply of an endpoint. An argument that is None takes its default."""
        endpoint = endpoint_of(function)
        given = {name: value for name, value in arguments.items() if value is not None}
        # Over HTTP a blank would mean the default, so `--currency "$UNSET"` would not convert.
        for name, field in endpoint.arguments.model_fields.items():
            if given.get(name) == "" != field.default:
                raise UsageError(f"'{field.alias or name}' cannot be left blank.")
        return self._call(endpoint, validated(endpoint.arguments, given, by_name=True))

    def ask_pages(
        self, function: Callable[..., list[Reply]], limit: int | None, **filters: object
    ) -> list[Reply]:
        """Gathers up to `limit` items of an endpoint that lists them by falling `id`."""
        found: list[Any] = []
        while wanted := min(limit - len(found) if limit else _PAGE, _PAGE):
            before = found[-1].id if found else None
            page = self.ask(function, before=before, limit=wanted, **filters)
            found += page
            if len(page) < wanted:
                break
        return found

    @abstractmethod
    def _call(self, endpoint: Endpoint, given: Arguments) -> Any: ...

    @property
    @abstractmethod
    def daemon_is_up(self) -> bool: ...

    @abstractmethod
    def wait_for_runs(
        self, run_ids: Sequence[int], on_progress: OnProgress, *, start_runs: bool = True
    ) -> list[RunInfo]:
        """Returns the runs once each has ended, or waits only for Adobe."""

    @contextmanager
    def patiently(self, give_up_at: float | None = None) -> Iterator[None]:
        """Makes the questions inside it outlast a daemon's restart, until a monotonic time."""
        yield
