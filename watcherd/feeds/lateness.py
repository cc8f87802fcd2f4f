"""Decides which missing periods are late."""

from collections.abc import Iterable, Set
from dataclasses import replace
from datetime import datetime, timedelta

from watcherd.feeds.calendar import period_before, period_end
from watcherd.feeds.completeness import Policy
from watcherd.feeds.period import Period


def due_at(period: Period, policy: Policy) -> datetime:
    """Returns when a period is due: at its end, plus the days that the feed runs behind."""
    day = period.day + timedelta(days=policy.date_offset)
    return period_end(replace(period, day=day), policy.zone)


def late_periods(
    missing: Iterable[Period],
    begun: Set[Period],
    policy: Policy,
    late_after: timedelta,
    now: datetime,
) -> list[Period]:
    """Picks the missing periods that were due at least `late_after` ago.

    In a feed that sends nothing for an empty period, only one whose files have begun to come can be
    late.
    """
    return [
        period
        for period in missing
        if (policy.empty_periods != "silent" or period in begun)
        and due_at(period, policy) + late_after <= now
    ]


def stretches(periods: Iterable[Period], policy: Policy) -> list[tuple[Period, list[Period]]]:
    """Groups periods into consecutive stretches, each paired with the period just before it."""
    found: list[tuple[Period, list[Period]]] = []
    for period in sorted(periods):
        before = period_before(period, policy.zone)
        if found and found[-1][1][-1] == before:
            found[-1][1].append(period)
        else:
            found.append((before, [period]))
    return found
