"""A feed's life, with seeded faults, against the real ledger, queue and outbox.

The bucket, the clock, the job and the mail server are simulated. What must come of it all is
worked out from the plan of deliveries alone.
"""

import asyncio
import hashlib
import random
from collections import Counter, defaultdict
from contextlib import ExitStack, asynccontextmanager, suppress
from datetime import UTC, date, datetime, time, timedelta
from types import SimpleNamespace
from unittest import mock
from zoneinfo import ZoneInfo

from sqlalchemy import event, select
from sqlalchemy.exc import OperationalError

from tests.support.memory_bucket import MemoryBucket, files_of
from watcherd import clock
from watcherd.connections.base import SourceError
from watcherd.contract.inventory import Inventory, StoredDay
from watcherd.contract.result import (
    DayTotals,
    DeliveryOutcome,
    EnrichFigures,
    LoaderFigures,
    Result,
    StepResult,
)
from watcherd.daemon.clock_jumps import note_time
from watcherd.feeds.period import Period
from watcherd.notify.channels import sending
from watcherd.notify.channels.message import SendError
from watcherd.notify.outbox import send_outbox
from watcherd.runs.execute.ending import Ending
from watcherd.runs.execute.settling import settle
from watcherd.runs.queue.claiming import claim, next_run
from watcherd.runs.spark.specs import app_spec
from watcherd.runs.store.inventories import empty_inventory
from watcherd.state.database import StateError
from watcherd.state.retention import forget_before
from watcherd.state.tables import AppRow, OutboxRow, RunRow
from watcherd.watching import polling

ZONE = ZoneInfo("America/New_York")
STEP = timedelta(hours=6)
SOURCE_KEEPS = timedelta(days=13)
CALM = timedelta(days=11)  # after the last day, for what is late and resent
# How often each begins, by step, and the most steps that it lasts.
OUTAGES = {"source down": (0.02, 9), "store down": (0.02, 9), "smtp down": (0.02, 12)}
OUTAGES |= {"clock ahead": (0.01, 4), "clock behind": (0.01, 4), "daemon down": (0.01, 18)}


def hours_of(day):
    """Those that a wall clock shows: 23 in spring, and the same 24 names in autumn."""
    start = datetime.combine(day, time(), ZONE).astimezone(UTC)
    ends = {}
    for n in range(25):
        local = (start + timedelta(hours=n)).astimezone(ZONE)
        if local.date() == day:
            ends[Period(day, local.hour)] = start + timedelta(hours=n + 1)
    return ends


