"""Gives the current time and the delay before a retry, and formats times for people."""

from datetime import UTC, datetime, timedelta, tzinfo

_SHORTEST_WAIT = timedelta(seconds=0.1)  # a wait of zero would stay zero when doubled


def utc_now() -> datetime:
    return datetime.now(UTC)


def back_off(failures: int, first: timedelta, longest: timedelta) -> timedelta:
    """Returns the wait before the next try: `first`, doubled with each failure up to `longest`."""
    doubled: timedelta = max(first, _SHORTEST_WAIT) * 2 ** min(failures - 1, 16)
    return min(doubled, max(first, longest))


def show_time(moment: datetime | None, zone: tzinfo | None = None) -> str:
    """Formats a time in the given zone, or else this machine's. None gives an empty string."""
    return "" if moment is None else f"{moment.astimezone(zone):%Y-%m-%d %H:%M %Z}"
