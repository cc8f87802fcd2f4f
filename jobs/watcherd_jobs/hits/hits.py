"""Wraps some rows of one delivery, with the ids and times that many columns are built on."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.enrich import UPLOAD_SOURCES
from watcherd.contract.spec import Weekday
from watcherd.feeds.period import Period
from watcherd_jobs.dictionaries import ENCODED, decoded, recoded, repeated
from watcherd_jobs.hits.clock import read_date_time, wall_clock
from watcherd_jobs.hits.conversions import Conversions
from watcherd_jobs.hits.event_ids import usual_ids
from watcherd_jobs.hits.values import (
    COUNT,
    TEXT,
    TIME,
    Numbers,
    integers,
    is_among,
    numbers,
    rows_at,
    text,
    whole,
    without,
)

VISITOR_COLUMNS = ("post_visid_high", "post_visid_low")
UPLOADED_FOR = "uploaded_for"  # in every table that has a row for an upload
VISIT_START = "visit_start_time_gmt"
VISIT_COLUMNS = (*VISITOR_COLUMNS, "visit_num", VISIT_START, "hit_source")
HIT_ID_COLUMNS = ("hitid_high", "hitid_low", *VISIT_COLUMNS, "visit_page_num")
TIME_COLUMNS = ("date_time", "post_cust_hit_time_gmt", "cust_hit_time_gmt", "hit_time_gmt")
# The columns of tb_event that a hit's conversions are read from, and their sources in the feed.
CONVERSION_SOURCES = {
    "event_list": "post_event_list",
    "product_list": "post_product_list",
    "is_duplicate_purchase": "duplicate_purchase",
}
CONVERSION_COLUMNS = tuple(CONVERSION_SOURCES.values())

# Their values seldom repeat, so a dictionary of them would cost more than it saves.
_PLAIN_COLUMNS = frozenset(
    ("hitid_high", "hitid_low", *VISITOR_COLUMNS, VISIT_START, *TIME_COLUMNS)
)
_ROW = "_row"
_SECONDS = pa.timestamp("s")
_EPOCH_DIGITS = 10


@dataclass(frozen=True)
class Origin:
    """Describes the delivery that hits came in, and the settings that they are read with."""

    period: str
    columns: frozenset[str]
    lookup: Callable[[str], pa.Table | None]
    report_suite: str
    timezone: str | None
    week_start: Weekday
    currency: str | None = None  # the suite's, if the config says


class Hits:
    """Gives typed access to some rows of one delivery. Values are computed when first needed."""

    def __init__(self, raw: pa.Table, raw_rows: Numbers, origin: Origin) -> None:
        self.origin = origin
        self.raw_rows = raw_rows  # each hit's position in its delivery
        self.count = len(raw_rows)
        # Most of a feed's columns are empty.
        self._raw = raw.select(
            [n for n, one in enumerate(raw.columns) if one.null_count < len(raw)]
        )
        self._held = frozenset(self._raw.column_names)
        self._encoded: dict[str, pa.Array] = {}
        self._text: dict[str, pa.Array] = {}
        self._malformed: dict[str, int] = {}
        self._no_text = pa.nulls(self.count, TEXT)

    @staticmethod
    def joined(parts: Sequence["Hits"]) -> "Hits":
        """Joins the hits of deliveries with the same columns and lookups, to fill their columns."""
        if len(parts) == 1:
            return parts[0]
        # _ROW also keeps the row count of a part whose columns are all empty.
        tables = [pa.table(part._columns | {_ROW: part.raw_rows}) for part in parts]
        raw = pa.concat_tables(tables, promote_options="default")
        hits = Hits(raw, numbers(raw[_ROW]), parts[0].origin)
        # These depend on each part's own period.
        hits.period = pa.concat_arrays([part.period for part in parts])
        hits.wall_clock = pa.concat_arrays([part.wall_clock for part in parts])
        return hits

    @property
    def _columns(self) -> dict[str, pa.ChunkedArray]:
        return dict(zip(self._raw.column_names, self._raw.columns, strict=True))

    def take(self, rows: Numbers) -> "Hits":
        return Hits(rows_at(self._raw, rows), self.raw_rows[rows], self.origin)

    def as_mapped(self, mapped: pa.Table) -> "Hits":
        """Returns these hits with the mapped lists and duplicate flag in place of the feed's.

        tb_product is built from the mapped ones, so the hit's own metrics must be too.
        """
        own = {
            source: _as_in_a_feed(mapped[name])
            for name, source in CONVERSION_SOURCES.items()
            if name in mapped.column_names
        }
        return self.with_columns(own)

    def with_columns(self, own: Mapping[str, pa.Array | pa.ChunkedArray]) -> "Hits":
        """Returns these hits with the columns in `own` added to the feed's, or replacing them."""
        if not own:
            return self
        origin = replace(self.origin, columns=self.origin.columns.union(own))
        return Hits(pa.table({**self._columns, **own}), self.raw_rows, origin)

    def only(self, columns: Collection[str]) -> "Hits":
        """Returns these hits as if the feed had only `columns`."""
        raw = self._raw.select([name for name in self._raw.column_names if name in columns])
        origin = replace(self.origin, columns=self.origin.columns.intersection(columns))
        return Hits(raw, self.raw_rows, origin)

    @property
    def malformed(self) -> Counter[str]:
        return Counter(self._malformed) + self.conversions.malformed

    def has(self, *columns: str) -> bool:
        return self.origin.columns.issuperset(columns)

    def encoded(self, column: str) -> pa.Array:
        """Returns a column with null for blanks and placeholders. It may be encoded or plain."""
        if column not in self._held:
            return self._no_text
        if column not in self._encoded:
            self._encoded[column] = text(whole(self._raw[column]))
        return self._encoded[column]

    def text(self, column: str) -> pa.Array:
        """Returns the same values as `encoded`, always as plain text."""
        if column not in self._text:
            self._text[column] = decoded(self.encoded(column))
        return self._text[column]

    def conversion_values(self, column: str) -> pa.Array:
        """Reads a column as null on duplicate purchases, whose conversion data reports hide."""
        return without(self.encoded(column), self.is_duplicate_purchase)

    def integers(self, column: str, digits: int = 18) -> pa.Array:
        values = integers(self.encoded(column), digits)
        self._malformed[column] = values.null_count - self.encoded(column).null_count
        return values

    def epoch(self, column: str) -> pa.Array:
        """Reads a column as Unix seconds. Adobe's 0 for no time becomes null."""
        seconds = self.integers(column, _EPOCH_DIGITS)
        return without(seconds, pc.equal(seconds, 0))

    def look_up(self, table: str, keys: pa.Array, field: int = 1) -> pa.Array:
        lookup = self.origin.lookup(table) if keys.null_count < len(keys) else None
        if lookup is None or field >= lookup.num_columns:
            return pa.nulls(len(keys), TEXT)

        def named(ids: pa.Array) -> pa.Array:
            # Hashing the few keys in use is far quicker than hashing 200,000 browsers.
            used = lookup.select([0, field]).filter(pc.is_in(lookup["id"], pc.unique(ids)))
            return text(whole(used[1])).take(pc.index_in(ids, whole(used["id"])))

        return recoded(keys, named)

    @cached_property
    def period(self) -> pa.Array:
        return repeated(self.origin.period, self.count)

    @cached_property
    def is_duplicate_purchase(self) -> pa.Array:
        return is_among(self.encoded("duplicate_purchase"), "1")

    @cached_property
    def is_upload(self) -> pa.Array:
        return is_among(self.encoded("hit_source"), *UPLOAD_SOURCES)

    @cached_property
    def conversions(self) -> Conversions:
        return Conversions(
            self.encoded("post_event_list"),
            self.encoded("post_product_list"),
            self.is_duplicate_purchase,
            usual_ids(self.origin.lookup("event")),
        )

    @cached_property
    def visitor_id(self) -> pa.Array:
        """Joins the halves of the visitor id, with a separator because they vary in length.

        An uploaded row has no visitor, and gets null.
        """
        return without(_joined(*map(self.text, VISITOR_COLUMNS)), self.is_upload)

    @cached_property
    def uploaded_for(self) -> pa.Array:
        """Returns the visitor that an upload names, so that an erasure finds it without tb_raw."""
        if not self.is_upload.true_count:
            return self._no_text
        named = _joined(*(self.text(half).fill_null("0") for half in VISITOR_COLUMNS))
        return without(named, pc.invert(self.is_upload))

    @cached_property
    def numbered_visit(self) -> pa.Array:
        return _joined(self.visitor_id, self.text("visit_num"))

    @cached_property
    def session_id(self) -> pa.Array:
        """Joins the visitor, the visit's number and, if the feed has it, the visit's start.

        Adobe can reuse a visit number, and the start then tells the visits apart.
        """
        started = _joined(self.numbered_visit, self.text(VISIT_START))
        return pc.coalesce(started, self.numbered_visit)

    @cached_property
    def hit_id(self) -> pa.Array:
        own = _joined(self.text("hitid_high"), self.text("hitid_low"))
        own = without(own, is_among(own, "0-0"))
        if not own.null_count:
            return own
        return pc.coalesce(own, _joined(self.session_id, self.text("visit_page_num")))

    @cached_property
    def identity(self) -> pa.Array:
        """Returns a key that is equal for the same hit in two deliveries.

        The hit id alone is not strictly unique.
        """
        others = (*VISITOR_COLUMNS, "visit_num", "visit_page_num")
        return _joined(self.hit_id, *(self.text(column).fill_null("") for column in others))

    @cached_property
    def wall_clock(self) -> pa.Array:
        times = pa.table({column: self.text(column) for column in TIME_COLUMNS})
        return wall_clock(times, Period.from_key(self.origin.period), self.origin.timezone)

    @cached_property
    def event_date(self) -> pa.Array:
        return self.wall_clock.cast(pa.date32())

    @cached_property
    def seconds(self) -> pa.Array:
        """Returns when each hit happened, in Unix seconds.

        For a timestamped hit, that is not when Adobe received it.
        """
        seconds = self.epoch("post_cust_hit_time_gmt")
        if not seconds.null_count:
            return seconds
        received = self.epoch("hit_time_gmt")
        by_clock = self._seconds_by_clock(received)
        return pc.coalesce(seconds, self.epoch("cust_hit_time_gmt"), by_clock, received)

    @cached_property
    def visit_start_date(self) -> pa.Array:
        elapsed = pc.subtract(self.seconds, self.epoch(VISIT_START))
        start = pc.subtract(self.wall_clock.cast(COUNT), elapsed)
        return start.cast(_SECONDS).cast(pa.date32())

    def _seconds_by_clock(self, received: pa.Array) -> pa.Array:
        if not self.origin.timezone:
            return pa.nulls(self.count, COUNT)
        clock = read_date_time(self.text("date_time"))
        earlier, later = (
            pc.assume_timezone(
                clock, self.origin.timezone, ambiguous=which, nonexistent="latest"
            ).cast(COUNT)
            for which in ("earliest", "latest")
        )
        # In autumn's repeated hour, a hit cannot have happened after it was received.
        return pc.if_else(pc.greater_equal(received, later).fill_null(False), later, earlier)


def raw_schema(columns: Iterable[str]) -> pa.Schema:
    """Gives the types in which these columns of tb_raw are best read for `Hits`."""
    return pa.schema((name, TEXT if name in _PLAIN_COLUMNS else ENCODED) for name in columns)


def as_time(seconds: pa.Array) -> pa.Array:
    return seconds.cast(pa.timestamp("s", "UTC")).cast(TIME)


def _as_in_a_feed(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return (values.cast(COUNT) if pa.types.is_boolean(values.type) else values).cast(TEXT)


def _joined(*parts: pa.Array) -> pa.Array:
    """Joins the parts with hyphens. The result is null where any part is null."""
    return pc.binary_join_element_wise(*parts, "-")
