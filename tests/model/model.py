"""What an installation should hold, in plain Python. It imports nothing of the product.

The model does not predict the order of runs. It is told which delivery of each period is in
`tb_raw`, says whether that may be so, and works out every other table from it.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date

PRIVATE_COLUMNS = ("email", "phone")  # an app may hash the first, and drop the second


@dataclass(frozen=True)
class Hit:
    number: int  # no two hits share one
    visitor: int
    day: date
    hour: int
    revenue: int
    is_excluded: bool  # by one of Adobe's default filters


@dataclass(frozen=True)
class Delivery:
    number: int  # a later delivery has a higher one
    day: date
    hour: int | None
    hits: tuple[Hit, ...]

    @property
    def period(self):
        return period_of(self.day, self.hour)

    def is_under_half_of(self, other):
        return len(self.hits) * 2 < len(other.hits)

    def late_hits(self, erased=()):
        return [hit for hit in self.hits if hit.day < self.day and hit.visitor not in erased]

    def is_held_by(self, other, erased=()):
        """Says whether it must wait to be accepted before it replaces the other."""
        # Every late hit here is of the hour before its period, so none excuses the loss of another.
        drops_late_hits = set(other.late_hits(erased)) - set(self.hits)
        return self.is_under_half_of(other) or bool(drops_late_hits)


def period_of(day, hour):
    return str(day) if hour is None else f"{day}T{hour:02}"


@dataclass(frozen=True)
class Settings:
    """An app's, as one version has them."""

    store: str = "lake_a"
    prefix: str = "aa"
    event_table: str = "tb_event"
    session_table: str = "tb_session"
    product: bool = True
    session: bool = True
    visitor: bool = True
    connector: bool = False
    keeps_excluded: bool = False
    hashes_email: bool = False
    drops_phone: bool = False
    target: str | None = None  # the path of a files target
    doubles_revenue: bool = False  # a mapping
    filters_large_orders: bool = False

    @property
    def private(self):
        switches = (self.hashes_email, self.drops_phone)
        return frozenset(column for column, on in zip(PRIVATE_COLUMNS, switches, strict=True) if on)

    def is_weaker_than(self, other):
        return not self.private >= other.private

    @property
    def tables(self):
        """By process."""
        names = {
            "loader": "tb_raw",
            "event": self.event_table,
            "product": self.product and "tb_product",
            "session": self.session and self.session_table,
            "visitor": self.visitor and "tb_visitor",
            "connector": self.connector and "tb_xdm",
        }
        return {process: f"{self.prefix}_{name}" for process, name in names.items() if name}

    def events(self, hits):
        """Each hit that counts, with its revenue. Filters come after the mapping."""
        factor = 2 if self.doubles_revenue else 1
        mapped = {h: h.revenue * factor for h in hits if self.keeps_excluded or not h.is_excluded}
        return {h: r for h, r in mapped.items() if not (self.filters_large_orders and r > 60)}


def products(events):
    return sorted((hit.number, revenue) for hit, revenue in events.items() if hit.revenue)


def visitors(events):
    """Each has one visit a day, so these are the sessions too."""
    revenues = defaultdict(list)
    for hit, revenue in events.items():
        revenues[hit.visitor].append(revenue)
    return sorted((visitor, len(own), sum(own)) for visitor, own in revenues.items())


@dataclass(frozen=True)
class Deployment:
    """A deploy or a rollback."""

    number: int
    lineage: int  # the number of its state's first deployment
    settings: Settings
    version: int  # the number of the deployment that first made it live
    replaces: "Deployment | None"


@dataclass
class State:
    """What the daemon remembers. It is backed up and restored as a whole."""

    deployments: list[Deployment]
    seen: dict[str, Delivery] = field(default_factory=dict)  # as of the last poll
    skipped: set[str] = field(default_factory=set)
    erased: set[int] = field(default_factory=set)
    scrubs: set[int] = field(default_factory=set)
    cancelled: set[date] = field(default_factory=set)  # days that a cancel may have left unbuilt
    adopted: set[Deployment] = field(default_factory=set)  # other states' that it has taken over
    is_as_found: bool = False  # lost or restored, with no deploy since

    def knows(self, deployment):
        return deployment in self.deployments or deployment in self.adopted


@dataclass
class Place:
    """The tables under one prefix."""

    writer: Deployment | None = None  # under which a table last changed
    users: set[Deployment] = field(default_factory=set)  # that one, and those that ran since
    scrubs: set[int] = field(default_factory=set)
    # By event table, delivery and date: the settings that can have built those rows.
    builders: dict[tuple, set[Settings]] = field(default_factory=lambda: defaultdict(set))


@dataclass
class Store:
    erased: set[int] = field(default_factory=set)  # its list
    places: dict[str, Place] = field(default_factory=lambda: defaultdict(Place))
    dropped: set[tuple[str, date]] = field(default_factory=set)  # by drop_and_replace


