"""Guesses a suite's time zone by comparing hits' wall-clock `date_time` with their UTC epochs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

# The first is the instant of date_time itself. The last is when Adobe got the hit.
_EPOCH_COLUMNS = ("post_cust_hit_time_gmt", "cust_hit_time_gmt", "hit_time_gmt")
_OFFSET_STEP = timedelta(minutes=15)
_LEAST_AGREEMENT = 0.8

# Many zones fit any sample. These are the likeliest for a report suite, in order.
_LIKELY_ZONES = (
    "America/New_York",
    "America/Los_Angeles",
    "America/Chicago",
    "America/Denver",
    "America/Phoenix",
    "Europe/Berlin",
    "Europe/London",
    "UTC",
    "Europe/Helsinki",
    "Europe/Moscow",
    "Asia/Tokyo",
    "Asia/Kolkata",
    "Asia/Singapore",
    "Asia/Dubai",
    "Asia/Bangkok",
    "Australia/Sydney",
    "Australia/Brisbane",
    "Australia/Adelaide",
    "Pacific/Auckland",
    "America/Sao_Paulo",
    "America/Halifax",
    "America/Mexico_City",
    "America/Bogota",
    "America/Anchorage",
    "Pacific/Honolulu",
    "Africa/Johannesburg",
)


@dataclass(frozen=True)
class ZoneGuess:
    zone: str
    offsets: tuple[str, ...]  # those seen, such as UTC-04:00
    hits: int
    others: tuple[str, ...]  # likely zones that fit as well


def guess_zone(hits: Iterable[Mapping[str, str]]) -> ZoneGuess | None:
    seen = Counter(filter(None, map(_instant_and_offset, hits)))
    if not seen:
        return None

    def agreeing(name: str) -> Counter[timedelta]:
        zone, offsets = ZoneInfo(name), Counter[timedelta]()
        for (instant, offset), count in seen.items():
            if instant.astimezone(zone).utcoffset() == offset:
                offsets[offset] += count
        return offsets

    regional = sorted(zone for zone in available_timezones() if "/" in zone)
    scores = {name: agreeing(name).total() for name in (*_LIKELY_ZONES, *regional)}
    best = max(scores.values())
    if best < _LEAST_AGREEMENT * seen.total():
        return None
    zone, *others = [name for name, score in scores.items() if score == best]
    offsets = tuple(map(_written, sorted(agreeing(zone))))
    return ZoneGuess(zone, offsets, best, tuple(name for name in others if name in _LIKELY_ZONES))


def _instant_and_offset(hit: Mapping[str, str]) -> tuple[datetime, timedelta] | None:
    epoch = next((hit[c] for c in _EPOCH_COLUMNS if hit.get(c, "0") not in ("", "0")), "")
    try:
        instant = datetime.fromtimestamp(int(epoch), UTC)
        wall_clock = datetime.fromisoformat(hit.get("date_time", "")).replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None
    quarter = instant.replace(minute=instant.minute // 15 * 15, second=0)
    return quarter, round((wall_clock - instant) / _OFFSET_STEP) * _OFFSET_STEP


def _written(offset: timedelta) -> str:
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    return f"UTC{'-' if offset < timedelta() else '+'}{hours:02}:{minutes:02}"
