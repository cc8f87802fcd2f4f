"""Works out which periods a day has in a time zone, and when each starts and ends."""

from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import groupby
from zoneinfo import ZoneInfo

from watcherd.feeds.period import Frequency, Period

Span = tuple[datetime, datetime]  # a start and an end, in UTC

# Every offset in use is a multiple of this, so no period falls between two steps.
_STEP = timedelta(minutes=15)
_MARGIN = timedelta(hours=3)  # more than any change of the clocks
_STEPS = [number * _STEP for number in range((timedelta(days=1) + 2 * _MARGIN) // _STEP)]
_MINUTES: dict[Frequency, int] = {"15m": 15, "hourly": 60, "daily": 24 * 60}


def expected_periods(day: date, frequency: Frequency, zone: ZoneInfo) -> tuple[Period, ...]:
    """Lists the periods that a feed should deliver for a day.

    When the clocks go forward the day has 23 hours, or 92 quarters. When they go back, the repeated
    hour is one period, and so is each of its repeated quarters.
    """
    return tuple(_spans_by_period(day, frequency, zone))


def period_spans(period: Period, zone: ZoneInfo) -> tuple[Span, ...]:
    """Lists the stretches of time that a period covers.

    A quarter that the clocks repeat has two, and a period that they skip has none.
    """
    return _spans_by_period(period.day, period.frequency, zone).get(period, ())


def period_end(period: Period, zone: ZoneInfo) -> datetime:
    """Returns the end of a period in UTC.

    One that the clocks skipped ends with the one before it.
    """
    spans = period_spans(period, zone)
    return spans[-1][1] if spans else period_end(period_before(period, zone), zone)


def period_start(period: Period, zone: ZoneInfo) -> datetime:
    spans = period_spans(period, zone)
    return spans[0][0] if spans else period_end(period, zone)


def period_before(period: Period, zone: ZoneInfo) -> Period:
    day, frequency = period.day, period.frequency
    while not (earlier := [p for p in expected_periods(day, frequency, zone) if p < period]):
        day -= timedelta(days=1)
    return earlier[-1]


@lru_cache(maxsize=1024)
def _spans_by_period(
    day: date, frequency: Frequency, zone: ZoneInfo
) -> dict[Period, tuple[Span, ...]]:
    """Maps each of the day's periods, in order, to the time that it covers."""
    found: dict[Period, tuple[Span, ...]] = {}
    minutes = _MINUTES[frequency]
    for _, group in groupby(_quarters(day, zone), lambda quarter: quarter[0] // minutes):
        quarters = list(group)
        (minute, start), (_, last) = quarters[0], quarters[-1]
        period = Period.containing(datetime.combine(day, time(*divmod(minute, 60))), frequency)
        found[period] = (*found.get(period, ()), (start, last + _STEP))
    return found


@lru_cache(maxsize=8)
def _quarters(day: date, zone: ZoneInfo) -> list[tuple[int, datetime]]:
    """Lists the day's quarters of an hour, each as its minute on the wall clock and its UTC start.

    It steps through UTC, because arithmetic on local times ignores changes of the clocks.
    """
    start = datetime.combine(day, time.min, zone).astimezone(UTC) - _MARGIN
    clocks = ((instant.astimezone(zone), instant) for instant in map(start.__add__, _STEPS))
    return [(60 * at.hour + at.minute, instant) for at, instant in clocks if at.day == day.day]


def days_between(first: date, last: date) -> list[date]:
    """Lists the dates from `first` to `last`, both included."""
    return [first + timedelta(days=n) for n in range((last - first).days + 1)]