class Model:
    def __init__(self, days, hours, settings):
        self.days, self.hours = days, hours
        self.sent: dict[int, Delivery] = {}
        self.source: dict[str, Delivery] = {}  # those whose files are there
        self.accepted: set[Delivery] = set()
        self.scrubs: dict[int, tuple] = {}  # store, prefix and column, until the user gives it up
        self.stores = defaultdict(Store)
        self.edited = settings  # the config file's
        self._numbers = 0
        self.state = State([])
        self.deploy(settings)

    def new_number(self):
        self._numbers += 1
        return self._numbers

    @property
    def deployment(self):
        return self.state.deployments[-1]

    @property
    def live(self):
        return self.deployment.settings

    @property
    def store(self):
        return self.stores[self.live.store]

    @property
    def place(self):
        return self.store.places[self.live.prefix]

    def periods_of(self, day):
        return [period_of(day, hour) for hour in self.hours]

    def hits_of(self, delivery, day=None):
        """Less the erased ones."""
        return [
            hit
            for hit in delivery.hits
            if hit.visitor not in self.store.erased and day in (None, hit.day)
        ]

    def builders_of(self, delivery, day):
        return self.place.builders[self.live.tables["event"], delivery.number, day]

    # What must be gone. Whatever neither the state nor the store remembers, nobody can know.

    @property
    def erased(self):
        return self.state.erased | self.store.erased

    def scrubbed(self, remembered_by_state=False):
        known = self.state.scrubs | (set() if remembered_by_state else self.place.scrubs)
        return {
            column
            for number, (store, prefix, column) in self.scrubs.items()
            if number in known and (store, prefix) == (self.live.store, self.live.prefix)
        }

    # Whether the app's runs are stopped.

    @property
    def lacks_erasures(self):
        return not self.state.erased <= self.store.erased

    @property
    def is_behind(self):
        """Whether the state has plainly missed the version that last wrote the tables."""
        writer = self.place.writer
        if writer is None or self.state.knows(writer) or not self.state.is_as_found:
            return False
        is_newer = (
            writer.lineage == self.deployment.lineage
            and writer.version > self.deployment.number
            and writer.settings != self.live
        )
        return is_newer or self.live.is_weaker_than(writer.settings)

    @property
    def must_stop(self):
        return self.lacks_erasures or self.is_behind

    @property
    def may_stop(self):
        """Also where the tables have met a version that the state cannot place in its history."""
        return self.must_stop or any(
            one.lineage >= self.deployment.lineage or self.live.is_weaker_than(one.settings)
            for one in self.place.users
            if not self.state.knows(one)
        )

    # What happens.

    def deliver(self, delivery):
        self.sent[delivery.number] = self.source[delivery.period] = delivery

    def poll(self):
        for period, delivery in self.source.items():
            if self.state.seen.get(period) != delivery:
                self.state.seen[period] = delivery
                self.state.skipped.discard(period)
        self.state.erased |= self.store.erased

    def deploy(self, settings):
        number, live = self.new_number(), next(reversed(self.state.deployments), None)
        lineage = live.lineage if live else number
        self._make_live(Deployment(number, lineage, settings, number, live))

    def roll_back(self):
        to = self.deployment.replaces
        number = self.new_number()
        self._make_live(Deployment(number, to.lineage, to.settings, to.version, to.replaces))

    def _make_live(self, deployment):
        if self.state.deployments:
            self._give_up(self.live.private - deployment.settings.private)
        self.state.deployments.append(deployment)
        self.state.is_as_found = False

    def erase(self, visitor, stores):
        self.state.erased.add(visitor)
        for name in {self.live.store, *stores}:
            self.stores[name].erased.add(visitor)

    def scrub(self):
        self.note_write()
        for column in self.live.private:
            number = self.new_number()
            self.scrubs[number] = (self.live.store, self.live.prefix, column)
            self.state.scrubs.add(number)
            self.place.scrubs.add(number)

    def note_write(self):
        self.place.writer, self.place.users = self.deployment, {self.deployment}

    def take_over(self):
        self.state.adopted |= self.place.users

    def adopt(self):
        self.take_over()
        self.state.erased = set(self.store.erased)
        self.state.scrubs &= self.place.scrubs
        self._give_up(set(PRIVATE_COLUMNS) - self.live.private)

    def _give_up(self, columns):
        self.scrubs = {n: scrub for n, scrub in self.scrubs.items() if scrub[2] not in columns}

    def lose_state(self):
        self.state = State([])
        self.deploy(self.edited)
        self.state.is_as_found = True

    def restore_state(self, state):
        state.cancelled |= self.state.cancelled
        self.state, state.is_as_found = state, True

    def replace_store(self, name, store):
        store.dropped |= self.stores[name].dropped  # the state may remember them
        self.stores[name] = store
