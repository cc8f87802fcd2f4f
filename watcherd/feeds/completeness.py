"""Decides whether a day is whole, and whether it fires."""

from collections.abc import Set
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from watcherd.feeds.calendar import expected_periods, period_end
from watcherd.feeds.period import Frequency, Period
from watcherd.text.enums import TextEnum


class DayStatus(TextEnum):
    WAITING = "waiting"
    COMPLETE = "complete"
    PARTIAL = "partial"
    TIMED_OUT = "timed_out"


OnTimeout = Literal["ignore", "process_partial"]
EmptyPeriods = Literal["manifest", "silent"]

QUIET_PERIODS = (
    "By default Adobe sends nothing for a period with no hits, which looks like a lost delivery."
    ' Tick "Send manifest even when no data" in the feed\'s settings in Adobe, or set the'
    " watcher's `empty_periods: silent` to count such a period as empty at its day's deadline."
)


@dataclass(frozen=True)
class Policy:
    """Holds the watcher's settings that decide when a day is whole, times out and fires."""

    frequency: Frequency
    zone: ZoneInfo
    complete_day: bool = True
    timeout: timedelta = timedelta(hours=12)
    on_timeout: OnTimeout = "ignore"
    empty_periods: EmptyPeriods = "manifest"
    date_offset: int = 0  # days that the feed runs behind


@dataclass(frozen=True)
class Verdict:
    status: DayStatus
    expected: tuple[Period, ...]
    missing: tuple[Period, ...]
    fires: bool  # the day's arrived periods are released to apps


def deadline(day: date, policy: Policy) -> datetime:
    due = day + timedelta(days=policy.date_offset)
    return period_end(Period(due), policy.zone) + policy.timeout


def latest_day(policy: Policy, now: datetime) -> date:
    """Returns the newest day that the feed should have begun: today, less its `date_offset`."""
    return now.astimezone(policy.zone).date() - timedelta(days=policy.date_offset)


def can_be_silent(frequency: Frequency, has_deliveries: bool) -> bool:
    """Says whether a day's absent periods could be ones without hits.

    An hourly feed that is silent all day has more likely stopped than had no hits.
    """
    return has_deliveries or frequency == "daily"


def judge_day(
    day: date,
    arrived: Set[Period],
    skipped: Set[Period],
    policy: Policy,
    now: datetime,
    begun: Set[Period] = frozenset(),
    empty: Set[Period] = frozenset(),
    cover: tuple[Period, ...] = (),
) -> Verdict:
    """Decides a day's status, the periods that it misses, and whether it fires.

    `begun` holds the periods of which some file has come, or is known to be owed. Those are never
    taken for empty. `empty` holds those that Adobe has shown to have no hits. `cover` has
    the periods to expect, if they are not those of the policy's frequency.
    """
    expected = cover or expected_periods(day, policy.frequency, policy.zone)
    settled = {*arrived, *skipped, *(empty - begun)}
    missing = tuple(period for period in expected if period not in settled)
    has_deliveries = any(period.day == day for period in arrived)
    is_overdue = now >= deadline(day, policy)

    frequency = expected[0].frequency if expected else policy.frequency
    is_silent = policy.empty_periods == "silent" and can_be_silent(frequency, has_deliveries)
    if is_overdue and is_silent:
        missing = tuple(period for period in missing if period in begun)

    if not missing:
        status = DayStatus.COMPLETE
    elif not is_overdue:
        status = DayStatus.WAITING
    elif has_deliveries and policy.on_timeout == "process_partial":
        status = DayStatus.PARTIAL
    else:
        status = DayStatus.TIMED_OUT
    is_released = status in (DayStatus.COMPLETE, DayStatus.PARTIAL) or not policy.complete_day
    return Verdict(status, expected, missing, fires=has_deliveries and is_released)
