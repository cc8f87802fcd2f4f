"""A table's record of what each of its dates was built from, in `TABLE/_builds/MONTH.json`.

An entry is saved before its commit, beside the one that it follows, and holds a digest of the
date's file names. So the table's own files decide which entry is true, after a crash, a restore or
a cut log alike. Files that no entry names were built from nothing known, and are stale.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

from pydantic import Field, TypeAdapter

from watcherd.contract.base import Message
from watcherd.contract.inventory import short_digest
from watcherd_jobs.lake.files import EVENT_DATE, DataFile, date_of

if TYPE_CHECKING:
    from watcherd_jobs.lake.store import Lake
    from watcherd_jobs.lake.table import Table

UNKNOWN = "?"  # a source that equals no other
DROPPED = ""  # the build of rows that were left out on purpose


class Piece(NamedTuple):
    """Records what one delivery's rows on one date were built from, and by which build."""

    source: str  # its load id in tb_raw, or its build in tb_event
    build: str  # `RULES.SETTINGS.ID`. An upgrade's rebuild keeps the id.
    depends_on: tuple[str, ...] = ()  # periods that win its duplicates, or give its visits' starts
    yields_to: tuple[str, ...] = ()  # frozen periods whose events already had some of its hits


def id_of(build: str) -> str:
    return build.rpartition(".")[2]


class Built(Message):
    pieces: dict[str, Piece] = Field(default_factory=dict)  # by period
    at: int = 0  # in milliseconds
    is_edited: bool = False  # an erasure has taken rows out since
    is_known: bool = True
    files: str = ""


Month = dict[date, list[Built]]  # the newest last
_MONTH = TypeAdapter(Month)


def read_builds(table: "Table") -> dict[date, Built]:
    if table.partition_by[:1] != (EVENT_DATE,):
        return {}
    folder = f"{table.name}/_builds"
    names = [info.base_name for info in table.lake.listing(folder) if info.extension == "json"]
    months = table.lake.each(lambda name: _read(table.lake, f"{folder}/{name}"), names)
    entries = {day: own for month in months for day, own in month.items()}
    builds = {}
    for day in {*entries, *table.paths_by_date}:
        own, paths = entries.get(day, []), table.paths_by_date.get(day, [])
        if true := _true_of(paths, own):
            builds[day] = true
        elif paths:
            builds[day] = unknown_build(table, day, own)
    return builds


def save_builds(
    lake: "Lake",
    name: str,
    table: "Table | None",
    removed: Collection[DataFile],
    added: Collection[DataFile],
    built: Mapping[date, Built],
) -> None:
    """Saves what each date was built from, ahead of the commit that changes its files.

    A date that is not in `built` keeps the record that it has.
    """
    if table and table.partition_by[:1] != (EVENT_DATE,):
        return
    gone, new = {file.path for file in removed}, defaultdict(list)
    for file in added:
        if EVENT_DATE in file.partition:
            new[date_of(file)].append(file.path)
    by_month = defaultdict(list)
    for day in {*built, *new, *map(date_of, removed)}:
        by_month[f"{name}/_builds/{day.isoformat()[:7]}.json"].append(day)
    held = table.paths_by_date if table else {}

    def save(path: str) -> None:
        before = _read(lake, path)
        month = dict(before)
        for day in by_month[path]:
            true = _true_of(held.get(day, []), month.get(day, []))
            if entry := built.get(day, true):
                files = _digest({*held.get(day, ())} - gone | {*new.get(day, ())})
                earlier = [true] if true and true.files != files else []
                month[day] = [*earlier, entry.model_copy(update={"files": files})]
        if month != before:
            lake.write_bytes(path, _MONTH.dump_json(month, exclude_defaults=True))

    lake.each(save, by_month)


def _read(lake: "Lake", path: str) -> Mapping[date, list[Built]]:
    return lake.read_mapping(path, _MONTH)  # a damaged file's dates are stale, and are built again


def _true_of(paths: Collection[str], entries: list[Built]) -> Built | None:
    files = _digest(paths)
    return next((entry for entry in reversed(entries) if entry.files == files), None)


def unknown_build(table: "Table", day: date, entries: list[Built]) -> Built:
    """Makes the record of a date whose files match no entry.

    It names every period that the files may hold rows of, so that no rebuild loses one.
    """
    periods = table.periods_on(day) or {period for entry in entries for period in entry.pieces}
    piece = Piece(UNKNOWN, f"{UNKNOWN}.{UNKNOWN}.{_digest(table.paths_by_date[day])}")
    return Built(pieces=dict.fromkeys(periods, piece), is_known=False)


def _digest(paths: Iterable[str]) -> str:
    return short_digest("\n".join(sorted(paths)).encode())
