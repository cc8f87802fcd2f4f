"""The steps of a sequence. Each is done to an installation and to the model, and then checked."""

import random
import shutil
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from datetime import date, timedelta

from tests.model.checks import Checker, expect
from tests.model.installation import STORES, Installation, visitor_id
from tests.model.model import Delivery, Hit, Model, Settings, Store
from tests.support.in_process import cancelling_before
from watcherd.operations.runs import control

# With how often each is drawn.
ORDINARY = {
    "deliver": 4,
    "resend": 3,
    "late_hit": 3,
    "shrink": 1,
    "accept": 1,
    "skip": 1,
    "expire": 2,
    "deploy": 5,
    "roll_back": 3,
    "roll_back_privacy": 1,
    "run": 2,
    "run_one_process": 2,
    "drop_and_replace": 1,
    "erase": 2,
    "scrub": 1,
    "cancel_queued": 1,
    "cancel_midway": 2,
    "back_up": 2,
}
MISHAPS = {
    "lose_state": 1,
    "restore_state": 2,
    "lose_store": 1,
    "restore_store": 2,
    "restore_both": 1,
    "unmount": 1,
}
STEPS = ORDINARY | MISHAPS
_WHILE_STOPPED = ("deliver", "resend", "late_hit", "run", "restore_store", "restore_state")

_SWITCH = (False, True)
SETTINGS = {
    "event_table": ("tb_event", "tb_hits"),
    "session_table": ("tb_session", "tb_visits"),
    "product": _SWITCH,
    "session": _SWITCH,
    "visitor": _SWITCH,
    "connector": _SWITCH,
    "keeps_excluded": _SWITCH,
    "hashes_email": _SWITCH,
    "drops_phone": _SWITCH,
    "prefix": ("aa", "bb"),
    "store": STORES,
    "target": (None, "out_one", "out_two"),
}
SQL_SETTINGS = {"doubles_revenue": _SWITCH, "filters_large_orders": _SWITCH}
_REGULARS = range(1, 5)  # the visitors who come back, and who may be erased


