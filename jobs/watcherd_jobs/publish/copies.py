"""Keeps notes in the store of where its tables were published.

The notes outlast the config and the state, so an erasure can still name an abandoned copy.
"""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import date

from watcherd.contract.copies import Copy, Destination
from watcherd.contract.places import OWN_FOLDER, own_folder
from watcherd_jobs.lake import Lake


class CopyNote:
    """Keeps the note of one table at one destination, with the dates that may be there."""

    def __init__(self, lake: Lake, prefix: str, name: str, table: str, where: Destination) -> None:
        key = hashlib.sha256(where.identity.encode()).hexdigest()[:16]
        self._lake, self._path = lake, f"{own_folder(prefix)}/copies/{key}/{table}.json"
        self._copy = Copy(prefix=prefix, target=name, table=table, destination=where)
        text = lake.read_bytes(self._path)
        self._saved = Copy.model_validate_json(text) if text else None

    @property
    def dates(self) -> tuple[date, ...]:
        return self._saved.dates if self._saved else ()

    def is_ours(self, *, is_in_runs: bool = False) -> bool:
        """Says whether the app has sent this table there, perhaps under another name or host.

        `is_in_runs` is whether the state's runs have sent it to a target of this name. They do not
        say where that was, so they decide only for a store that has lost its notes.
        """
        if self._saved:
            return True
        own = self._copy
        earlier = [one for one in _copies_under(self._lake, own.prefix) if one.table == own.table]
        if is_in_runs and own.target not in (one.target for one in earlier):
            return True
        return any(_is_same_copy(one, own) for one in earlier)

    def save(self, dates: Iterable[date]) -> None:
        copy = self._copy.model_copy(update={"dates": tuple(sorted(dates))})
        if copy != self._saved:
            self._lake.write_bytes(self._path, copy.model_dump_json().encode())
            self._saved = copy


def copies_of(lake: Lake) -> Iterator[Copy]:
    """Yields every copy that the store has a note of, for all of its prefixes.

    Release 0.1.0 noted only a target's name, so its copies have no destination.
    """
    for prefix in (one.base_name for one in lake.listing(OWN_FOLDER) if not one.is_file):
        yield from (one for one in _copies_under(lake, prefix) if one.dates or not one.destination)


def _copies_under(lake: Lake, prefix: str) -> Iterator[Copy]:
    noted = [
        Copy.model_validate_json(lake.read_bytes(path) or b"")
        for path in _records(lake, f"{own_folder(prefix)}/copies")
    ]
    yield from noted
    for path in _records(lake, f"{own_folder(prefix)}/published"):
        *_, target, table = path.removesuffix(".json").split("/")
        if not any((copy.target, copy.table) == (target, table) for copy in noted):
            yield Copy(prefix=prefix, target=target, table=table, destination=None)


def _is_same_copy(old: Copy, new: Copy) -> bool:
    """Says whether two notes may be of one copy.

    Under one target's name, a server may have a new address, and a folder may have moved with its
    store. Another schema is another copy.
    """
    if not (old.destination and new.destination):
        return old.target == new.target
    if old.destination.is_same_as(new.destination):
        return True
    is_folder = not (old.destination.connection or new.destination.connection)
    return old.target == new.target and (
        is_folder or old.destination.place == new.destination.place
    )


def _records(lake: Lake, folder: str) -> list[str]:
    return [path for path in lake.files_under(folder) if path.endswith(".json")]
