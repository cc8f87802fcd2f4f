"""Work that rewrites tables and deletes files, with no source to load them from again."""

import shutil
from collections import Counter
from typing import ClassVar

from tests.crashes.act import Act
from tests.crashes.acts.loading import DAYS, deliver
from tests.crashes.acts.outputs import published_files
from tests.crashes.reader import read, stray_files
from tests.support.privacy import ADDRESS, EMAIL, MARKS, cut_short, files_holding, her_hit, hit
from tests.support.unmerging import split_files
from watcherd.contract.access import Credentials
from watcherd.contract.places import Place
from watcherd.contract.privacy import keyed_hash
from watcherd.demo.packing import write_delivery
from watcherd_jobs.lake import Lake

DAY = DAYS[0]
HERS, OTHERS = 3, 4


class Private(Act):
    """A visitor is in every table, in development's, and in published files."""

    def prepare(self):
        self.site.app["connector"] = {"profile": {}}
        self.site.app["publish"] = {"copy": {"tables": "event"}}
        self.send(OTHERS)
        self.rig.work_off()
        self.rig.queue("run", "web", "--period", DAY.key, "--dev", "--process", "loader,event")
        self.rig.work_off()
        shutil.rmtree(self.site.feed)
        self.site.feed.mkdir()

    def send(self, others):
        """Hers come first, so that the others' positions shift."""
        hers = [her_hit(DAY, n, post_evar5="" if n else EMAIL) for n in range(HERS)]
        rejects = [cut_short(her_hit(DAY, 8)), cut_short(hit(DAY, 9))]
        rest = [hit(DAY, 10 + n) for n in range(others)]
        write_delivery(self.site.feed, "shop", DAY, [*hers, *rejects, *rest], parts=2)

    def outcome(self):
        outcome = super().outcome()
        outcome.tables |= published_files(self.rig.store)
        return outcome

    def leaks(self, marks):
        folders = (self.rig.store, self.rig.state)
        return [f"{file} holds her" for one in folders for file in files_holding(one, marks)]


class Erase(Private):
    kills: ClassVar = {
        "job": "^after .*: (commit|put .parquet|write aa_tb_(event|session)/_builds)"
        "|^after (erase|purge): .*(_raw|event|erase|deliveries|its end)",
        "daemon": "^after (erase: commit aa_tb_raw|(erase|purge): .*its end|transaction settle)",
        "power": "^after (erase: (commit|result of its end)|purge: result of its end)",
    }

    def prepare(self):
        super().prepare()
        holders = {path.split("/")[0] for path in files_holding(self.rig.store)}
        assert len(holders) == 10, holders  # eight tables, _dev and published
        self.rig.queue("erase", "--column", "evar5", EMAIL, "--yes")

    def may_show(self, table):
        """Until a table is built again, its other rows stay as they were."""
        rows = self.before.tables[table].items()
        others = Counter({row: n for row, n in rows if not any(mark in row for mark in MARKS)})
        return [*super().may_show(table), others]

    def faults(self):
        """It goes on to a resend that has her hits again, and one more of someone else."""
        faults = self._faults_with(OTHERS)
        self.send(OTHERS + 1)
        self.rig.begin()
        self.rig.work_off()
        return faults + [f"after a resend, {fault}" for fault in self._faults_with(OTHERS + 1)]

    def _faults_with(self, others):
        tables = ("raw", "event", "product", "session", "visitor", "xdm", "profile")
        return self.leaks(MARKS) + self.wrong_counts(rejects=1, **dict.fromkeys(tables, others))


class Scrub(Private):
    kills: ClassVar = {
        "job": "^after (scrub: (?!result of its start)|purge: .*(event|its end))",
        "daemon": "^after scrub: (commit aa_tb_raw|result of its end)",
        "power": "^after scrub: (commit|result of its end)",
    }
    key = "a key for the tests alone"

    def prepare(self):
        super().prepare()
        (key_file := self.site.folder / "key").write_text(self.key)
        self.site.app["privacy"] = {
            "drop": ["evar5"],
            "hash": ["ip"],
            "key": f"${{file:{key_file}}}",
        }
        self.rig.do("deploy", "web", "--yes")
        self.rig.queue("scrub", "web", "--yes")

    def faults(self):
        addresses = [row["ip"] for row in read(self.rig.store, "aa_tb_raw")]
        is_hashed_once = addresses.count(keyed_hash(self.key, ADDRESS)) == HERS
        return [
            *self.leaks((ADDRESS, EMAIL)),
            *self.wrong_counts(raw=HERS + OTHERS, event=HERS + OTHERS, rejects=2),
            *([] if is_hashed_once else [f"tb_raw has the addresses {addresses}"]),
        ]


class Maintain(Act):
    """Retention drops the older day, the newer is merged, and vacuum deletes at once."""

    kills: ClassVar = {
        "job": "^after maintain: |^before maintain: commit",
        "daemon": "^after (maintain: (commit|result of its end)|transaction)",
        "power": "^after maintain: (commit|vacuum aa_tb_(raw|event)|write|result of its end)",
    }

    def prepare(self):
        self.site.app["keep_versions"] = "0s"
        self.site.app["retention"] = dict.fromkeys(("tb_raw", "tb_rejects", "tb_event"), "2d")
        deliver(self.rig, DAYS[0], 4)
        deliver(self.rig, DAYS[1], 6, parts=3)  # old enough to be merged
        self.rig.work_off()
        split_files(Lake(Place.local(self.rig.store), Credentials()), "aa_tb_event")
        assert len(self._event_files()) > 2
        self.rig.ask("update apps set maintained_at = datetime('now', '-25 hours')")

    def outcome(self):
        outcome = super().outcome()
        records = self.rig.store.glob("_watcherd/aa/dropped.json")
        outcome.tables["what retention dropped"] = Counter(one.read_text() for one in records)
        return outcome

    def faults(self):
        records = list(self.rig.store.glob("_watcherd/aa/deliveries/*"))
        return [
            *self.wrong_counts(raw=6, rejects=1, event=6, product=10, session=10, visitor=10),
            *(f"{file} was not deleted" for file in stray_files(self.rig.store)),
            *([] if len(self._event_files()) == 1 else ["tb_event was not merged"]),
            *([] if len(records) == 1 else [f"the deliveries' records are {records}"]),
        ]

    def _event_files(self):
        return list(self.rig.store.glob("aa_tb_event/*=*/**/*.parquet"))
