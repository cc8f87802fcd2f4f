"""A piece of the daemon's work, and whether a disturbed run of it ends as an undisturbed one."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import ClassVar

from tests.crashes.reader import LOADS, read


@dataclass
class Findings:
    figures: Counter = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)


class Act:
    # By victim, a pattern for the points at which it is killed.
    kills: ClassVar[dict[str, str]]

    def __init__(self, rig, servers):
        self.rig, self.site, self.servers = rig, rig.site, servers
        self.site.watcher |= {"frequency": "daily", "timezone": "UTC", "timeout": "30d"}

    def prepare(self):
        """Plays what comes before, and leaves the act's own work for the next daemon."""
        raise NotImplementedError

    def faults(self):
        """Of the ending, by the act's own rules: the undisturbed run must pass them too."""
        raise NotImplementedError

    def outcome(self):
        return self.rig.outcome()

    def restore(self):
        self.rig.restore()

    def may_show(self, table):
        """What a version of the table may hold."""
        return [self.before.tables.get(table), self.after.tables[table]]

    def rehearse(self):
        self.prepare()
        self.before = self.outcome()
        self.rig.save()
        self.rig.begin()
        self.rig.work_off()
        self.points = list(dict.fromkeys(self.rig.noted("point")))
        self.after = self.outcome()
        assert {status for _, _, status, *_ in self.after.runs} == {"succeeded"}, self.rig.log
        assert not (faults := self.compare().faults), faults
        return self

    def points_for(self, victim):
        return [point for point in self.points if re.search(self.kills[victim], point)]

    def play(self, armed, mutation=None):
        self.restore()
        self.rig.begin(armed, mutation)
        try:
            self.rig.work_off()
            missed = armed.keys() - set(self.rig.noted("fired"))
            findings = self.compare()
        finally:
            self.rig.stop()
            self.rig.end_jobs()
        findings.faults += [f"never reached: {point}" for point in missed]
        return findings

    def compare(self):
        rig, found, wanted = self.rig, self.outcome(), self.after
        findings = compare_tables(found, wanted)
        rig.reader.look()
        halves = [
            f"a reader saw half a commit: {table} version {version}"
            for (table, version), rows in rig.reader.seen.items()
            if rows not in self.may_show(table)
        ]
        findings.figures.update(
            {
                "table versions read meanwhile": len(rig.reader.seen),
                "table versions with half a commit": len(halves),
                "emailed notices lost": (wanted.notices - found.notices).total(),
                "emails repeated": found.repeats,
            }
        )
        findings.faults += halves
        for what in ("runs", "notices", "totals"):
            if getattr(found, what) != getattr(wanted, what):
                findings.faults.append(
                    f"{what} differ:\n{getattr(found, what)}\nfrom\n{getattr(wanted, what)}"
                )
        findings.faults += [f"a second writer: {one}" for one in rig.noted("orphan")]
        findings.faults += self.faults()
        return findings

    def wrong_counts(self, **wanted):
        """Of rows, by table."""
        found = {name: len(read(self.rig.store, f"aa_tb_{name}")) for name in wanted}
        return [] if found == wanted else [f"the tables have {found} rows, not {wanted}"]

    def faults_of_tb_loads(self, *tables):
        """It has a row for each commit, so a crash may add some. Its newest must be true."""
        rows = sorted(read(self.rig.store, LOADS), key=lambda row: row["table_version"])
        commits = Counter((r["table_name"], r["event_date"], r["table_version"]) for r in rows)
        newest = {(row["table_name"], row["event_date"]): row["row_count"] for row in rows}
        counts = {
            table: sum(count for (name, _), count in newest.items() if name == f"aa_tb_{table}")
            for table in tables
        }
        return [
            *(f"tb_loads repeats {commit}" for commit, times in commits.items() if times > 1),
            *(f"by tb_loads, {fault}" for fault in self.wrong_counts(**counts)),
        ]


def compare_tables(found, wanted):
    findings = Findings()
    for table in sorted({*found.tables, *wanted.tables}):
        has, needs = (one.tables.get(table, Counter()) for one in (found, wanted))
        lost, doubled = (needs - has).total(), (has - needs).total()
        findings.figures.update({"rows lost": lost, "rows doubled or wrong": doubled})
        if lost or doubled:
            findings.faults.append(f"{table}: {lost} rows lost, {doubled} too many")
    return findings
