"""Searches tables until every match has led to all the rows of its visitor."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from watcherd.contract.privacy import VISITOR_ID, Erasure, Share
from watcherd.contract.processes import CLASSIFY
from watcherd_jobs.classify.keys import hashed_ids
from watcherd_jobs.classify.tables import files_of, variables_in
from watcherd_jobs.hits.additions import add_unlisted
from watcherd_jobs.hits.erased import IN_REJECTS, Erased
from watcherd_jobs.hits.stored import RAW
from watcherd_jobs.lake import DataFile
from watcherd_jobs.lake.files import EVENT_DATE, PERIOD, date_of
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.privacy.finding import Finding, Positions, Search, keys_of
from watcherd_jobs.privacy.holdings import Holding

RunAll = Callable[[Erased, Sequence[Search]], Sequence[Finding]]


@dataclass
class Found:
    """Collects the rows and ids that a search finds. The plain ids never leave memory."""

    rows: dict[str, dict[str, Positions]] = field(default_factory=dict)  # by holding, then address
    visitors: set[str] = field(default_factory=set)
    ecids: set[str] = field(default_factory=set)
    additions: list[Erasure] = field(default_factory=list)  # ids that the list lacked

    def put_on(self, erased: Erased, column: str, ids: set[str]) -> bool:
        """Adds the ids to the list of erasures, and says whether it lacked any."""
        added = add_unlisted(erased, column, ids)
        self.additions += added
        return bool(added)

    def files_in(self, holding: Holding) -> list[tuple[DataFile, Positions]]:
        rows = self.rows.get(holding.name, {})
        return [(file, rows[file.address]) for file in holding.slices if file.address in rows]


def search(
    erased: Erased,
    held: Sequence[Holding],
    shares: Sequence[Share],
    run: RunAll,
    hash_key: str | None = None,
) -> Found:
    """Finds every row of the erased visitors, and adds the ids that it comes upon to `erased`.

    With the app's `hash_key`, it also finds those ids among a classification's hashed keys.
    """
    found, leads = Found(), _Leads(held, shares)
    classified = (variables_in(one.table) for one in held if one.process == CLASSIFY)
    has_hashed_keys = any(one.is_hashed for own in classified for one in own.values())
    done: dict[tuple[str, str], Search] = {}
    while due := [
        (holding, one)
        for holding in held
        for one in leads.searches(holding)
        if done.get((holding.name, one.file.address)) != one
    ]:
        for (holding, one), finding in zip(due, run(erased, [s for _, s in due]), strict=True):
            done[holding.name, one.file.address] = one
            found.visitors |= finding.visitors
            found.ecids |= finding.ecids
            leads.add(holding, one.file, finding)
            if len(finding.rows):
                found.rows.setdefault(holding.name, {})[one.file.address] = finding.rows
        if found.put_on(erased, VISITOR_ID, found.visitors):
            done.clear()
        others = set(found.ecids)
        if hash_key and has_hashed_keys:
            others |= hashed_ids(hash_key, found.visitors | found.ecids)
        if found.put_on(erased, IN_REJECTS, others):
            done = {key: one for key, one in done.items() if one.kind not in ("rejects", CLASSIFY)}
    return found


class _Leads:
    """Links rows across tables by keys other than the visitor id, which an app may have mapped."""

    def __init__(self, held: Sequence[Holding], shares: Sequence[Share]) -> None:
        self._keys: dict[tuple[str, str], set[str]] = defaultdict(set)  # by date and column
        self._raw_rows: dict[tuple[str, str], set[int]] = defaultdict(set)  # by table and period
        # Only a live event table points at the right rows, and only where it is not stale.
        self._pointers = {
            one.name: (
                f"{share.prefix}_{RAW}",
                Lineage.of_events(one.table, share.prefix).points_at_raw,
            )
            for one in held
            for share in shares
            if one.name == share.event_table
        }

    def add(self, holding: Holding, file: DataFile, finding: Finding) -> None:
        for day, column, value in finding.leads:
            self._keys[day, column].add(value)
        if holding.name in self._pointers:
            raw, points_at_raw = self._pointers[holding.name]
            for period, row in finding.raw_rows:
                if points_at_raw(date_of(file), period):
                    self._raw_rows[raw, period].add(row)

    def searches(self, holding: Holding) -> Iterator[Search]:
        kind, rows_before = _kind_of(holding), Counter[str]()
        if kind == CLASSIFY:
            for dimension, variable in variables_in(holding.table).items():
                for file in files_of(holding.table, dimension):
                    yield Search(holding.lake, file, kind, names=variable.names)
            return
        for file in holding.slices:
            if not file.rows or file.is_of_xdm:  # the connector's rejects name no visitor
                continue
            period = file.partition.get(PERIOD, "")
            first = rows_before[period]
            rows_before[period] += file.rows
            pointed = (row - first for row in self._raw_rows.get((holding.name, period), ()))
            day = file.partition.get(EVENT_DATE, "")
            yield Search(
                holding.lake,
                file,
                kind,
                frozenset(one for key in keys_of(kind) for one in self._keys.get((day, key), ())),
                frozenset(row for row in pointed if 0 <= row < file.rows),
            )


def _kind_of(holding: Holding) -> str:
    return "raw" if holding.is_raw else "rejects" if holding.is_rejects else holding.process
