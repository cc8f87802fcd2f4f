"""Works out when each hit happened, on the report suite's wall clock."""

from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.feeds.period import Period

DATE_TIME = "date_time"
EPOCH_COLUMNS = ("post_cust_hit_time_gmt", "hit_time_gmt")

_SECONDS = pa.timestamp("s")
_EARLIEST, _TOO_LATE = (pa.scalar(datetime(year, 1, 1), _SECONDS) for year in (1900, 2200))
_DATE_TIME_SHAPE = r"^(19|20|21)\d\d-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?$"


def wall_clock(rows: pa.Table, period: Period, timezone: str | None) -> pa.Array:
    """Returns each hit's wall-clock time.

    It comes from `date_time`, or else an epoch column in the suite's zone, or else the period's
    start.
    """
    times = pa.nulls(rows.num_rows, _SECONDS)
    if DATE_TIME in rows.column_names:
        times = read_date_time(rows[DATE_TIME].combine_chunks())
    for name in EPOCH_COLUMNS:
        if times.null_count and timezone and name in rows.column_names:
            times = pc.coalesce(times, _from_epoch(rows[name].combine_chunks(), timezone))
    return times.fill_null(period.start)


def read_date_time(texts: pa.Array) -> pa.Array:
    """Parses `YYYY-MM-DD HH:MM[:SS]`, and gives null for any other text or an impossible date."""
    if (times := _all_usual(texts)) is not None:
        return times
    shaped = _matching(texts, _DATE_TIME_SHAPE)
    try:
        return shaped.cast(_SECONDS)
    except pa.ArrowInvalid:  # such as 30 February; Arrow's lenient parser would make it March
        return pa.array(map(_existing, shaped.to_pylist()), _SECONDS)


def _all_usual(texts: pa.Array) -> pa.Array | None:
    """Parses texts that are all sound and have seconds, which spares them the slow pattern."""
    if pc.not_equal(pc.binary_length(texts), len("2000-01-01 00:00:00")).true_count:
        return None
    try:
        times = texts.cast(_SECONDS)
    except pa.ArrowInvalid:
        return None
    is_odd = pc.or_(pc.less(times, _EARLIEST), pc.greater_equal(times, _TOO_LATE))
    return None if is_odd.true_count else times


def _existing(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text or "")
    except ValueError:
        return None


def _from_epoch(texts: pa.Array, timezone: str) -> pa.Array:
    seconds = _matching(texts, r"^[1-9]\d{0,9}$").cast(pa.int64())
    return pc.local_timestamp(seconds.cast(pa.timestamp("s", timezone)))


def _matching(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
