"""Declares the default columns of tb_session and tb_visitor, and how each merges.

A column's measure says how it merges, both over a day's hits and over a visit's days in vw_visit.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.spec import Weekday
from watcherd_jobs.dictionaries import ENCODED, coalesced, repeated
from watcherd_jobs.hits.columns.declaring import DATE, Column, calendar_columns
from watcherd_jobs.hits.columns.event_columns import NO_CHANNEL
from watcherd_jobs.hits.columns.summaries import HITS, Measure, Merge
from watcherd_jobs.hits.values import AMOUNT, COUNT, TEXT, TIME, is_among, whole, without

_INSIDE = "Inside Your Site"  # Workspace lists no referrer of this type


@dataclass(frozen=True)
class Groups:
    """Holds some of one date's sessions or visitors, each as a summary of its hits that day."""

    summaries: pa.Table
    day: date
    report_suite: str
    week_start: Weekday
    ids_before: pa.Array  # of the sessions that have hits on the day before
    ids_after: pa.Array
    has_evening_before: bool  # whether tb_event reaches the midnight that this day starts with
    evening: pa.Table | None = None  # summaries of these sessions' hits on the day before

    def __getitem__(self, name: str) -> pa.Array:
        return whole(self.summaries[name])

    @cached_property
    def began_day_before(self) -> pa.Array:
        was_seen = pc.is_in(self["session_id"], self.ids_before)
        if self.has_evening_before:
            return was_seen
        started_earlier = pc.less(self["min visit_start_date"], pa.scalar(self.day, DATE))
        lacks_first_hit = pc.greater(self["min visit_page_number"], 1)
        return pc.or_(was_seen, pc.and_(started_earlier, lacks_first_hit).fill_null(False))

    @cached_property
    def continues_day_after(self) -> pa.Array:
        return pc.is_in(self["session_id"], self.ids_after)


@dataclass(frozen=True)
class RollUpColumn(Column[Groups]):
    """Declares a column of a roll-up. Its `reads` names measures, not columns.

    `merge` says how a visit's days are combined: as a measure is, or by working the value out again
    from other columns.
    """

    merge: Merge | Literal["duration", "bounce"] = field(kw_only=True)


def _channel(hits: pa.Table) -> pa.Array:
    """Returns each hit's marketing channel, or null if it has none.

    Adobe writes 0 for no channel, which older files of tb_event still hold.
    """
    channel = whole(hits["marketing_channel_id"])
    return without(channel, is_among(channel, NO_CHANNEL))


def _landing_values(name: str) -> tuple[Column[pa.Table], ...]:
    """Declares what each hit says of the referrer, or referrer type, that its visit began with.

    Any later hit's own referrer may be a page of the site, so it never stands in.
    """
    of_visit, position = f"visit_{name}", "visit_page_number"

    def own(hits: pa.Table) -> pa.Array:
        values = whole(hits[name])
        if name != "referrer":
            return values
        return without(values, is_among(whole(hits["referrer_type"]), _INSIDE))

    def known(hits: pa.Table) -> pa.Array:
        is_later = pc.not_equal(whole(hits[position]), 1).fill_null(True)
        return coalesced(whole(hits[of_visit]), without(own(hits), is_later))

    def unnumbered(hits: pa.Table) -> pa.Array:
        is_later = pc.greater(hits["hit_time"], hits["visit_start_time"]).fill_null(False)
        is_later = whole(pc.or_(hits[position].is_valid(), is_later))
        if not is_later.false_count:
            return pa.nulls(len(hits), ENCODED)
        # Empty text, since `first` would pass over a null and reach the second hit.
        return without(coalesced(own(hits), repeated("", len(hits))), is_later)

    reads = (name, "referrer_type", of_visit, position, "hit_time", "visit_start_time")
    return (
        Column(f"landing_{name}", TEXT, "the visit's, or else hit 1's own", known, reads),
        Column(f"unnumbered_{name}", TEXT, "of a hit that may be the first", unnumbered, reads),
    )


def _unknown(name: str) -> Column[pa.Table]:
    def fill(hits: pa.Table) -> pa.Array:
        return whole(hits[name]).is_null()

    return Column(f"unknown_{name}", pa.bool_(), "the hit has no value", fill, (name,))


_SUMS = {"page_views": COUNT, "orders": COUNT, "units": AMOUNT, "revenue": AMOUNT}
# What measures can name beside the columns of tb_event, from which these are worked out.
HIT_VALUES: dict[str, Column[pa.Table]] = {
    value.name: value
    for value in (
        Column("channel", TEXT, "the marketing channel", _channel, ("marketing_channel_id",)),
        *_landing_values("referrer"),
        *_landing_values("referrer_type"),
        *map(_unknown, _SUMS),
    )
}


def _measured(
    name: str, kind: pa.DataType, merge: Merge, source: str | None = None, description: str = ""
) -> RollUpColumn:
    measure = Measure(merge, source or name)
    return RollUpColumn(
        name,
        kind,
        description or f"{merge}({measure.column})",
        lambda groups: groups[measure.name],
        (measure.name,),
        merge=merge,
    )