class Player:
    """`played` counts the steps by kind, and `story` tells them."""

    def __init__(self, folder, seed, *, hourly=False, has_sql=False):
        self.random = random.Random(seed)
        self.choices = SETTINGS | (SQL_SETTINGS if has_sql else {})
        self.played, self.story = Counter(), []
        # Recent days, since a watcher judges each one up to today.
        days = [date.today() - timedelta(days=n) for n in ((5, 4) if hourly else (6, 5, 4))]
        settings = Settings(
            hashes_email=self._chance(0.25), target="out_one" if self._chance(0.3) else None
        )
        self.model = Model(days, (0, 23) if hourly else (None,), settings)
        self.site = Installation(folder, "hourly" if hourly else "daily")
        self.site.edit(settings)
        self.check = Checker(self.site, self.model)
        self._kept = folder / "kept"
        self._kept.mkdir()
        self._state_backup, self._store_backups, self._unmounted = None, {}, {}
        self._is_stopped = False  # as of the last --once
        self._lists = {}  # by erased visitor: the files that their erasure put on the list
        for day in days if hourly else ():
            for hour in range(1, 23):  # the quiet hours, which the model leaves out
                self.site.send(Delivery(0, day, hour, ()))

    def play(self, length, steps=STEPS, including=()):
        """`including` has steps that must be among them, each a name and any arguments."""
        self.begin()
        fixed = dict(zip(self.random.sample(range(length), len(including)), including, strict=True))
        for position in range(length):
            [name] = self.random.choices(list(steps), list(steps.values()))
            name, *arguments = fixed.get(position, [name])
            if self._unmounted and self._chance(0.5):
                self.step("mount")
            if self.model.may_stop and (name not in _WHILE_STOPPED or self._chance(0.5)):
                self.step("recover")
            self.step(name, *arguments)
            if self._chance(0.5):
                self.once()
        if self._unmounted:
            self.step("mount")
        if self.model.may_stop:
            self.step("recover")
        self.once()

    def begin(self):
        for _ in self.model.hours:
            self.step("deliver")
        self.once()
        self._back_up_state()
        self._back_up_store()

    def step(self, name, *arguments):
        self.story.append(name)
        getattr(self, name)(*arguments)
        self.played[name] += 1

    def _tell(self, text):
        self.story.append(f"    {text}")

    def _chance(self, share):
        return self.random.random() < share

    def _ctl(self, *arguments, may_fail=False):
        self._tell(" ".join(map(str, ("watcherctl", *arguments))))
        reply = self.site.ctl(*arguments)
        if reply.code:
            self.story[-1] += f": exit {reply.code}, {reply.err.strip()}"
        expect(may_fail or not reply.code, f"the command failed: {reply.out}{reply.err}")
        return reply

    def once(self):
        """Returns whether the app is stopped."""
        if self.story[-1] != "    watcherd --once":
            self._tell("watcherd --once")
            self.site.once()
            self.model.poll()
            self.check.after_runs()
            self._is_stopped = self.check.when_idle()
            if not self._is_stopped:
                self.model.take_over()
        return self._is_stopped

    def _poll(self):
        self._ctl("poll", "shop")
        self.model.poll()
        self.check.after_step()

    # The feed

    def _hit(self, day, hour, visitor=None):
        return Hit(
            number=self.model.new_number(),
            visitor=visitor or self.random.choice(_REGULARS),
            day=day,
            hour=12 if hour is None else hour,
            revenue=self.random.choice((0, 10, 40, 70)),
            is_excluded=self._chance(0.3),
        )

    def _send(self, day, hour, hits):
        """One more hit is by a stranger, so that no erasure or filter leaves it without rows."""
        number = self.model.new_number()
        stranger = replace(self._hit(day, hour, 100 + number), is_excluded=False, revenue=10)
        delivery = Delivery(number, day, hour, (*hits, stranger))
        late = sum(hit.day < day for hit in hits)
        self._tell(f"delivery {number} of {delivery.period}: {len(hits) + 1} hits, {late} late")
        self.site.send(delivery)
        self.model.deliver(delivery)
        return delivery

    def _newest(self):
        return list({one.period: one for one in self.model.sent.values()}.values())

    def _unsent(self):
        sent = {(one.day, one.hour) for one in self.model.sent.values()}
        return [(d, h) for d in self.model.days for h in self.model.hours if (d, h) not in sent]

    def deliver(self):
        if not (unsent := self._unsent()):
            return self.resend()
        day, hour = self.random.choice(unsent) if self.model.state.seen else unsent[0]
        return self._send(day, hour, [self._hit(day, hour) for _ in range(3)])

    def resend(self):
        old = self.random.choice(self._newest())
        kept = self.random.sample(old.hits, min(len(old.hits), 2))
        return self._send(old.day, old.hour, [*kept, self._hit(old.day, old.hour)])

    def late_hit(self):
        """A day's first delivery, new or resent, carries a hit of the evening before."""
        day, hour = self.random.choice(self.model.days[1:]), self.model.hours[0]
        late = self._hit(day - timedelta(days=1), 23)
        self._send(day, hour, [late, self._hit(day, hour), self._hit(day, hour)])

    def shrink(self):
        old = self.random.choice(self._newest())
        return self._send(old.day, old.hour, [])

    def expire(self):
        if not self.model.source:
            self.deliver()
        period = self.random.choice(sorted(self.model.source))
        self._tell(f"the files of {period} are deleted")
        self.site.expire(period)
        del self.model.source[period]

    def accept(self):
        self.once()
        delivery = self.shrink()
        self.once()
        was_held = self.check.lacks(delivery) and delivery.period in self.check.held
        was_held &= self._is_whole(delivery.day)
        self.model.accepted.add(delivery)
        self._ctl("accept", "web", delivery.period, may_fail=not was_held)
        self.check.after_runs()
        expect(not (was_held and self.check.lacks(delivery)), "an accepted resend was not loaded")

    def _is_whole(self, day):
        known = self.model.state.skipped.union(self.model.state.seen)
        return known.issuperset(self.model.periods_of(day))

    def skip(self):
        """Gives up a period that is missing, gone or held."""
        if self._chance(0.5):
            self.shrink()
        self.once()
        seen = self.model.state.seen
        periods = [period for day in self.model.days for period in self.model.periods_of(day)]
        lacking = [
            period for period in periods if period not in seen or self.check.lacks(seen[period])
        ]
        period = self.random.choice(lacking or periods)
        if not self._ctl("skip", "shop", period, "--reason", "lost", may_fail=True).code:
            expect(period in lacking, "a period that is loaded was skipped")
            self.model.state.skipped.add(period)
        self.check.after_step()

    # Versions

    def _edit(self, settings):
        self.model.edited = settings
        self.site.edit(settings)

    def deploy(self, *names):
        live = self.model.live
        names = names or self.random.sample(list(self.choices), self.random.choice((1, 1, 2)))
        others = {n: [v for v in self.choices[n] if v != getattr(live, n)] for n in names}
        self._deploy(**{name: self.random.choice(values) for name, values in others.items()})

    def _deploy(self, **changes):
        self._tell(f"the live version, with {changes}")
        settings = replace(self.model.live, **changes)
        self._edit(settings)
        self._ctl("deploy", "web", "--yes")
        before = self.model.live
        self.model.deploy(settings)
        self._after_new_version(before)

    def _after_new_version(self, before):
        self.played.update(
            f"change of {n}"
            for n in self.choices
            if getattr(before, n) != getattr(self.model.live, n)
        )
        self.check.after_move()

    def roll_back(self):
        if self.model.deployment.replaces is None:
            self.deploy()
            self.recover()
        before, options = self.model.live, []
        if self.model.deployment.replaces.settings.is_weaker_than(before):
            versions = self.site.json("versions", "web")
            refused = self._ctl("rollback", "web", "--yes", may_fail=True).code
            expect(refused, "a rollback weakened privacy without asking")
            expect(self.site.json("versions", "web") == versions, "a refused rollback took effect")
            options = ["--weaken-privacy"]
        self._ctl("rollback", "web", "--yes", *options)
        self.model.roll_back()
        self._after_new_version(before)

    def roll_back_privacy(self):
        setting = self.random.choice(("hashes_email", "drops_phone"))
        if getattr(self.model.live, setting):
            self._deploy(**{setting: False})
        self._deploy(**{setting: True})
        self.resend()
        self.once()
        self.roll_back()

    # Runs

    def _run(self, *options, processes=None):
        """Returns the days, and whether it succeeded. A delivery that is set aside fails it."""
        self._poll()
        first, last = sorted(self.random.choices(self.model.days, k=2))
        days = [day for day in self.model.days if first <= day <= last]
        options += ("--process", ",".join(processes)) if processes else ()
        reply = self._ctl("run", "web", "--from", first, "--to", last, *options, may_fail=True)
        return days, not reply.code

    def _after_full_run(self, days, has_succeeded):
        has_succeeded &= not self.model.may_stop
        if has_succeeded:
            self.model.state.cancelled -= set(days)
            self.model.store.dropped -= self._cells(days)
        self.check.after_runs(days if has_succeeded else ())

    def _cells(self, days):
        built = [table for name, table in self.model.live.tables.items() if name != "loader"]
        return {(table, day) for table in built for day in days}

    def run(self):
        self._after_full_run(*self._run())

    def run_one_process(self):
        process = self.random.choice(["event", *self.model.live.tables])
        days, has_succeeded = self._run(processes=[process])
        self.check.after_runs(days if has_succeeded and process == "event" else ())

    def drop_and_replace(self):
        """It may be queued when the state is backed up, and must not be replayed from there."""
        is_backed_up = self._chance(0.3)
        options = ["--no-wait"] if is_backed_up else []
        days, has_succeeded = self._run("--mode", "drop_and_replace", "--yes", *options)
        self.model.store.dropped |= self._cells(set(self.model.days) - set(days))
        if is_backed_up:
            self._back_up_state()
            self.once()
        else:
            self._after_full_run(days, has_succeeded)

    def cancel_queued(self):
        self.resend()
        if self._chance(0.5):
            self._poll()
        else:
            self._run("--no-wait")
        for run in self.site.json("runs", "--status", "queued"):
            if run["trigger"] != "privacy":  # or else removed values would rightly stay
                self._ctl("cancel", run["id"])
                self.model.state.cancelled |= set(self.model.days)
                self.played["cancelled run"] += 1
        self.check.after_step()

    def cancel_midway(self):
        self.once()
        (self.resend if self._chance(0.5) else self.late_hit)()
        process = self.random.choice(list(self.model.live.tables)[1:])
        self._tell(f"the next run is cancelled before its {process} step")
        self.model.state.cancelled |= set(self.model.days)
        with cancelling_before(
            process, lambda run: control.cancel(self.site.workspace, run)
        ) as ended:
            self.once()
        self.played["cancelled run"] += len(ended)

    # Privacy

    def erase(self):
        visitor = self.random.choice(_REGULARS)
        before = self._listed()
        said = self._ctl("erase", visitor_id(visitor), "--yes").out
        added = self._listed() - before
        files = {file.name: file.read_bytes() for _, file in added}
        self._lists.setdefault(visitor, {}).update(files)
        self.model.erase(visitor, {store for store, _ in added})
        self.check.after_erasure(visitor, said)

    def _listed(self):
        return {(s, file) for s in STORES for file in self.site.erasure_list(s).glob("*.json")}

    def scrub(self):
        if not self.model.live.private or self._chance(0.3):
            setting = "drops_phone" if self.model.live.hashes_email else "hashes_email"
            if not getattr(self.model.live, setting):
                self._deploy(**{setting: True})
        self._edit(self.model.live)  # after a rollback, the file is ahead
        self._ctl("scrub", "web", "--yes")
        self.model.scrub()
        self.check.after_scrub()

    # Mishaps

    def back_up(self):
        which = self.random.choice(("state", "store", "both"))
        if which != "store":
            self._back_up_state()
        if which != "state":
            self._back_up_store()

    def _back_up_state(self):
        (self._kept / "state.db").unlink(missing_ok=True)
        self._ctl("backup", self._kept / "state.db")
        self._state_backup = deepcopy(self.model.state)

    def _back_up_store(self):
        name = self.model.live.store
        self._tell(f"{name} is backed up")
        _copy_over(self.site.folder / name, self._kept / name)
        self._store_backups[name] = deepcopy(self.model.store)

    def lose_state(self):
        self.site.lose_state()
        self.model.lose_state()
        self.check.after_move()
        self.once()

    def _put_state_back(self):
        self.site.restore_state(self._kept / "state.db")
        self.model.restore_state(deepcopy(self._state_backup))

    def restore_state(self):
        self._put_state_back()
        self.check.after_move()
        self.once()

    def lose_store(self):
        name = self.model.live.store
        shutil.rmtree(self.site.folder / name, ignore_errors=True)
        self.model.replace_store(name, Store())
        self.check.after_move()

    def _put_store_back(self):
        """A store that was never backed up comes back empty."""
        name = self.model.live.store
        _copy_over(self._kept / name, self.site.folder / name)
        self.model.replace_store(name, deepcopy(self._store_backups.get(name, Store())))

    def restore_store(self):
        self._put_store_back()
        if self.model.lacks_erasures and self._chance(0.5):
            self._put_list_back()
        self.check.after_move()

    def restore_both(self):
        self._put_state_back()
        self._put_store_back()
        self.check.after_move()
        self.once()

    def unmount(self):
        name = self.model.live.store
        if name not in self._unmounted:
            _copy_over(self.site.folder / name, self._kept / f"volume of {name}")
            self._unmounted[name] = self.model.store
        self.lose_store()
        (self.site.folder / name).mkdir()
        if self._chance(0.7):
            self.deliver()
            self.once()

    def mount(self):
        """It hides whatever was written to the mount point."""
        while self._unmounted:
            name, store = self._unmounted.popitem()
            _copy_over(self._kept / f"volume of {name}", self.site.folder / name)
            self.model.replace_store(name, store)
        self.check.after_move()

    def _put_list_back(self):
        self._tell("the list of erasures is put back")
        folder = self.site.erasure_list(self.model.live.store)
        folder.mkdir(parents=True, exist_ok=True)
        for visitor in self.model.state.erased:
            for name, content in self._lists[visitor].items():
                (folder / name).write_bytes(content)
        self.model.store.erased |= self.model.state.erased

    def recover(self):
        """Takes one of the ways on that the runbook gives a stopped app."""
        model = self.model
        if not self.once():
            return
        self.played["recovery"] += 1
        if model.lacks_erasures and self._chance(0.7):
            self._put_list_back()
            self.check.after_move()
            self.once()
        if model.is_behind and self._chance(0.6):
            newer = model.place.writer.settings
            model.take_over()
            self._deploy(**{n: v for n, v in vars(newer).items() if v != getattr(model.live, n)})
        if model.may_stop and self.once():
            self._ctl("adopt", "web", "--yes", may_fail=not model.must_stop)
            model.adopt()
            self.check.after_move()
        self.once()


def _copy_over(source, destination):
    shutil.rmtree(destination, ignore_errors=True)
    if source.exists():
        shutil.copytree(source, destination)
