"""Compares each date of a table with its batches, and takes the next step towards the table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from watcherd.clients.platform import Platform
from watcherd.contract.copies import Destination
from watcherd.contract.platform import (
    GONE,
    UNSETTLED,
    BatchStatus,
    PlatformBatch,
    PlatformDataset,
    PlatformFigures,
)
from watcherd.contract.publish import PlatformTarget, PublishSpec
from watcherd.contract.spec import AppSpec
from watcherd.feeds.period import Period
from watcherd.text.wording import counted, listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.lake.builds import DROPPED
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.publish.copies import CopyNote
from watcherd_jobs.publish.digests import privacy_digest
from watcherd_jobs.publish.tables import files_by_day, size_of
from watcherd_jobs.publish.targets.adobe_platform import limits
from watcherd_jobs.publish.targets.adobe_platform.batches import LOADING, OVERDUE, STALLED, Batches
from watcherd_jobs.publish.targets.adobe_platform.events import Events, Measure, session, total
from watcherd_jobs.publish.targets.adobe_platform.ledger import Ledger
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Pieces = dict[str, Measure]  # by period

TRIES_PER_DAY = 3  # of the same events
_SOONEST_LOOK, _LATEST_LOOK = timedelta(seconds=5), timedelta(minutes=5)


def send(
    spark: "SparkSession | None", lake: Lake, app: AppSpec, publish: PublishSpec
) -> PlatformFigures:
    """Does all that can be done now for a target's datasets, and says how they stand.

    Without `spark` it reads no events, but still follows and withdraws batches.
    """
    target, order = publish.target, publish.order
    assert isinstance(target, PlatformTarget) and order
    if app.development:
        raise JobError("A run in development sends nothing to Platform.")
    findings, lineage = _Findings(), Lineage(lake, app)
    sources = [Events(lake, target.connection, one.id, one.is_profile) for one in target.datasets]
    with session(sources[0].access) as platform:
        flows = [
            _Flow(spark, platform, lineage, publish, dataset, events, findings)
            for dataset, events in zip(target.datasets, sources, strict=True)
        ]
        for flow in flows:
            flow.advance()
    batches = [batch for flow in flows for batch in flow.ledger.batches()]
    of_run = (b for b in batches if b.run_id == lake.run_id and b.created_at >= order.queued_at)
    return PlatformFigures(
        looked_at=findings.now,
        datasets=target.datasets,
        since={one.id: flow.since for one, flow in zip(target.datasets, flows, strict=True)},
        sent=sum(batch.sent for batch in of_run if batch.status not in GONE),
        lacks={day: " ".join(reasons) for day, reasons in findings.lacks.items()},
        faults=tuple(findings.faults),
        awaited=min(findings.awaited, default=None),
        look_again_at=min(findings.looks, default=None),
        needs_spark=findings.needs_spark,
        batches=tuple(
            b for b in batches if b.updated_at >= order.known_until.get(b.dataset, b.updated_at)
        ),
    )


@dataclass
class _Findings:
    """Gathers why Platform lacks some of a date, for all of a target's datasets."""

    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    lacks: dict[date, list[str]] = field(default_factory=lambda: defaultdict(list))
    faults: list[str] = field(default_factory=list)
    awaited: set[str] = field(default_factory=set)
    looks: list[datetime] = field(default_factory=list)
    needs_spark: bool = False

    def wait(self, day: date, reason: str, periods: Iterable[str], until: datetime) -> None:
        self.lacks[day].append(reason)
        self.awaited.update(periods)
        self.looks.append(until)

    def fault(self, day: date, reason: str) -> None:
        self.lacks[day].append(reason)
        self.faults.append(f"{day}: {reason}")

    def leave_to_spark(self, day: date) -> None:
        self.lacks[day].append("It has events that are not sent yet.")
        self.needs_spark = True


