"""Reads manifests through a connection, each version only once."""

import asyncio
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from watcherd.connections.base import Connection, NotFoundError, SourceError
from watcherd.feeds.arrival import ARCHIVED
from watcherd.feeds.delivery import ListedFile
from watcherd.feeds.manifests import Manifest, ManifestError, check_size, parse_manifest
from watcherd.feeds.sighting import Reading

_READERS = 8

# A manifest, with its period's readings from earlier surveys.
Wanted = tuple[ListedFile, Sequence[Reading]]


class Manifests:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._readings: dict[ListedFile, Reading] = {}

    def __getitem__(self, file: ListedFile) -> Reading:
        return self._readings[file]

    async def read(self, wanted: Iterable[Wanted]) -> None:
        queue = iter(wanted)
        try:
            async with asyncio.TaskGroup() as readers:
                for _ in range(_READERS):
                    readers.create_task(self._read_from(queue))
        # Before Python 3.11.4, `except*` wraps what its block raises in a new group.
        except ExceptionGroup as failures:
            if not all(isinstance(error, SourceError) for error in failures.exceptions):
                raise
            raise failures.exceptions[0] from None

    async def _read_from(self, queue: Iterator[Wanted]) -> None:
        for file, earlier in queue:
            if file not in self._readings:
                same = (r for r in earlier if (r.path, r.version) == (file.path, file.version))
                self._readings[file] = next(same, None) or await self._read(file, earlier)

    async def _read(self, file: ListedFile, earlier: Sequence[Reading]) -> Reading:
        if file.archived:
            return Reading(file.path, None, file.modified, fault=ARCHIVED)
        try:
            content = await self._content(file)
            manifest = parse_manifest(content)
        except ManifestError as error:
            fault = f"The manifest {error}. It may be cut short or damaged: have it sent again."
            return Reading(file.path, file.version, file.modified, fault=fault)
        except NotFoundError:  # moved since it was listed
            return Reading(file.path, None, file.modified)
        except SourceError as error:
            if error.retryable:
                raise
            return Reading(file.path, None, file.modified, fault=str(error))
        written = _first_written(file, manifest, earlier)
        md5 = hashlib.md5(content, usedforsecurity=False).hexdigest()
        return Reading(file.path, file.version, written, manifest, md5)

    async def _content(self, file: ListedFile) -> bytes:
        check_size(file.size)
        content = bytearray()
        async for chunk in self._connection.read(file.path):
            content += chunk
            check_size(len(content))
        return bytes(content)


def _first_written(file: ListedFile, manifest: Manifest, earlier: Sequence[Reading]) -> datetime:
    """Returns when a manifest with this content was first written.

    Going by the file's own time would let a touch or a move bring a replaced delivery back.
    """
    return min((r.written for r in earlier if r.manifest == manifest), default=file.modified)
