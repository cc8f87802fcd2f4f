"""Finds the feeds in a folder when no config names them."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.base import Connection
from watcherd.feeds.catalogue import NamedFile
from watcherd.feeds.delivery import ListedFile
from watcherd.feeds.file_names import BadNameError, base_name, parse_name
from watcherd.feeds.period import Frequency
from watcherd.watching.survey import Survey, survey


@dataclass
class FoundFeed:
    suite: str
    frequency: Frequency
    files: list[NamedFile] = field(default_factory=list)


def feeds_among(files: Iterable[ListedFile]) -> list[FoundFeed]:
    """Groups the files that have Adobe's names into one feed for each suite and frequency.

    A name at minute 00 is a first quarter's if its suite has other quarters on that day.
    """
    found = []
    for file in files:
        with suppress(BadNameError):
            if (name := parse_name(base_name(file.path))) and name.suite:
                found.append((name.suite.lower(), file, name))
    in_quarters = {(suite, name.period.day) for suite, _, name in found if name.period.minute}
    grouped: dict[tuple[str, Frequency], list[NamedFile]] = defaultdict(list)
    for suite, file, name in found:
        own = name.in_quarters() if (suite, name.period.day) in in_quarters else name
        grouped[suite, own.frequency].append(NamedFile(file, own))
    return [
        FoundFeed(suite, frequency, named)
        for (suite, frequency), named in sorted(grouped.items())
        if any(each.name.role != "lookup" for each in named)
    ]


async def survey_files(
    connection: Connection, files: Sequence[ListedFile], feed: FoundFeed, marker: str = "auto"
) -> Survey:
    """Surveys files that were already listed, assuming that they have stopped changing."""
    watcher = WatcherConfig.model_validate(
        {
            "connection": "found",
            "report_suite": feed.suite,
            "frequency": feed.frequency,
            "timezone": "UTC",
            "marker": marker,
            "settle_time": "0",
        }
    )
    return await survey(
        _AlreadyListed(connection, files), watcher, {}, None, datetime.now(UTC), once=True
    )


class _AlreadyListed:
    """Acts as a connection whose every listing gives the same, known files."""

    list_calls = 0
    lists_by_prefix = False

    def __init__(self, connection: Connection, files: Sequence[ListedFile]) -> None:
        self._connection = connection
        self._files = files

    async def list(
        self, folder: str, prefix: str = "", start: str = ""
    ) -> AsyncIterator[ListedFile]:
        for file in self._files:
            yield file

    def read(self, path: str, offset: int = 0) -> AsyncGenerator[bytes, None]:
        return self._connection.read(path, offset)

    def uri(self, path: str) -> str | None:
        return self._connection.uri(path)
