"""Compares an installation with the model."""

from collections import Counter, defaultdict

from sqlalchemy import select

from tests.model.installation import private_values, visitor_id
from tests.model.model import products, visitors
from watcherd.operations.runs.readiness import readiness
from watcherd.state.tables import FaultRow


class BrokenPromise(AssertionError):
    """The installation did something that the model does not allow."""


def expect(condition, otherwise):
    if not condition:
        raise BrokenPromise(otherwise)


def expect_rows(table, day, found, wanted):
    expect(
        Counter(found) == Counter(wanted),
        f"{day} is ready, but {table} has {sorted(found, key=str)}, not {sorted(wanted, key=str)}",
    )


class Checker:
    def __init__(self, site, model):
        self.site, self.model = site, model
        self.held = {}  # by period: the delivery that tb_raw has
        self.answers = {}  # by day: its readiness
        self.days_compared = 0  # ready ones that have rows
        self._private = {}  # by delivery: the columns that are not plain in tb_raw
        self._raw, self._events = {}, {}
        self._commits = set()
        # Removed values that may still be in a folder. Once gone from it, they may not return.
        self._lingering = set()
        self._unscrubbed = set()  # tables that the app did not write when it was scrubbed

    def after_runs(self, rebuilt_days=()):
        """For a command that runs the queue. It has built the events of `rebuilt_days` anew."""
        model, before, was_private = self.model, self.held, self._private
        self._read()
        has_written = self.site.commits(model.live) - self._commits
        expect(not (has_written and model.must_stop), "tables changed, though the app must stop")
        self._check_loads(before, was_private)
        model.accepted.update(self.held.values())  # a restored store may get these again
        if has_written:
            model.take_over()
            model.note_write()
        if not model.must_stop:
            model.place.users.add(model.deployment)
            self._note_builders(rebuilt_days)
        self.after_step()

    def after_move(self):
        """The app has other tables now, or other files are in their place. Nothing has run."""
        self._read()
        self._lingering = self._leaks()
        self.after_step()

    def after_step(self):
        self._commits = self.site.commits(self.model.live)
        leaks = self._leaks()
        expect(leaks <= self._lingering, f"removed values are in {sorted(leaks - self._lingering)}")
        self._lingering = leaks
        workspace = self.site.workspace
        self.answers = {day: readiness(workspace, "web", day) for day in self.model.days}
        if ready := [day for day, answer in self.answers.items() if answer.ready]:
            expect(
                not self.model.lacks_erasures, f"{ready[0]} is ready in a store that lacks erasures"
            )
            unerased = self._left_to_remove()
            expect(not unerased, f"{ready[0]} is ready, with removed values in {unerased}")
            self._check_tables(ready)

    def when_idle(self):
        """Each day that could be built is, or an incident says why. Returns whether runs stop."""
        model, status = self.model, self.site.json("status")
        # Faults that are found together share an incident, which has only the first one's key.
        with self.site.workspace.state.reading() as session:
            faults = session.execute(select(FaultRow.key, FaultRow.incident)).all()
        shown = {one["key"] for one in status["incidents"]}
        incidents = {key for key, incident in faults if incident in shown}
        about_store = any(key.startswith("store/web") for key in incidents)
        expect(about_store or not model.must_stop, f"the app must stop, but has only {incidents}")
        if about_store and model.may_stop:
            return True
        self._note_unscrubbed()
        expect(not any(status["runs"].values()), f"--once has left runs: {status['runs']}")
        expect(not self._left_to_remove(), f"removed values stay in {self._left_to_remove()}")
        for day, answer in self.answers.items():
            is_cancelled = about_store and day in model.state.cancelled
            expect(
                answer.ready or is_cancelled or self._cannot_be_built(day, incidents),
                f"{day} could be built, but: {answer.reasons}. Incidents: {sorted(incidents)}",
            )
        return False

    def _cannot_be_built(self, day, incidents):
        model = self.model
        for period in model.periods_of(day):
            newest = model.state.seen.get(period)
            # A skipped resend is held again once the store has lost the rows that stood for it.
            if newest is None and period in model.state.skipped:
                continue
            if newest is None:
                return True
            earlier = (d for d in model.sent.values() if d.period == period)
            may_be_set_aside = period not in model.source or any(
                newest.is_held_by(one) or newest.is_held_by(one, model.erased) for one in earlier
            )
            if may_be_set_aside and self.lacks(newest) and f"delivery/web/{period}" in incidents:
                return True
        return any((table, day) in model.store.dropped for table in model.live.tables.values())

    def lacks(self, delivery):
        """A store may be ahead of a restored state."""
        held = self.held.get(delivery.period)
        return held is None or held.number < delivery.number

    # tb_raw and tb_event

    def _read(self):
        self._raw, self._events = defaultdict(list), defaultdict(list)
        columns = ("post_evar1", "post_pagename", "post_evar2", "post_evar3")
        for number, hit, *values in self._rows("loader", *columns):
            self._raw[self.model.sent[int(number)]].append((int(hit), *values))
        self.held = {delivery.period: delivery for delivery in self._raw}
        expect(len(self.held) == len(self._raw), "tb_raw has two deliveries of one period")
        self._private = {
            delivery: {"email"} - {email[:5]} | (set() if phone else {"phone"})
            for delivery, [(_, email, phone), *_] in self._raw.items()
        }
        columns = (
            "event_date",
            "cust_field1",
            "page_name",
            "revenue",
            "cust_field2",
            "cust_field3",
        )
        for day, number, hit, *values in self._rows("event", *columns):
            self._events[day].append((int(number), int(hit), *values))

    def _rows(self, process, *columns):
        live = self.model.live
        return self.site.rows(live.store, live.tables[process], *columns)

    def _check_loads(self, before, was_private):
        model = self.model
        for period, old in before.items():
            new = self.held.get(period)
            expect(new and new.number >= old.number, f"tb_raw has lost its rows of {period}")
            is_held = new.is_held_by(old, model.erased) and new not in model.accepted
            expect(not is_held, f"a shrunk resend of {period} was loaded unasked")
        for delivery, private in self._private.items():
            old = was_private.get(delivery)
            allowed = [model.live.private] + (
                [] if old is None else [old, old | model.live.private]
            )
            expect(private in allowed, f"{delivery.period} was stored with {private} private")

    def _note_builders(self, rebuilt_days):
        """Rows are as they were, or as the live version builds them. What is there tells which."""
        model = self.model
        for delivery in self.held.values():
            for day in model.days:
                builders = model.builders_of(delivery, day)
                if day in rebuilt_days:
                    builders.clear()
                builders.add(model.live)
                builders.intersection_update(self._fitting(delivery, day) or builders)

    def _fitting(self, delivery, day):
        hits = self.model.hits_of(delivery, day)
        found = {row[1]: row[2] for row in self._events[str(day)] if row[0] == delivery.number}
        return [
            settings
            for settings in self.model.builders_of(delivery, day)
            if found == {hit.number: revenue for hit, revenue in settings.events(hits).items()}
        ]

    # Ready days

    def _check_tables(self, days):
        events = {day: self._checked_events(day) for day in days}
        self.days_compared += sum(map(bool, events.values()))
        totals = ("visitor_id", "hits", "revenue")
        for process, columns, wanted in (
            ("product", ("page_name", "revenue"), _product_rows),
            ("session", totals, _visitor_rows),
            ("visitor", totals, _visitor_rows),
            ("connector", ("web.webPageDetails.name",), _xdm_rows),
        ):
            if table := self.model.live.tables.get(process):
                rows = self._rows(process, "event_date", *columns)
                for day in days:
                    found = [row[1:] for row in rows if row[0] == str(day)]
                    expect_rows(table, day, found, wanted(events[day]))

    def _checked_events(self, day):
        """Its own deliveries must be the newest. Late hits count once tb_raw has them."""
        model = self.model
        for period in set(model.periods_of(day)) - model.state.skipped:
            newest = model.state.seen.get(period) or self.held.get(period)
            expect(newest and not self.lacks(newest), f"{day} is ready, but tb_raw lacks {period}")
        events, rows = {}, []
        for delivery, private in self._private.items():
            if delivery.day == day:
                raw = [(h.number, *private_values(h, private)) for h in model.hits_of(delivery)]
                expect_rows("tb_raw", day, self._raw[delivery], raw)
            builder, *_ = self._fitting(delivery, day) or [
                *model.builders_of(delivery, day),
                model.live,
            ]
            own = builder.events(model.hits_of(delivery, day))
            events |= own
            rows += [(delivery.number, h.number, own[h], *private_values(h, private)) for h in own]
        expect_rows(model.live.tables["event"], day, self._events[str(day)], rows)
        return events

    # Removed values

    def _leaks(self):
        erased, scrubbed = self.model.erased, self.model.scrubbed()
        return {
            (folder, visitor, column)
            for folder, visitor, column in (self.site.personal_data() if erased or scrubbed else ())
            if visitor in erased or column in scrubbed
        }

    def _left_to_remove(self):
        """The live tables that a restored store has brought removed values back to."""
        model = self.model
        tables = {f"{model.live.store}/{table}" for table in model.live.tables.values()}
        scrubbed = model.scrubbed(remembered_by_state=True)
        return sorted(
            {
                folder
                for folder, visitor, column in self._lingering
                if folder in tables
                if visitor in model.erased
                or (column in scrubbed and folder not in self._unscrubbed)
            }
        )

    def _note_unscrubbed(self):
        live = self.model.live
        own = {f for f, *_ in self._lingering if f.startswith(f"{live.store}/{live.prefix}_")}
        self._unscrubbed |= own - {f"{live.store}/{table}" for table in live.tables.values()}

    def after_erasure(self, visitor, said):
        """It reaches every copy, or names it. Within the store it reaches all."""
        live = self.model.live
        for leak in self._leaks():
            top, path, *table = leak[0].split("/")
            if top == "exports" and path == live.target:
                is_named = table[0] in said and table[0] not in live.tables.values()
            elif top == "exports":
                is_named = path in said or (not live.target and "partner" in said)
            else:
                is_named = top in said and top not in (live.store, "state")
            if leak[1] == visitor:
                (self._lingering.add if is_named else self._lingering.discard)(leak)
        self.after_runs()

    def after_scrub(self):
        """It reaches what the app writes now, but not a target's dates that the store lacks."""
        live = self.model.live
        held = {
            self.model.sent[int(number)].period for (number,) in self._rows("loader", "post_evar1")
        }
        has_all = held >= self.model.state.seen.keys()
        roots = (live.store, f"exports/{live.target}") if has_all else (live.store,)
        written = {f"{root}/{table}" for root in roots for table in live.tables.values()}
        self._lingering |= {
            (folder, visitor, column)
            for folder, visitor, column in self._leaks()
            if column in live.private and folder not in written and "state/" not in folder
        }
        self._note_unscrubbed()
        self.after_runs()


def _product_rows(events):
    return [(str(hit), revenue) for hit, revenue in products(events)]


def _visitor_rows(events):
    return [(visitor_id(visitor), *totals) for visitor, *totals in visitors(events)]


def _xdm_rows(events):
    return [(str(hit.number),) for hit in events]
