import shutil
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from tests.crashes.stand_in import StandIn
from tests.support.in_process import in_process
from tests.support.privacy import her_hit, hit
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.state.tables import AppRow

TABLES = ("tb_raw", "tb_event", "tb_product", "tb_session", "tb_visitor")


class Shop:
    """A site with a daily feed. Day 1 is 2 March, and each hit is a visitor's order of 10."""

    def __init__(self, site):
        self.site, self.lake, self._sent = site, site.folder / "lake", 0
        site.watcher["frequency"] = "daily"

    def __getattr__(self, name):
        return getattr(self.site, name)

    @staticmethod
    def date(number):
        return date(2026, 3, 1 + number)

    def send(self, number, count=3, *, late_for=None, with_her=False):
        period = Period(self.date(number))
        hits = [hit(period, n) for n in range(count)]
        hits += [hit(Period(self.date(late_for)), 50)] if late_for else []
        hits += [her_hit(period, 40)] if with_her else []
        self._sent += 1
        sent_at = datetime(2026, 4, 1, tzinfo=UTC) + timedelta(minutes=self._sent)
        columns = list(hit(period, 0))
        write_delivery(self.feed, "shop", period, hits, columns=columns, sent_at=sent_at)

    def load(self, *numbers, **options):
        for number in numbers:
            self.send(number, **options)
        assert self.once(), self.do("runs")

    def expire(self):
        for file in self.feed.iterdir():
            file.unlink()

    def column(self, table, name, prefix="aa"):
        folder = self.lake / f"{prefix}_{table}"
        if not (folder / "_delta_log").exists():
            return []
        return pl.scan_delta(folder).select(name).collect()[name].to_list()

    def counts(self, number, tables=TABLES):
        """The different numbers of rows that those tables have on a day."""
        columns = (self.column(t, "hit_date" if t == "tb_raw" else "event_date") for t in tables)
        return {days.count(self.date(number)) for days in columns}

    def why_not(self, number, app="web"):
        """Empty if the day is ready."""
        reply = self.ctl("wait", app, "--date", self.date(number), "--timeout", "0")
        assert reply.code in (0, 1), reply
        return " ".join(reply.err.split())

    def run(self, number, *options):
        day = self.date(number)
        return self.ctl("run", "web", "--from", day, "--to", day, "--yes", *options)

    def incidents(self):
        return [
            one["key"] for one in self.json("status")["incidents"] if "timed_out" not in one["key"]
        ]

    def keep(self, name):
        return shutil.copytree(self.folder / name, self.folder / f"{name}.kept", dirs_exist_ok=True)

    def put_back(self, name):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        shutil.copytree(self.folder / f"{name}.kept", self.folder / name)

    def export_when_built(self):
        (self.folder / "export.py").touch()
        self.use_script_as_spark_submit("exit 0")
        self.settings["jobs"] = {
            "web": {"app": "web", "triggers": {"watcher": "shop"}},
            "export": {"script": {"path": "export.py"}, "triggers": {"app": "web"}},
        }

    def exports(self):
        return len(self.json("runs", "--job", "export"))

    def keep_up(self):
        with self.workspace.state.writing() as session:
            session.get(AppRow, "web").maintained_at -= timedelta(days=2)
        assert self.once()

    def hash_addresses(self):
        self.app["privacy"] = {"hash": ["ip"], "key": "${PRIVACY_KEY}"}


@pytest.fixture(autouse=True)
def privacy_key(monkeypatch):
    monkeypatch.setenv("PRIVACY_KEY", "a long and random key")


@pytest.fixture
def shop(site):
    with in_process(StandIn()):
        yield Shop(site)


@pytest.fixture
def sql_shop(site, spark):
    with in_process(spark):
        yield Shop(site)