class _Flow:
    """Keeps one dataset in step with one table."""

    def __init__(
        self,
        spark: "SparkSession | None",
        platform: Platform,
        lineage: Lineage,
        publish: PublishSpec,
        dataset: PlatformDataset,
        events: Events,
        findings: _Findings,
    ) -> None:
        lake, app, target, order = lineage.lake, lineage.app, publish.target, publish.order
        assert isinstance(target, PlatformTarget) and order
        self._spark, self._lineage, self._events, self._findings = spark, lineage, events, findings
        self._publish, self._target, self._order, self._dataset = publish, target, order, dataset
        self.ledger = Ledger(lake, app.prefix, f"{events.access.address} {dataset.id}")
        sender = self.ledger.sender(
            target.sender,
            order.deployed[dataset.id],
            maybe_earlier=dataset.id in order.maybe_deployed_earlier,
        )
        self.since = dataset.since or max(sender.deployed, dataset.not_before or date.min)
        self._batches = Batches(
            platform=platform,
            ledger=self.ledger,
            dataset=dataset,
            sender=sender.id,
            suite=app.feed.report_suite,
            run_id=lake.run_id,
            privacy=privacy_digest(lake, app.prefix),
            require_owner=lambda: lake.guard.require_owner("sent") if lake.guard else None,
        )
        if sender.is_taking_over:  # also of dates before `since`, which an erasure must reach
            self._batches.take_over()
            self.ledger.put_sender(sender.model_copy(update={"is_taking_over": False}))
        self._allowance = limits.Allowance(self._batches, events.access.profile_batches_per_day)
        table = lineage.table(dataset.table)
        self._files = (
            {day: table.slices(own) for day, own in files_by_day(table).items()} if table else {}
        )

    def advance(self) -> None:
        for batch in list(self.ledger.batches()):
            if batch.privacy != self._batches.privacy:  # a reason may quote an erased hit
                batch = self.ledger.put(batch.without_hits())
            if batch.status in UNSETTLED:
                batch = self._batches.follow(batch)
            is_asked = batch.day in self._publish.again and batch.status in UNSETTLED
            if is_asked and self._order.queued_at - batch.updated_at > OVERDUE:
                self._batches.write_off(batch)
        days = self._days()
        lake, prefix, table = self._lineage.lake, self._lineage.app.prefix, self._dataset.table
        where = Destination.of(self._target, lake.credentials.targets, table)
        note = CopyNote(lake, prefix, self._publish.name, table, where)
        note.save({*note.dates, *days})
        unread = self._measure(days)
        for day in sorted(days, reverse=True):  # under a limit, the newest go first
            if day in unread:
                self._findings.leave_to_spark(day)
            else:
                self._restate(day)

    def _days(self) -> set[date]:
        """Returns the dates that are due, and those that Platform has had, whatever `since` is."""
        order, never_in = self._order, (BatchStatus.FAILED, BatchStatus.ABORTED)
        days = {batch.day for batch in self.ledger.batches() if batch.status not in never_in}
        for day in (day for day in self._files.keys() - days if day >= self.since):
            is_whole = day <= (order.whole_until or date.min) and day not in order.open_days
            if is_whole or not self._target.waits_for_whole_days:
                days.add(day)
            else:
                self._findings.lacks[day].append(f"It goes to {self._dataset} once it is whole.")
        return days

    def _measure(self, days: Collection[date]) -> set[date]:
        """Measures the files that the ledger does not know. Returns the dates that stay unread."""
        known = {day: self.ledger.of(day).measures for day in days}
        files = {day: self._files.get(day, []) for day in days}
        new = [(day, one) for day in days for one in files[day] if one.address not in known[day]]
        if new and self._spark is None:
            return {day for day, _ in new}
        fresh, unread = {}, [file for _, file in new]
        if self._spark is not None:
            found = run_tasks(self._spark, self._events.measure, unread, size=lambda f: f.size)
            fresh = {file.address: one for file, one in zip(unread, found, strict=True)}
        measures = {
            day: {
                one.address: fresh.get(one.address) or known[day][one.address] for one in files[day]
            }
            for day in days
        }
        self.ledger.put_measures({day: one for day, one in measures.items() if one != known[day]})
        return set()

    def _restate(self, day: date) -> None:
        """Withdraws the date's outdated batches and, once they have gone, sends what it lacks."""
        batches, pieces = self._batches, self._pieces(day)
        outdated, missing = self._compare(day, pieces)
        # Under a limit the old events stay until the new ones can go, unless some were erased.
        is_urgent = any(b.status in UNSETTLED or b.privacy != batches.privacy for b in outdated)
        must_wait = bool(missing) and not is_urgent and self._waits_for_limit(day, missing)
        if (outdated or missing or day in self._publish.again) and not must_wait:
            others = batches.catch_up(day)
            for batch in self._compare(day, pieces)[0]:
                batches.withdraw(batch)
            if others:
                self._findings.fault(day, self._sent_by_another(others))
                return
            outdated = self._compare(day, pieces)[0]
        for batch in batches.standing(day):
            if batch.platform_status == STALLED:
                batches.give_up(batch)
            elif _may_be_uncompleted(batch) and batch not in outdated:
                batches.complete(batch)
        outdated, missing = self._compare(day, pieces)
        if missing and not must_wait:
            if outdated:
                self._allowance.book(total(missing.values()).size)
            else:
                self._send(day, missing)
        self._judge(day, pieces)

    def _pieces(self, day: date) -> Pieces:
        parts = defaultdict(list)
        for by_period in self.ledger.of(day).measures.values():
            for period, measure in by_period.items():
                parts[period].append(measure)
        return {period: total(own) for period, own in parts.items()}

    def _compare(self, day: date, pieces: Pieces) -> tuple[list[PlatformBatch], Pieces]:
        """Returns the batches that must go, and the pieces that no other batch holds."""
        standing, held = self._batches.standing(day), dict[str, str]()
        outdated = [one for one in standing if self._must_go(one)]
        sound = [one for one in standing if one not in outdated]
        if _hold_exactly(sound, pieces):
            return outdated, {}
        for batch in sound:
            is_current = not _changed(batch, pieces) and held.keys().isdisjoint(batch.pieces)
            if is_current or any(
                self._is_beyond_table(day, p) for p in batch.pieces.keys() - pieces
            ):
                held |= batch.pieces
            else:
                outdated.append(batch)
        # A batch that has to stay may have a piece's events from a delivery of another frequency.
        former = held.keys() - pieces
        return outdated, {
            p: one for p, one in pieces.items() if p not in held and not _overlaps(p, former)
        }

    def _must_go(self, batch: PlatformBatch) -> bool:
        """Says whether a batch is to go even if it was made of the table's own events."""
        if batch.status in (BatchStatus.UPLOADING, BatchStatus.WITHDRAWING):
            return True
        is_asked = batch.day in self._publish.again and batch.created_at < self._order.queued_at
        can_be_sent = batch.pieces.keys() <= self._pieces(batch.day).keys()
        return is_asked and can_be_sent and bool(batch.rejected or batch.is_miscounted)

    def _is_beyond_table(self, day: date, period: str) -> bool:
        """Says whether the table lacks a piece for another reason than that it has no events.

        That is so after retention, and in a store that was lost or restored. Platform keeps it.
        """
        lineage = self._lineage
        built = lineage.builds(self._dataset.table).get(day)
        if built is None:
            return True
        if piece := built.pieces.get(period):
            return piece.build == DROPPED
        if period not in lineage.stored.index:
            # A new store may have the same time from a delivery of another frequency.
            return not _overlaps(period, self._pieces(day))
        return period in lineage.loads.get(day, ())

    def _send(self, day: date, missing: Pieces) -> None:
        for pieces in _in_batches(missing):
            if self._has_failed_too_often(day, pieces) or self._waits_for_limit(day, pieces):
                return
            if total(pieces.values()).size > limits.BATCH_BYTES:
                self._findings.fault(
                    day,
                    f"The events of {min(pieces)} are over the {limits.BATCH_BYTES // 10**9} GB"
                    " that one batch may hold. Have the feed delivered by the hour.",
                )
                return
            self._allowance.book(total(pieces.values()).size)
            if self._spark is None:
                self._findings.leave_to_spark(day)
                return
            batch = self._batches.send(day, pieces, partial(self._upload, day, set(pieces)))
            if batch.status in GONE:
                reason = f"Batch {batch.id} has failed, and is sent again."
                self._findings.wait(day, reason, pieces, datetime.now(UTC) + _SOONEST_LOOK)

    def _upload(self, day: date, periods: set[str], batch: str) -> int:
        assert self._spark is not None
        measures = self.ledger.of(day).measures
        files = [
            file for file in self._files[day] if not periods.isdisjoint(measures[file.address])
        ]
        count = min(len(files), limits.SHARES)
        shares: list[tuple[int, list[DataFile]]] = [(n, files[n::count]) for n in range(count)]
        upload = partial(self._events.upload, batch, periods)
        return sum(run_tasks(self._spark, upload, shares, size=lambda share: size_of(share[1])))

    def _has_failed_too_often(self, day: date, pieces: Pieces) -> bool:
        after = self._findings.now - timedelta(days=1)
        if day in self._publish.again:
            after = max(after, self._order.queued_at)
        keys = {period: one.key for period, one in pieces.items()}
        failed = [
            one
            for one in self.ledger.of(day).batches.values()
            if one.status == BatchStatus.FAILED and one.created_at > after and one.pieces == keys
        ]
        if len(failed) >= TRIES_PER_DAY:
            self._findings.fault(
                day,
                f"Platform failed {len(failed)} batches of it in {self._dataset}, the last"
                f" {_described(failed[-1])}. {self._advice(day)}",
            )
        return len(failed) >= TRIES_PER_DAY

    def _waits_for_limit(self, day: date, pieces: Pieces) -> bool:
        """Says whether a limit keeps these pieces from being sent now, and notes until when."""
        wait = self._allowance.wait_for(total(next(_in_batches(pieces)).values()).size)
        if wait:
            until, limit = wait
            reason = f"The limit of {limit} keeps it from {self._dataset} until {until:%F %R} UTC."
            self._findings.wait(day, reason, pieces, until)
        return bool(wait)

    def _judge(self, day: date, pieces: Pieces) -> None:
        """Notes what keeps the date's standing batches from counting."""
        findings, standing = self._findings, self._batches.standing(day)
        is_exact = _hold_exactly(standing, pieces)
        for batch in standing:
            if batch.status in UNSETTLED:
                self._judge_pending(batch)
            elif batch.is_miscounted or (batch.sent and batch.ingested == 0):
                findings.fault(
                    day,
                    f"Of the {counted(batch.sent, 'event')} that {self._dataset} was sent, Platform"
                    f" ingested {batch.ingested:,} and rejected {batch.rejected or 0:,}, in"
                    f" {_described(batch)}. {self._advice(day)}",
                )
            elif not is_exact and self._stays_outdated(batch, pieces):
                findings.lacks[day].append(
                    f"Batch {batch.id} in {self._dataset} is outdated, and stays: the store lacks"
                    " some of its other events. To have it replaced without those, delete it in"
                    f" Platform, and then run: {self._command(day)}"
                )

    def _stays_outdated(self, batch: PlatformBatch, pieces: Pieces) -> bool:
        is_outdated = any(_overlaps(period, pieces) for period in _changed(batch, pieces))
        return is_outdated and not self._compare(batch.day, pieces)[0]

    def _judge_pending(self, batch: PlatformBatch) -> None:
        """Notes a batch that is on its way in or out, as a fault if it will not get there."""
        day, now, refusal = batch.day, datetime.now(UTC), self._batches.refusals.get(batch.id)
        said, waited = batch.platform_status or "unlisted", now - batch.updated_at
        reason = f"Batch {batch.id} in {self._dataset} is {batch.status} ({said}). {refusal or ''}"
        reason, is_forbidden = reason.strip(), refusal and refusal.status == 403
        if not (is_forbidden or said == STALLED or waited > OVERDUE):
            wait = min(max(waited / 4, _SOONEST_LOOK), _LATEST_LOOK)
            self._findings.wait(day, reason, batch.pieces, now + wait)
            return
        if not batch.platform_status:
            advice = f"If the dataset does not have it, run: {self._command(day)}"
        elif batch.status == BatchStatus.WITHDRAWING:
            advice = "Delete it in Platform, or ask Adobe about it."
        else:
            advice = "Ask Adobe about it."
        danger = "Its events might arrive twice, so they are not sent again."
        self._findings.fault(day, f"{reason} {danger} {advice}")

    def _sent_by_another(self, others: Mapping[str, str]) -> str:
        return (
            f"Another store has sent this report suite's date to {self._dataset}, in"
            f" {listed(sorted(others), 3)}, so its events would arrive twice. Use another dataset"
            f" or a later `since`. If this store replaces that one, give the target"
            f" `sender: {min(others.values())}`."
        )

    def _advice(self, day: date) -> str:
        return (
            f"`watcherctl dataflows {self._lineage.app.name}` has Platform's reasons. Mend the"
            f" cause, then run: {self._command(day)}"
        )

    def _command(self, day: date) -> str:
        app, name = self._lineage.app.name, self._publish.name
        return f"watcherctl run {app} --process publish:{name} --from {day} --to {day}"