class Year:
    def __init__(self, site, first: date, days: int, seed: int):
        self.random, self.faults = random.Random(seed), Counter()
        self.days = [first + timedelta(days=n) for n in range(days)]
        self.now = datetime.combine(first, time(), ZONE).astimezone(UTC)
        self.calm_from = self.now + timedelta(days=days)
        self.bucket, self.outages, self.skew = MemoryBucket(), {}, timedelta()
        self.uploads = []  # when, name, content
        self.versions = defaultdict(list)  # by period: when each was whole, and its digest
        self.fingerprints, self.loads_by_month = {}, Counter()
        self.stored, self.loads_settled, self.scripts = {}, Counter(), Counter()
        self.queued_mail, self.mail, self.wrongs = set(), Counter(), []
        for day in self.days:
            for period, end in hours_of(day).items():
                self._plan(period, end)
        self.uploads.sort(key=lambda upload: upload[0], reverse=True)
        self.workspace = site.workspace
        self.state, self.config = self.workspace.state, self.workspace.config

    def befalls(self, fault, chance):
        happens = self.now < self.calm_from and self.random.random() < chance
        self.faults[fault] += happens
        return happens

    def _plan(self, period, end):
        def hours(most):
            return timedelta(hours=self.random.uniform(0.1, most))

        if self.befalls("an hour never comes", 0.004):
            return
        at = end + hours(72 if self.befalls("an hour is late", 0.01) else 2)
        for version in range(1 + self.befalls("an hour is resent", 0.01)):
            hits = f"{period} {'v' * version}".encode()
            files = list(files_of(period, hits=hits).items())
            if self.befalls("a manifest comes before its files", 0.02):
                files.reverse()
            if self.befalls("an upload is seen half done", 0.02):
                self.uploads.append((at, files[1][0], files[1][1][:3]))
                at += hours(9)
            for name, content in files:
                self.uploads.append((at := at + timedelta(seconds=1), name, content))
            self.versions[period].append((at, hashlib.md5(hits).hexdigest()))
            at += timedelta(hours=1) + hours(150)

    def live(self):
        the_time = SimpleNamespace(now=lambda zone: self.now + self.skew)
        event.listen(self.state.engine, "commit", self._fail_commits)
        event.listen(self.state.engine, "checkout", _never_wait_for_the_disk)
        with ExitStack() as patches:
            patches.enter_context(mock.patch.object(clock, "datetime", the_time))
            patches.enter_context(mock.patch.object(polling, "open_connection", self._connect))
            patches.enter_context(mock.patch.object(sending, "send", self._send))
            while self.now < self.calm_from + CALM:
                self.now += STEP
                self._upload()
                self._turn_outages()
                if "daemon down" not in self.outages:
                    with suppress(StateError):
                        asyncio.run(self._step())

    def _upload(self):
        while self.uploads and self.uploads[-1][0] <= self.now:
            at, name, content = self.uploads.pop()
            self.bucket.put(name, content, modified=at)
        if self.now.hour < 6:
            self.bucket.remove(f"{self.now - SOURCE_KEEPS:_%Y%m%d}")

    def _turn_outages(self):
        self.outages = {name: left - 1 for name, left in self.outages.items() if left > 1}
        for name, (chance, longest) in OUTAGES.items():
            if name not in self.outages and self.befalls(name, chance):
                self.outages[name] = self.random.randint(1, longest)
        ahead, behind = ("clock ahead" in self.outages), ("clock behind" in self.outages)
        self.skew = timedelta(days=90) * (ahead - behind)

    def _fail_commits(self, connection):
        if self.befalls("a transaction dies", 0.02):
            raise OperationalError("COMMIT", None, Exception("disk I/O error"))

    @asynccontextmanager
    async def _connect(self, settings):
        if "source down" in self.outages:
            raise SourceError("The bucket is down.")
        yield self.bucket

    async def _send(self, config, channel, envelope, recipients):
        if "smtp down" in self.outages:
            raise SendError("The mail server is down.")
        self.mail[envelope.id] += 1
        return {}

    async def _step(self):
        await self.state.write(note_time, clock.utc_now())
        await polling.poll(self.state, self.config, "shop")
        while await self._run_next():
            pass
        with self.state.reading() as session:
            self.queued_mail.update(session.scalars(select(OutboxRow.message_id)))
        await send_outbox(self.state, self.config)
        if self.now.hour < 6:
            forget_before(self.state, clock.utc_now() - self.config.keep_runs)

    async def _run_next(self):
        now = clock.utc_now()
        with self.state.writing() as session:
            for run in session.scalars(select(RunRow).filter_by(status="running")).all():
                settle(session, self.config, run.id, Ending(), now, patient=True)
            run = next_run(session, self.config, now, None, (), ())
            claimed = run and claim(session, self.config, run, now, early=False)
        if not claimed:
            return False
        ending = self._do(claimed, now)
        with self.state.writing() as session:
            settle(session, self.config, run.id, ending, now, patient=True)
        done = {step.name: step.figures for step in ending.result.steps} if ending.result else {}
        for outcome in done["loader"].deliveries if "loader" in done else ():
            self.loads_settled[outcome.period, outcome.fingerprint] += 1
        if "script" in done:
            self.scripts.update(map(date.fromisoformat, run.dates))
        return True

    def _do(self, claimed, now):
        if "store down" in self.outages and claimed.run.app:
            return Ending(fault="The store is down.")
        with self.state.reading() as session:
            known = session.get(AppRow, "web").months or {}
        spec = SimpleNamespace(app=app_spec(self.config, "web"), known_months=known)
        fault, steps = None, []
        for name in claimed.steps:
            figures = self._figures(name, claimed)
            if claimed.run.app and self.befalls("a job dies after a commit", 0.03):
                fault = "spark-submit was killed."
                break
            steps.append(StepResult(name=name, status="succeeded", started_at=now, figures=figures))
        inventory = self._inventory(known) if claimed.run.app else None
        result = Result(run_id=claimed.run.id, steps=tuple(steps), inventory=inventory)
        return Ending(spec=spec, result=result, fault=fault)

    def _inventory(self, known):
        """The simulated store has no tables to mark, and builds whatever it has loaded."""
        months = {month: str(count) for month, count in self.loads_by_month.items()}
        changed = tuple(month for month in months if known.get(month) != months[month])
        days = {
            day: StoredDay(fingerprints=own, loads=own)
            for day, own in self.fingerprints.items()
            if str(day).startswith(changed)
        }
        marks = empty_inventory(self.config.apps["web"]).marks
        return Inventory(marks=marks, months=months, days=days)

    def _figures(self, step, claimed):
        if step == "loader":
            return LoaderFigures(deliveries=tuple(map(self._load, claimed.deliveries)))
        if step in self.config.apps["web"].enrich:
            days = {Period.from_key(key).day: DayTotals() for key in claimed.run.periods}
            return EnrichFigures(table=step, days=days)
        return None

    def _load(self, delivery):
        period, digest = delivery.period, delivery.data_files[0].md5
        hours = [self.versions.get(hour) for hour in hours_of(period.day)]
        if not all(versions and versions[0][0] <= self.now for versions in hours):
            self.wrongs.append(f"{period} was loaded before its day was whole")
        status = "unchanged" if self.stored.get(period) == digest else "loaded"
        self.stored[period] = digest
        self.fingerprints.setdefault(period.day, {})[period.key] = delivery.fingerprint
        self.loads_by_month[period.key[:7]] += 1
        return DeliveryOutcome(period=period.key, fingerprint=delivery.fingerprint, status=status)


def _never_wait_for_the_disk(connection, *_):
    connection.execute("PRAGMA synchronous = OFF")
