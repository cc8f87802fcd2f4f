"""Deliveries are loaded, and the default tables built."""

import shutil
from datetime import UTC, datetime, timedelta
from typing import ClassVar

from tests.crashes.act import Act
from tests.support.servers import put_on_disk
from tests.support.site import page_views
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period

FIRST = datetime.now(UTC).date() - timedelta(days=3)
DAYS = [Period(FIRST + timedelta(days=n)) for n in range(3)]
# Hits by day. Every delivery also has a row that cannot be read.
FIRST_HITS, RESENT_HITS = {DAYS[0]: 4}, {DAYS[0]: 6, DAYS[2]: 5}
IN_DAEMON = r"^\w+ \w+( |$)"  # a job's points start with its step and a colon


def deliver(rig, period, count, **options):
    """Each count has a price and an hour of its own, so no row of a resend is an old one."""
    hits = page_views(
        Period(period.day, count),
        count,
        post_event_list="1",
        post_product_list=f";hat;1;{count}.50",
    )
    return write_delivery(rig.site.feed, "shop", period, [*hits, b"cut\tshort\n"], **options)


class Loading(Act):
    """Each of its rounds of deliveries but the last is loaded beforehand."""

    rounds = (FIRST_HITS, RESENT_HITS)

    def prepare(self):
        for hits in self.rounds[:-1]:
            self.send(hits)
            self.rig.work_off()
        self.send(self.rounds[-1])

    def send(self, hits):
        for period, count in hits.items():
            deliver(self.rig, period, count)

    def faults(self):
        hits, built = self.rounds[-1], ("event", "product", "session", "visitor")
        counts = dict.fromkeys(("raw", *built), sum(hits.values()))
        return self.wrong_counts(rejects=len(hits), **counts) + self.faults_of_tb_loads(*built)


class Resend(Loading):
    """A resend beside a new day, with a user's script before the app and another after it."""

    # Where another process dies, "before" is only the "after" of the step before.
    kills: ClassVar = {"job": r"^\w+ \w+: ", "daemon": f"^after|{IN_DAEMON}", "power": "^after"}

    def prepare(self):
        script = {"script": {"path": "script.py"}}
        self.site.settings["jobs"] = {
            "on_firing": script | {"triggers": [{"watcher": "shop"}]},
            "on_success": script | {"triggers": [{"app": "web"}]},
        }
        super().prepare()

    def faults(self):
        return super().faults() + ([] if self.rig.mailbox.saying("built") else ["no email came"])


class FirstLoad(Resend):
    """It differs from the resend only in that it creates the state and the tables."""

    rounds = (FIRST_HITS,)
    kills: ClassVar = {
        "job": ": commit",
        "daemon": f"^after .*: commit|{IN_DAEMON}",
        "power": r"^after (.*: commit|\w+( |$))",
    }


class Swap(Loading):
    """A daily file of `history` takes the place of a day's only two hours."""

    kills: ClassVar = {"job": "loader|: commit", "daemon": "^after .*(commit|result|record_poll)"}

    def prepare(self):
        self.site.watcher |= {"frequency": "hourly", "complete_day": False, "late_after": None}
        day, late = DAYS[1].day, page_views(Period(DAYS[0].day, 23), 1)
        for hour, hits in ((0, late), (1, [])):
            period = Period(day, hour)
            write_delivery(self.site.feed, "shop", period, page_views(period, 2) + hits)
        self.rig.work_off()
        self.site.watcher["history"] = {"path": ""}
        write_delivery(self.site.feed, "shop", Period(day), page_views(Period(day, 1), 5) + late)

    def faults(self):
        built = ("event", "session", "visitor")
        counts = self.wrong_counts(raw=7, **dict.fromkeys(built, 6))
        return counts + self.faults_of_tb_loads(*built)


class Landing(Loading):
    """From FTP, which Spark cannot read, so the daemon copies each file into the store."""

    kills: ClassVar = {
        "job": "^after loader: (commit|result)",
        "daemon": "landing|^after loader: (commit|result)",
        "power": "^after .*landing",
    }

    def send(self, hits):
        super().send(hits)
        server, path = self.servers("ftp"), self.rig.name
        server.upload(self.site.feed, path)
        self.site.settings["connections"]["drop"] = server.entry
        self.site.watcher["path"] = path

    def faults(self):
        left = self.rig.store.glob("_watcherd/aa/landing/**/*")
        return super().faults() + [f"{path.name} stays landed" for path in left if path.is_file()]


class Bucket(Loading):
    """The store is on an S3 emulator. It is judged by a copy in the rig's own store."""

    kills: ClassVar = {
        "job": ": commit",
        "daemon": "^after (.*commit aa_tb_raw|visitor: result of its end)",
    }

    def prepare(self):
        from tests.support.servers.s3 import client

        self.server = self.servers("s3")
        self.s3, self.bucket = client(self.server.entry), {"Bucket": self.server.entry["bucket"]}
        self.site.settings["connections"]["bucket"] = self.server.entry
        self.site.settings["stores"]["lake"] = {"connection": "bucket", "location": self.rig.name}
        super().prepare()

    def outcome(self):
        shutil.rmtree(self.rig.store, ignore_errors=True)
        for key in (key for key in self._keys() if not key.endswith("/")):
            content = self.s3.get_object(**self.bucket, Key=key)["Body"].read()
            put_on_disk(self.rig.store, key.partition("/")[2], content)
        return super().outcome()

    def restore(self):
        super().restore()
        objects = [{"Key": key} for key in self._keys()]
        self.s3.delete_objects(**self.bucket, Delete={"Objects": objects})
        self.server.upload(self.rig.store, self.rig.name)

    def _keys(self):
        listing = self.s3.list_objects_v2(**self.bucket, Prefix=f"{self.rig.name}/")
        return [one["Key"] for one in listing["Contents"]]