def _may_be_uncompleted(batch: PlatformBatch) -> bool:
    """Says whether a step may have been cut short between a batch's last file and its signal."""
    return batch.status == BatchStatus.INGESTING and batch.platform_status == LOADING


def _hold_exactly(batches: Iterable[PlatformBatch], pieces: Pieces) -> bool:
    """Says whether batches hold just the pieces' events, even if from other deliveries."""
    digests = [Measure(int(key, 16)) for one in batches for key in one.pieces.values()]
    return total(digests).digest == total(pieces.values()).digest


def _overlaps(period: str, others: Collection[str]) -> bool:
    return any(map(Period.from_key(period).overlaps, map(Period.from_key, others)))


def _changed(batch: PlatformBatch, pieces: Pieces) -> set[str]:
    """Returns the periods whose events in the batch are not those in the table."""
    return {p for p, key in batch.pieces.items() if p not in pieces or pieces[p].key != key}


def _in_batches(pieces: Pieces) -> Iterator[Pieces]:
    """Splits pieces into as few batches as keep within an hour's bytes. A piece is never split."""
    batch: Pieces = {}
    for period, piece in sorted(pieces.items()):
        if batch and total([*batch.values(), piece]).size > limits.BYTES_PER_HOUR:
            yield batch
            batch = {}
        batch[period] = piece
    yield batch


def _described(batch: PlatformBatch) -> str:
    """Names a batch and its errors by their codes, which unlike their texts quote no hit."""
    codes = listed(list(dict.fromkeys(one.code for one in batch.errors))) or batch.platform_status
    return f"{batch.id} ({codes})"
