"""Random orders of hours, daily files and mishaps, on days that have both kinds of delivery.

The model is the manual's rule. A day comes from its hours if they are whole, and else from its
daily file. Every late hit that any loaded delivery carries counts once.
"""

import random
import shutil
from collections import Counter
from contextlib import closing
from datetime import date, timedelta

import pytest

from tests.crashes.figures import only_in_full
from tests.crashes.stand_in import StandIn
from tests.model.installation import Installation
from tests.model.model import Delivery, Hit, Settings
from tests.support.in_process import cancelling_before, in_process
from watcherd.operations.runs import control
from watcherd.operations.runs.readiness import readiness

HOURS = (0, 23)  # the others are quiet
MISHAPS = ("poll", "damage", "lose_state", "lose_store", "back_up", "restore", "interrupt")


class Play:
    def __init__(self, folder, seed):
        self.random, self.story = random.Random(seed), []
        self.days = [date.today() - timedelta(days=n) for n in ((4, 3), (9, 8))[seed % 2]]
        self.site = Installation(folder, "hourly")
        self.site.edit(Settings(product=False, visitor=False))
        self.site.watcher |= {"history": {"path": ""}, "complete_day": seed % 3 > 0}
        self.sent, self.damaged, self.count = {}, set(), 0
        for day in self.days:
            for hour in range(1, 23):
                self.site.send(Delivery(0, day, hour, ()))

    def send(self, day, hour):
        """Both kinds carry one late hit in common, and each has one that the other lacks."""
        self.count += 1
        base, evening = day.toordinal() * 100, day - timedelta(days=1)
        own = [(base + h, day, h) for h in HOURS if hour in (None, h)]
        late = [(base + 50, evening, 23), (base + (51 if hour is None else 52), evening, 23)]
        hits = [Hit(n, n % 7, d, h, 10, False) for n, d, h in own + late * (not hour)]
        self.sent[day, hour] = Delivery(self.count, day, hour, tuple(hits))
        self.site.send(self.sent[day, hour])
        self.damaged.discard((day, hour))
        self.story.append(f"delivery {self.count} of {self.sent[day, hour].period}")

    def play(self):
        periods = [(day, hour) for day in self.days for hour in (*HOURS, None)]
        for period in self.random.sample(periods, 6) + self.random.sample(periods, 2):
            self.send(*period)
            if self.random.random() < 0.5:
                self.story.append(mishap := self.random.choice(MISHAPS))
                getattr(self, mishap)(*period)
            if self.random.random() < 0.6:
                self.settle()
        for period in sorted(self.damaged, key=str):
            self.send(*period)
        self.settle()
        assert all(readiness(self.site.workspace, "web", day).ready for day in self.days)

    def poll(self, *_):
        self.site.do("poll", "shop")

    def damage(self, day, hour):
        stamp = f"{day}" if hour is None else f"{day:%Y%m%d}-{hour:02}0000"
        part = self.site.feed / f"01-shop_{stamp}.tsv.gz"
        part.write_bytes(bytes(part.stat().st_size))
        self.damaged.add((day, hour))

    def lose_state(self, *_):
        if (self.site.folder / "state").exists():
            self.site.lose_state()

    def lose_store(self, *_):
        shutil.rmtree(self.site.folder / "lake_a", ignore_errors=True)

    def back_up(self, *_):
        self.settle()
        shutil.rmtree(self.site.folder / "kept", ignore_errors=True)
        if (self.site.folder / "lake_a").exists():
            shutil.copytree(self.site.folder / "lake_a", self.site.folder / "kept")

    def restore(self, *_):
        if (self.site.folder / "kept").exists():
            self.lose_store()
            shutil.copytree(self.site.folder / "kept", self.site.folder / "lake_a")

    def interrupt(self, *_):
        """Cancels a run between its tables, and tries it again."""
        step = self.random.choice(("event", "session"))
        with cancelling_before(step, lambda run: control.cancel(self.site.workspace, run)) as ended:
            self.site.once()
        self.check()
        for run in ended:
            self.site.ctl("retry", run)

    def settle(self):
        self.story.append("watcherd --once")
        # Damage is found by a run, and the next poll turns the day to its other source.
        for _ in range(3 if self.damaged else 1):
            self.site.once()
            self.check()
        for day in self.days:
            has_source = self.source_of(day) and all(day != one for one, _ in self.damaged)
            answer = readiness(self.site.workspace, "web", day)
            assert answer.ready or not has_source, answer.reasons

    def source_of(self, day):
        hours = [self.sent[day, hour] for hour in HOURS if (day, hour) in self.sent]
        return hours if len(hours) == len(HOURS) else [*filter(None, [self.sent.get((day, None))])]

    def check(self):
        site = self.site
        raw = site.rows("lake_a", "aa_tb_raw", "period", "hit_date", "post_pagename")
        events = site.rows("lake_a", "aa_tb_event", "event_date", "page_name", "cust_field1")
        sessions = site.rows("lake_a", "aa_tb_session", "event_date", "revenue")
        assert max(Counter(hit for _, hit, _ in events).values(), default=1) == 1
        for day in self.days:
            kinds = {len(period) for period, on, _ in raw if on == day and period[:10] == str(day)}
            assert len(kinds) <= 1, f"tb_raw has {day} from both sources"
            if not readiness(site.workspace, "web", day).ready:
                continue
            found = {int(hit): int(number) for on, hit, number in events if on == str(day)}
            assert sum(amount for on, amount in sessions if on == str(day)) == 10 * len(found)
            own = {hit: number for hit, number in found.items() if hit // 100 == day.toordinal()}
            assert len(own) == len(HOURS), f"{day} is ready, with {own}"
            if all(day != one for one, _ in self.damaged):
                source = self.source_of(day)
                assert own == {h.number: d.number for d in source for h in d.hits if h.day == day}
                sent = (one for one in self.sent.values() if one.day == day)
                late = {hit.number for one in sent for hit in one.late_hits()}
                assert late <= {int(hit) for _, hit, _ in events}, f"{day} lacks late hits"


@only_in_full
@pytest.mark.parametrize("seed", range(30))
def test_a_day_comes_from_one_source_in_any_order(tmp_path, seed):
    play = Play(tmp_path / "site", seed)
    try:
        with closing(play.site), in_process(StandIn()):
            play.play()
    except BaseException as error:
        error.add_note("\n".join(play.story))
        raise