def _sum(name: str, kind: pa.DataType) -> RollUpColumn:
    total, is_partial = f"sum {name}", f"max unknown_{name}"

    def fill(groups: Groups) -> pa.Array:
        # Hits that lack the column may have had the only sale. Any other sum stays, so that the
        # tables still add up alike.
        return without(groups[total], pc.and_(groups[is_partial], pc.equal(groups[total], 0)))

    return RollUpColumn(name, kind, f"sum({name})", fill, (total, is_partial), merge="sum")


def _own(name: str, kind: pa.DataType, description: str, source: str, merge: Merge) -> RollUpColumn:
    return RollUpColumn(name, kind, description, lambda groups: groups[source], merge=merge)


def _landing(name: str, of_session: bool) -> RollUpColumn:
    known, unnumbered = f"first landing_{name}", f"first unnumbered_{name}"

    def earliest(summaries: pa.Table) -> pa.Array:
        values = whole(summaries[unnumbered])
        return without(values, is_among(values, ""))

    def fill(groups: Groups) -> pa.Array:
        own = earliest(groups.summaries)
        own = pc.coalesce(
            groups[known], without(own, groups.began_day_before) if of_session else own
        )
        if groups.evening is None:
            return own
        before = pc.coalesce(whole(groups.evening[known]), earliest(groups.evening))
        rows = pc.index_in(groups["session_id"], whole(groups.evening["session_id"]))
        return pc.coalesce(before.take(rows), own)

    description = f"first(visit_{name}), or else the {name} of the visit's first hit"
    reads = (known, unnumbered, *(_MIDNIGHT_MEASURES if of_session else ()))
    return RollUpColumn(name, TEXT, description, fill, reads, merge="first")


def _duration(groups: Groups) -> pa.Array:
    return pc.seconds_between(groups["min hit_time"], groups["max hit_time"])


def _bounce(groups: Groups) -> pa.Array:
    is_cut = pc.or_(groups.began_day_before, groups.continues_day_after)
    return pc.and_not(pc.equal(groups[HITS], 1), is_cut)


def _sessions(groups: Groups) -> pa.Array:
    """Counts each visitor's sessions.

    The count is null where no hit has a session id, as in a feed without visit_num.
    """
    return without(groups["session_id"], pc.equal(groups["session_id"], 0))


def _midnight_flag(
    name: str, description: str, of: Callable[[Groups], pa.Array], merge: Merge
) -> RollUpColumn:
    return RollUpColumn(name, pa.bool_(), description, of, _MIDNIGHT_MEASURES, merge=merge)


def _calendar(groups: Groups) -> tuple[pa.Array, Weekday]:
    return pa.repeat(groups.day, len(groups.summaries)), groups.week_start


def _activity(of_session: bool) -> list[RollUpColumn]:
    firsts = ("campaign", "browser", "operating_system", "device_type", "geo_country")
    return [
        _own("hits", COUNT, "the number of hits that day", HITS, "sum"),
        *(_sum(name, kind) for name, kind in _SUMS.items()),
        _measured("entry_page", TEXT, "first", "page_name"),
        _measured("exit_page", TEXT, "last", "page_name"),
        _landing("referrer", of_session),
        *(_measured(name, TEXT, "first") for name in firsts),
    ]


_MIDNIGHT_MEASURES = ("min visit_start_date", "min visit_page_number")
_HEAD = [
    RollUpColumn(
        "report_suite",
        TEXT,
        "the watcher's report suite",
        lambda groups: pa.repeat(groups.report_suite, len(groups.summaries)),
        merge="first",
    ),
    _measured("currency", TEXT, "first"),
    *(
        RollUpColumn(column.name, column.type, column.description, column.fill, merge="first")
        for column in calendar_columns(_calendar)
    ),
]

SESSION_COLUMNS: tuple[RollUpColumn, ...] = (
    *_HEAD,
    _own("session_id", TEXT, "the hits' session_id", "session_id", "first"),
    _measured("visitor_id", TEXT, "first"),
    _measured("visit_number", COUNT, "min"),
    _measured("start_time", TIME, "min", "hit_time"),
    _measured("end_time", TIME, "max", "hit_time"),
    RollUpColumn(
        "duration_seconds",
        COUNT,
        "from start_time to end_time",
        _duration,
        ("min hit_time", "max hit_time"),
        merge="duration",
    ),
    *_activity(of_session=True),
    _measured("entry_url", TEXT, "first", "page_url"),
    _landing("referrer_type", of_session=True),
    _measured("marketing_channel_id", TEXT, "first", "channel", "first(marketing_channel_id)"),
    _midnight_flag(
        "began_day_before",
        "the visit began on the day before",
        lambda groups: groups.began_day_before,
        "first",
    ),
    _midnight_flag(
        "continues_day_after",
        "it has hits on the day after",
        lambda groups: groups.continues_day_after,
        "last",
    ),
    RollUpColumn(
        "bounce",
        COUNT,
        "1 if the whole visit has one hit",
        _bounce,
        _MIDNIGHT_MEASURES,
        merge="bounce",
    ),
)

VISITOR_COLUMNS: tuple[Column[Groups], ...] = (
    *_HEAD,
    _own("visitor_id", TEXT, "the hits' visitor_id", "visitor_id", "first"),
    _measured("first_hit_time", TIME, "min", "hit_time"),
    _measured("last_hit_time", TIME, "max", "hit_time"),
    Column("sessions", COUNT, "the number of session ids that day", _sessions),
    *_activity(of_session=False),
)
