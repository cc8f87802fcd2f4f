"""Decides from what the tasks found which deliveries are committed, and reports each outcome."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

from watcherd.contract.result import DeliveryOutcome, DeliveryStatus, LateHits
from watcherd.contract.spec import RejectLimit, Spec
from watcherd.feeds.delivery import Delivery
from watcherd.text.wording import counted, listed
from watcherd_jobs.hits.stored import Record, Stored
from watcherd_jobs.lake import DataFile
from watcherd_jobs.loader.files.damage import Fault
from watcherd_jobs.loader.files.download import name_of
from watcherd_jobs.loader.files.reading import FileResult

# A delivery with several faults reports the one that comes first here.
_PRECEDENCE = ("retryable", "replaced", "gone", "damaged")


@dataclass(frozen=True)
class KeptFile:
    """Holds late hits of an earlier version of a delivery, copied into its new load."""

    file: DataFile
    columns: frozenset[str]
    hours: set[datetime]


@dataclass
class Load:
    """Tracks one delivery on its way into tb_raw."""

    delivery: Delivery
    load_id: str
    previous: Record | None
    parts: list[FileResult] = field(default_factory=list)
    lookup_files: list[FileResult] = field(default_factory=list)
    status: DeliveryStatus = DeliveryStatus.LOADED
    cause: str | None = None
    # Of an earlier version that tb_raw lacks: retention has dropped it, or it never loaded.
    earlier_rows: int | None = None
    late_hits: dict[date, LateHits] = field(default_factory=dict)  # that it would withdraw
    kept_files: list[KeptFile] = field(default_factory=list)
    is_spare: bool = False  # its date is to come from other deliveries
    displaces: tuple[str, ...] = ()  # the stored periods that it overlaps, and so makes spare

    @property
    def period(self) -> str:
        return self.delivery.period.key

    @property
    def is_resend(self) -> bool:
        return self.previous is not None and self.previous.fingerprint != self.delivery.fingerprint

    @property
    def lacks_stored_rows(self) -> bool:
        """Says whether its date is to come from it, while tb_raw has it only as a spare one."""
        return self.previous is not None and self.previous.is_spare and not self.is_spare

    @property
    def rows(self) -> int:
        return sum(part.counts.rows for part in self.parts)

    @property
    def kept(self) -> int:
        return sum(one.file.rows for one in self.kept_files)

    @property
    def rejects(self) -> int:
        return sum(part.counts.rejects for part in self.parts)

    @property
    def erased(self) -> int:
        return sum(part.counts.erased for part in self.parts)

    @property
    def previous_rows(self) -> int | None:
        """Returns the row count of the version that this load replaces, if there is one.

        Erased rows are included, or an erasure would look like a loss.
        """
        if self.previous is None:
            return self.earlier_rows
        return self.previous.delivered_rows if self.is_resend else None

    @property
    def undecodable_values(self) -> int:
        return sum(part.counts.undecodable_values for part in self.parts)

    @property
    def files(self) -> list[DataFile]:
        own = [file for part in self.parts for file in part.files]
        return own + [one.file for one in self.kept_files]

    @property
    def columns(self) -> tuple[str, ...]:
        return next((part.columns for part in self.parts if part.columns), ())

    @property
    def lookups(self) -> dict[str, str]:
        """Returns the delivery's lookup tables, by name.

        Those inside its own archives win, as the others may be another hour's.
        """
        results = (*self.lookup_files, *self.parts)
        own = {name: content for result in results for name, content in result.lookups.items()}
        return self.previous.lookups | own if self.previous and self.kept_files else own

    @property
    def hours(self) -> dict[date, tuple[int, ...]]:
        by_date = defaultdict(list)
        own = {hour for part in self.parts for hour in part.counts.hours}
        for hour in sorted(own.union(*(one.hours for one in self.kept_files))):
            by_date[hour.date()].append(hour.hour)
        return {day: tuple(hours) for day, hours in by_date.items()}

    @property
    def fault(self) -> Fault | None:
        is_self_contained = any(part.has_header for part in self.parts)
        needed = [
            result
            for file, result in zip(self.delivery.lookup_files, self.lookup_files, strict=False)
            if file.md5 or not is_self_contained
        ]
        faults = [result.fault for result in (*needed, *self.parts) if result.fault]
        return min(faults, key=lambda fault: _PRECEDENCE.index(fault.kind), default=None)


def judge(loads: Sequence[Load], spec: Spec) -> None:
    for load in loads:
        load.status, load.cause = _verdict(load, spec)
    if spec.whole_days:
        _hold_back_short_days(loads)


def _verdict(load: Load, spec: Spec) -> tuple[DeliveryStatus, str | None]:
    if fault := load.fault:
        if (
            fault.kind == "gone"
            and load.previous
            and not (load.is_resend or load.lacks_stored_rows)
        ):
            return (
                DeliveryStatus.UNCHANGED,
                f"{fault.cause} Its rows stay as the earlier settings read them.",
            )
        return (
            DeliveryStatus.REPLACED if fault.kind == "replaced" else DeliveryStatus.DAMAGED,
            fault.cause,
        )
    if cause := _damage(load, spec.app.feed.max_rejects):
        return DeliveryStatus.DAMAGED, cause
    if load.period not in spec.accepted and (causes := list(_causes_to_hold(load))):
        return DeliveryStatus.SHRUNK, f"{_name(load.delivery)} {'. It '.join(causes)}."
    return DeliveryStatus.LOADED, None


def _causes_to_hold(load: Load) -> Iterator[str]:
    rows, old_rows = load.rows + load.erased, load.previous_rows or 0
    if rows * 2 < old_rows:
        yield (
            f"was sent again with {counted(rows, 'row')}, under half "
            f"of the {old_rows:,} that it would replace"
        )
    # The ledger keeps resends in order, but it may have been lost.
    elif load.previous and load.is_resend and load.delivery.sent_at < load.previous.sent_at:
        yield "is older than the delivery that it would replace"
    if load.late_hits:
        losses = listed([f"{day} would lose {hits}" for day, hits in load.late_hits.items()])
        yield f"lacks the late hits of the delivery that it would replace: {losses}"


def _damage(load: Load, limit: RejectLimit) -> str | None:
    records = load.rows + load.rejects + load.erased
    if load.delivery.records not in (None, records):
        return (
            f"{_name(load.delivery)} gives a total of {load.delivery.records:,} records, "
            f"but its files hold {records:,}."
        )
    if odd := [part.name for part in load.parts if part.columns not in (None, load.columns)]:
        return f"The columns of {listed(odd)} differ from those of the delivery's other parts."
    is_over_limit = load.rejects > max(limit.rows, limit.share * records)
    if load.rejects and (is_over_limit or load.rejects == records):
        worst = max(load.parts, key=lambda part: part.counts.rejects)
        how_many = "more than max_rejects allows" if load.rows else "so nothing is left"
        return (
            f"{load.rejects:,} of the delivery's {counted(records, 'row')} could not be read, "
            f"{how_many}. The first in {worst.name} is {worst.counts.first_reject}."
        )
    return None


def _hold_back_short_days(loads: Sequence[Load]) -> None:
    """Holds back the new periods of each day on which another new period is damaged.

    A period that the store already holds leaves no gap, and its resend need not wait. Nor does a
    spare one.
    """
    new = [load for load in loads if load.previous is None and not load.is_spare]
    gaps = {
        load.delivery.period.day: load
        for load in reversed(new)
        if load.status == DeliveryStatus.DAMAGED
    }
    for load in new:
        if load.status == DeliveryStatus.LOADED and (gap := gaps.get(load.delivery.period.day)):
            load.status = DeliveryStatus.HELD_BACK
            load.cause = f"Its day would lack {gap.delivery.period}: {gap.cause}"


def _name(delivery: Delivery) -> str:
    files = (delivery.marker,) if delivery.marker else delivery.data_files
    return name_of(files[0]) if files else f"The delivery for {delivery.period}"


def outcomes(
    loads: Sequence[Load], stored: Stored, spare: Sequence[Record]
) -> list[DeliveryOutcome]:
    """Reports what became of each delivery, and of the stored ones that have become `spare`.

    `stored` is the store before the commit.
    """
    loaded = {load.period: load.columns for load in loads if load.status == DeliveryStatus.LOADED}
    periods = sorted({*stored.periods(), *loaded})

    def stored_columns(period: str) -> tuple[str, ...]:
        record = stored.record(period)
        return stored.columns(record) if record else ()

    def columns_before(period: str) -> tuple[str, ...]:
        """Returns the columns to compare `period`'s header with.

        They are its stored version's, or else those of the nearest earlier period that has any.
        """
        earlier = reversed(periods[: bisect_left(periods, period)])
        headers = (loaded[key] if key in loaded else stored_columns(key) for key in earlier)
        return stored_columns(period) or next(filter(None, headers), ())

    found = {
        load.period: _outcome(load, columns_before(load.period) if loaded.get(load.period) else ())
        for load in loads
    }
    for record in spare:
        found[record.period] = _as_spare(found.get(record.period), record)
    return list(found.values())


def already_spare(loads: Sequence[Load], stored: Stored) -> tuple[DeliveryOutcome, ...]:
    """Reports the stored spare periods on the days of unchanged loads that are stored in full."""
    days = {
        load.period[:10]
        for load in loads
        if load.status == DeliveryStatus.UNCHANGED and load.previous and not load.previous.is_spare
    }
    keys = [key for key in stored.periods() if key[:10] in days and stored.index[key].is_spare]
    return tuple(_as_spare(None, record) for record in filter(None, map(stored.record, keys)))


def _as_spare(outcome: DeliveryOutcome | None, record: Record) -> DeliveryOutcome:
    """Gives the outcome of a period that the commit stores as spare. One set aside stays so."""
    if outcome is None or outcome.status == DeliveryStatus.UNCHANGED:
        outcome = DeliveryOutcome(
            period=record.period,
            fingerprint=record.fingerprint,
            status=DeliveryStatus.LOADED,
            rejects=record.rejects,
            erased=record.erased,
        )
    if outcome.status != DeliveryStatus.LOADED:
        return outcome
    counts = {"raw_rows": record.rows - record.kept, "kept": record.kept, "unused": record.unused}
    return outcome.model_copy(update={**counts, "dates": tuple(record.hours), "is_spare": True})


def _outcome(load: Load, columns_before: tuple[str, ...]) -> DeliveryOutcome:
    counted = load.previous if load.previous and load.status == DeliveryStatus.UNCHANGED else load
    in_store = load.previous if load.previous and load.status != DeliveryStatus.LOADED else load
    before, now = set(columns_before), set(load.columns)
    return DeliveryOutcome(
        period=load.period,
        fingerprint=load.delivery.fingerprint,
        status=load.status,
        cause=load.cause,
        raw_rows=load.rows if counted is load else counted.rows - counted.kept,
        rejects=counted.rejects,
        erased=counted.erased,
        unused=counted.unused if isinstance(counted, Record) else 0,
        is_spare=isinstance(counted, Record) and counted.is_spare,
        displaces=load.displaces,
        kept=in_store.kept,
        late_hits=load.late_hits if load.status == DeliveryStatus.SHRUNK else {},
        previous_rows=load.previous_rows,
        undecodable_values=counted.undecodable_values,
        added_columns=tuple(name for name in load.columns if before and name not in before),
        removed_columns=tuple(name for name in columns_before if name not in now),
        dates=tuple(counted.hours),
    )
