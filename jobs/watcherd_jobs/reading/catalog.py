"""Presents the tables of several stores under one set of names, opening each when needed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from watcherd.contract.access import Credentials
from watcherd.contract.places import DEVELOPMENT_FOLDER, Place, path_or_uri
from watcherd.text.wording import did_you_mean, listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake, Table
from watcherd_jobs.lake.development import readable_names, readable_table
from watcherd_jobs.lake.scanning import TableFiles
from watcherd_jobs.lake.store import store_errors

if TYPE_CHECKING:
    from watcherd_jobs.reading.views import View

_PARALLEL_OPENS = 8


@dataclass(frozen=True)
class StoredTable:
    store: str
    name: str
    lake: Lake

    @property
    def location(self) -> str:
        return path_or_uri((self.lake.place / self.name).uri)

    @cached_property
    def snapshot(self) -> Table | None:
        """Opens the table. Gives None while its first commit is being made."""
        with reading(self.location):
            return readable_table(self.lake, self.name)

    def dataset(self, snapshot: Table) -> TableFiles:
        snapshot.refuse_unreadable()
        return TableFiles(self.lake, snapshot.schema, snapshot.files())


class Catalog:
    def __init__(
        self, stores: Mapping[str, Place], credentials: Credentials, dev: bool = False
    ) -> None:
        self.tables: list[StoredTable] = []
        self.stores = {s: p / DEVELOPMENT_FOLDER if dev else p for s, p in stores.items()}
        for store, place in self.stores.items():
            lake = Lake(
                place, credentials, production=Lake(stores[store], credentials) if dev else None
            )
            with reading(place.uri):
                names = readable_names(lake)
            self.tables += [StoredTable(store, name, lake) for name in names if name[0] != "_"]

    def opened(self) -> list[tuple[StoredTable, Table]]:
        with ThreadPoolExecutor(_PARALLEL_OPENS) as pool:
            snapshots = pool.map(lambda table: table.snapshot, self.tables)
            return [(t, s) for t, s in zip(self.tables, snapshots, strict=True) if s is not None]

    @cached_property
    def views(self) -> list[tuple[str, "View"]]:
        """Lists every view with the name of its store. This opens every table."""
        from watcherd_jobs.reading.views import views_of  # slow, and most queries name no view

        opened = self.opened()
        return [
            (store, view)
            for store in self.stores
            for view in views_of(snapshot for table, snapshot in opened if table.store == store)
        ]

    def sql_names(self, views: Iterable[tuple[str, "View"]]) -> dict[tuple[str, str], str]:
        """Maps each (store, name) to its name in SQL: `store.name` if another store has it too."""
        keys = {(table.store, table.name): None for table in self.tables}
        keys |= {(store, view.name): None for store, view in views}
        uses = Counter(name.lower() for _, name in keys)
        return {(s, name): name if uses[name.lower()] == 1 else f"{s}.{name}" for s, name in keys}

    def no_such_table(self, name: str) -> str:
        names = self.sql_names(self.views)
        if not names:
            places = [path_or_uri(place.uri) for place in self.stores.values()]
            return f"There is no table {name}: nothing has been built in {listed(places)} yet."
        if len(same := [sql for (_, bare), sql in names.items() if bare == name.lower()]) > 1:
            return f"Several stores have {name}. Write one of: {listed(same)}."
        hint = did_you_mean(name, names.values()) or f" There are: {listed(list(names.values()))}."
        return f"There is no table or view {name}.{hint}"


@contextmanager
def reading(uri: str) -> Iterator[None]:
    try:
        yield
    except (*store_errors(), pa.ArrowInvalid) as error:
        cause = str(error).partition("\n")[0]
        raise JobError(f"Cannot read {path_or_uri(uri)}: {cause}") from None
