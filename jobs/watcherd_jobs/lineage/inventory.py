"""Sums up an app's tables date by date, for the control plane and for tb_loads."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import date, timedelta

from watcherd.contract.builds import Recipe
from watcherd.contract.inventory import Inventory, Mark, Owner, Protection, StoredDay, short_digest
from watcherd.contract.places import commit_path
from watcherd_jobs.hits.rejects import rejects_by_period
from watcherd_jobs.hits.stored import ERASED_REJECTS, RAW, REJECTS, Expired, own_path
from watcherd_jobs.lake.builds import DROPPED
from watcherd_jobs.lake.files import PERIOD
from watcherd_jobs.lineage.comparing import Lineage

_DAY = timedelta(days=1)


def take_inventory(lineage: Lineage, known_months: Mapping[str, str]) -> Inventory:
    marks = _marks(lineage)
    by_month: dict[str, dict[date, StoredDay]] = defaultdict(dict)
    for day, stored in sorted(stored_days(lineage).items()):
        by_month[day.isoformat()[:7]][day] = stored
    months = {
        month: short_digest(
            "".join(f"{d}{one.model_dump_json()}" for d, one in own.items()).encode()
        )
        for month, own in by_month.items()
    }
    changed = (own for month, own in by_month.items() if known_months.get(month) != months[month])
    return Inventory(
        marks=marks,
        months=months,
        days={day: stored for own in changed for day, stored in own.items()},
        writer=_writer(lineage),
    )


def stored_days(lineage: Lineage, only: Collection[date] | None = None) -> dict[date, StoredDay]:
    """Describes each date that the tables know of, or just those among `only`."""
    index, lags = lineage.stored.index, _lags(lineage)
    whole = index.keys() - _without_their_rejects(lineage)
    expired = defaultdict(list)
    for period in sorted(
        Expired.read(lineage.lake, lineage.app.prefix).raw_rows.keys() - index.keys()
    ):
        expired[date.fromisoformat(period[:10])].append(period)
    days, samples = {}, _samples(lineage)
    built = {day for name in lineage.processes for day in lineage.builds(name)}
    known = {*lineage.loads, *expired, *lags, *built}
    for day in known if only is None else known.intersection(only):
        periods = sorted(lineage.loads.get(day, ()))
        key = day.isoformat()
        own = [period for period in periods if period in whole and period.startswith(key)]
        lag = _lag_of_expired(lineage, day, expired.get(day, ())) | lags.get(day, {})
        days[day] = StoredDay(
            fingerprints={period: index[period].fingerprint for period in own},
            loads={period: index[period].load_id for period in own},
            spare=tuple(period for period in own if index[period].is_spare),
            expired=tuple(expired.get(day, ())),
            deliveries=short_digest(" ".join(index[p].fingerprint for p in periods).encode()),
            samples=tuple(samples.get(day, ())),
            recipes=_recipes(lineage, day),
            lacks_source=_lacks_source(lineage, day, lag),
            **{
                kind: tuple(process for process in lineage.app.builders if lag.get(process) == kind)
                for kind in ("behind", "stuck", "dropped")
            },
        )
    return days


def _recipes(lineage: Lineage, day: date) -> dict[str, tuple[Recipe, ...]]:
    """Returns, by process, the rules and settings that `day` was built with.

    The result is empty for a date that has never had a hit.
    """
    index, recipes = lineage.stored.index, defaultdict[str, set[Recipe]](set)
    periods = {period for name in lineage.processes for period in lineage.pieces(name, day)}
    if periods and not all(p in index and not index[p].rows for p in periods):
        for name, process in lineage.processes.items():
            recipes[process] |= lineage.recipes(name, day)
    return {process: tuple(sorted(own)) for process, own in recipes.items() if own}


def _lacks_source(lineage: Lineage, day: date, lag: Mapping[str, str]) -> bool:
    if not lineage.processes:
        return False
    events = lineage.pieces(lineage.event_table, day)
    is_cut = any(piece.build == DROPPED for piece in events.values())
    is_frozen = any(p not in lineage.stored.index or p in lineage.frozen_periods for p in events)
    return is_cut or is_frozen or "stuck" in lag.values()


def _lag_of_expired(lineage: Lineage, day: date, expired: Collection[str]) -> dict[str, str]:
    """Maps every building process to "stuck" if `day` can no longer be built, or returns {}.

    That is so when retention has dropped its `expired` periods from tb_raw, and tb_event has no
    record of them either.
    """
    if not (expired and lineage.processes):
        return {}
    is_lost = lineage.pieces(lineage.event_table, day).keys().isdisjoint(expired)
    return dict.fromkeys(lineage.app.builders, "stuck") if is_lost else {}


def _samples(lineage: Lineage) -> dict[date, list[str]]:
    samples = defaultdict(list)
    if raw := lineage.stored.table:
        by_day = {period[:10]: path for period, path in sorted(raw.first_paths(PERIOD).items())}
        for key, path in by_day.items():
            samples[date.fromisoformat(key)].append(f"{raw.name}/{path}")
    for table in filter(None, map(lineage.table, lineage.processes)):
        for day, paths in table.paths_by_date.items():
            samples[day].append(f"{table.name}/{min(paths)}")
    return samples


def _lags(lineage: Lineage) -> dict[date, dict[str, str]]:
    """Returns, by date and process, how each table that does not match tb_raw falls short.

    It is "behind" if a run can build it, "stuck" if its source rows have gone, and "dropped" if it
    was emptied on purpose.
    """
    lags: dict[date, dict[str, str]] = defaultdict(dict)
    for name, process in lineage.processes.items():
        for day, kind in _lags_of(lineage, name).items():
            lags[day][process] = kind
        if process != "event":
            for lag in lags.values():
                if "event" in lag and lag.get(process) in (None, "stuck"):
                    lag[process] = lag["event"]
    return lags


def _lags_of(lineage: Lineage, name: str) -> dict[date, str]:
    stale = lineage.stale(name)
    lags = {
        day: "dropped"
        for day, built in lineage.builds(name).items()
        if any(piece.build == DROPPED for piece in built.pieces.values())
    }
    if name == lineage.event_table:
        frozen = lineage.frozen_periods
        return lags | {day: "behind" if own - frozen else "stuck" for day, own in stale.items()}
    behind = {day for day in lineage.due(name) if not lineage.is_frozen(name, day)}
    if lineage.processes[name] == "session":  # a visit's row says whether it crosses midnight
        near = {day + step for day in behind for step in (-_DAY, _DAY)} - lags.keys()
        behind |= {d for d in near if lineage.pieces(name, d) and not lineage.is_frozen(name, d)}
    return dict.fromkeys(stale, "stuck") | lags | dict.fromkeys(behind, "behind")


def _without_their_rejects(lineage: Lineage) -> Collection[str]:
    lake, app = lineage.lake, lineage.app
    counted = {p: held.rejects for p, held in lineage.stored.index.items() if held.rejects}
    if not counted or app.table(REJECTS) in app.retention:
        return ()
    if lake.exists(own_path(app.prefix, ERASED_REJECTS)):  # an erasure is between its commits
        return ()
    found = rejects_by_period(lake, app.prefix, counted)
    return [period for period in counted if not found[period]]


def _marks(lineage: Lineage) -> dict[str, Mark | None]:
    """Returns a mark of each table's version as it was read, or None for an absent table.

    A later commit shows as a different mark. It raises for a table of another report suite.
    """
    app = lineage.app
    names = [app.table(REJECTS), *lineage.processes]
    tables = {app.table(RAW): lineage.stored.table} | {name: lineage.table(name) for name in names}
    for table in filter(None, tables.values()):
        table.refuse_other_suite(app.feed.report_suite)

    def mark(name: str) -> Mark | None:
        if not (table := tables[name]):
            return None
        commit = lineage.lake.read_bytes(commit_path(name, table.version))
        return Mark.of(table.version, commit or b"")

    return dict(zip(tables, lineage.lake.each(mark, tables), strict=True))


def _writer(lineage: Lineage) -> Owner | None:
    """Returns the app that last loaded tb_raw, with the columns that it dropped and hashed.

    This serves a store that does not name its owner. It returns None if tb_raw has no files.
    """
    table = lineage.stored.table
    if not (table and table.info and table.file_count):
        return None
    newest = table.newest_file()
    record = lineage.stored.record(newest.partition[PERIOD])
    assert record
    reading = record.reading
    return Owner(
        app=table.info.app if newest.run_id else None,
        protection=Protection(dropped=reading.dropped_columns, hashed=reading.hashed_columns),
    )
