"""Finds the tables that an app must erase from: its own, its development's, and former ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from watcherd.contract.places import DEVELOPMENT_FOLDER, LANDING, OWN_FOLDER, own_folder
from watcherd.contract.privacy import Share
from watcherd_jobs.hits.stored import RAW, REJECTS
from watcherd_jobs.lake import DataFile, Lake, Table
from watcherd_jobs.lake.slices import by_period


@dataclass(frozen=True)
class Holding:
    lake: Lake
    table: Table
    is_development: bool

    @property
    def name(self) -> str:
        return f"{DEVELOPMENT_FOLDER}/{self.table.name}" if self.is_development else self.table.name

    @cached_property
    def slices(self) -> list[DataFile]:
        """Cuts the table into slices. In tb_rejects each has one delivery's rows, of one kind."""
        slices = self.table.slices(self.table.files())
        return by_period(slices) if self.is_rejects else slices

    @property
    def process(self) -> str:
        return self.table.info.process if self.table.info else ""

    @property
    def is_raw(self) -> bool:
        return self.process == "loader" and self.table.name.endswith(RAW)

    @property
    def is_rejects(self) -> bool:
        return self.process == "loader" and self.table.name.endswith(REJECTS)

    @property
    def prefix(self) -> str:
        """Returns the app's prefix from the name of one of the loader's tables."""
        return self.table.name.rpartition("_tb_")[0]


def both_lakes(production: Lake) -> tuple[Lake, Lake]:
    """Returns production's lake, and a development lake that sees only its own files."""
    return production, replace(production, place=production.place / DEVELOPMENT_FOLDER)


def holdings(production: Lake, share: Share) -> list[Holding]:
    return [
        Holding(lake, table, lake is not production)
        for lake in both_lakes(production)
        for name in lake.table_names()
        if name not in share.other_tables and (table := lake.table(name)) and _is_in(share, table)
    ]


def unerased_copies(production: Lake, share: Share) -> Iterator[str]:
    """Yields a warning for each set of tables in the store that this erasure leaves alone.

    Those belong to another daemon, or were not made by watcherd.
    """
    for prefix in sorted(share.foreign_prefixes):
        yield f"The {prefix}_ tables belong to another daemon, which erases them at its next poll."
    for name in production.table_names() if share.adopts else ():
        if (table := production.table(name)) and table.info is None:
            yield f"Table {name} was not made by watcherd, so it is not searched."


def left_by_failed_loads(production: Lake, shares: Sequence[Share]) -> Iterator[str]:
    """Yields a warning for each folder of hits that an erasure cannot search.

    Such a folder is from an app that never committed tb_raw, and has since left the config.
    """
    for lake in both_lakes(production):
        tables = set(lake.table_names())
        prefixes = {one.base_name for one in lake.listing(OWN_FOLDER) if not one.is_file}
        prefixes |= {
            one.base_name.removesuffix(f"_{RAW}")
            for one in lake.listing("")
            if one.base_name.endswith(f"_{RAW}")
        }
        for prefix in sorted(prefixes - {share.prefix for share in shares}):
            folders = (f"{own_folder(prefix)}/{LANDING}", f"{prefix}_{RAW}", f"{prefix}_{REJECTS}")
            for folder in folders if f"{prefix}_{RAW}" not in tables else ():
                if any(one.is_file for one in lake.listing(folder, recursive=True)):
                    yield (
                        f"Not erased: {(lake.place / folder).uri}, which a load wrote for an app"
                        " that this config lacks. Delete it, unless that load is under way."
                    )


def _is_in(share: Share, table: Table) -> bool:
    prefixes = (
        one for one in (share.prefix, *share.foreign_prefixes) if table.name.startswith(f"{one}_")
    )
    if table.info is None or max(prefixes, key=len, default=None) in share.foreign_prefixes:
        return False
    is_abandoned = table.info.app not in share.other_apps
    return (
        table.name in share.tables or table.info.app == share.app or (share.adopts and is_abandoned)
    )
