"""Chooses which of a day's overlapping deliveries its hits come from.

The chosen periods are the day's *cover*, and no two of them overlap. Any other delivery of the day
is *spare*: the tables take only its hits of other dates, of which it may have the only copy.
"""

from collections.abc import Collection, Set
from datetime import date
from itertools import groupby
from zoneinfo import ZoneInfo

from watcherd.feeds.calendar import expected_periods
from watcherd.feeds.period import Frequency, Period


def choose_cover(
    day: date,
    frequency: Frequency,
    zone: ZoneInfo,
    known: Set[Period],
    sound: Set[Period],
    *,
    is_overdue: bool,
) -> tuple[Period, ...]:
    """Lists the periods that a day comes from: its hours if they are whole, else its daily file.

    `known` holds the periods that have arrived, were skipped or count as empty, and `sound` those
    of them whose hits can be had. Where nothing is whole, the day waits for the rest of what it
    has. `frequency` is the watcher's, which says what to expect where nothing has come.
    """
    if all(period.frequency == frequency for period in known):
        return expected_periods(day, frequency, zone)
    if known == {Period(day)}:  # as most days of history are
        return (Period(day),)
    by_hour = groupby(expected_periods(day, "15m", zone), lambda one: one.whole_hour)
    hours = tuple(
        period
        for hour, quarters in by_hour
        for period in _cover_of_hour(hour, list(quarters), frequency, known, sound)
    )
    if all(period in sound for period in hours):
        return hours
    # No more hours will come to a watcher that has become daily, but the day's file may.
    is_awaited = frequency == "daily" and not is_overdue
    return (
        (Period(day),) if Period(day) in sound or is_awaited or known.isdisjoint(hours) else hours
    )


def _cover_of_hour(
    hour: Period,
    quarters: list[Period],
    frequency: Frequency,
    known: Set[Period],
    sound: Set[Period],
) -> list[Period]:
    begun = [quarter for quarter in quarters if quarter in known]
    # An hour is named like its first quarter, so a later quarter shows what that file really was.
    is_split = frequency == "15m" and any(quarter.minute for quarter in begun)
    if is_split or all(quarter in sound for quarter in quarters):
        return quarters
    if hour in sound or (hour in known and not begun):
        return [hour]
    return quarters if begun or frequency == "15m" else [hour]


def is_spare(period: Period, cover: Collection[Period]) -> bool:
    return period not in cover and any(map(period.overlaps, cover))


def uncovered(whole: Period, parts: Collection[Period], zone: ZoneInfo) -> list[Period]:
    """Lists the quarters of an hour, within `whole`, that none of `parts` covers."""
    quarters = filter(whole.overlaps, expected_periods(whole.day, "15m", zone))
    return [quarter for quarter in quarters if not any(map(quarter.overlaps, parts))]
