"""Judges whether a period has far fewer or far more hits than the same time in earlier weeks."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from math import sqrt
from statistics import median
from typing import Literal
from zoneinfo import ZoneInfo

from watcherd.feeds.calendar import period_spans
from watcherd.feeds.period import Period

WEEKS_COMPARED = 6
FEWEST_WEEKS = 3  # a median of three outvotes one outlier
HISTORY = timedelta(weeks=WEEKS_COMPARED + 1)
FEWEST_HITS = 100
FEWER, MORE = 2 / 3, 2
DEVIATIONS = 4.5

_DEVIATIONS_PER_MEDIAN = 1.4826  # turns a median absolute deviation into a standard one
_CHANCE_ALONE = 0.5  # the standard deviation of a Poisson count's square root


@dataclass(frozen=True)
class Volume:
    period: Period
    hits: int
    expected: float
    verdict: Literal["fewer", "more", "usual", "unsure"]


class Rhythm:
    """Predicts a period's hits from earlier weeks. `hits` must cover `HISTORY` before its day."""

    def __init__(self, hits: Mapping[Period, int], zone: ZoneInfo) -> None:
        self._hits, self._zone = hits, zone
        # Hits per hour, since a change of the clocks makes one period longer or shorter.
        self._rates: dict[date, dict[Period, float]] = defaultdict(dict)
        for period, count in hits.items():
            if length := self._hours_in(period):
                self._rates[period.day][_time_of_day(period)] = count / length

    def judge(self, period: Period) -> Volume | None:
        """Compares a period's hits with the prediction. Returns None if history is too short."""
        growth = self._growth(period.day)
        expected = self._expected(period, growth)
        if expected is None:
            return None
        hits = self._hits[period]
        if expected < FEWEST_HITS:
            return Volume(period, hits, expected, "unsure")
        if FEWER * expected < hits < MORE * expected:
            return Volume(period, hits, expected, "usual")
        # A count's square root scatters about as much in a quiet hour as in a busy one.
        if abs(sqrt(hits) - sqrt(expected)) < DEVIATIONS * self._scatter(period.day, growth):
            return Volume(period, hits, expected, "unsure")
        return Volume(period, hits, expected, "fewer" if hits < expected else "more")

    def _expected(self, period: Period, growth: dict[int, float]) -> float | None:
        time = _time_of_day(period)
        scaled = [
            rate * factor
            for weeks, factor in growth.items()
            if (rate := self._rates[period.day - timedelta(weeks=weeks)].get(time)) is not None
        ]
        return median(scaled) * self._hours_in(period) if len(scaled) >= FEWEST_WEEKS else None

    def _growth(self, day: date) -> dict[int, float]:
        """Maps each number of weeks back to the factor by which traffic has grown since then.

        The factor is a median over the last seven days, so up to three odd days do not skew it.
        """
        growth = {}
        for weeks in range(1, WEEKS_COMPARED + 1):
            ratios = []
            for recent in _week_before(day):
                now, then = self._rates[recent], self._rates[recent - timedelta(weeks=weeks)]
                shared = now.keys() & then.keys()
                if base := sum(then[time] for time in shared):
                    ratios.append(sum(now[time] for time in shared) / base)
            if len(ratios) >= FEWEST_WEEKS:
                growth[weeks] = median(ratios)
        return growth

    def _scatter(self, day: date, growth: dict[int, float]) -> float:
        """Estimates the usual error of a prediction, in square roots of hits, from last week."""
        strays = [
            abs(sqrt(self._hits[period]) - sqrt(expected))
            for recent in _week_before(day)
            for period in (replace(time, day=recent) for time in self._rates[recent])
            if (expected := self._expected(period, growth))
        ]
        return max(_CHANCE_ALONE, _DEVIATIONS_PER_MEDIAN * median(strays or [0]))

    def _hours_in(self, period: Period) -> float:
        spans = period_spans(period, self._zone)
        return sum((end - start) / timedelta(hours=1) for start, end in spans)


def _time_of_day(period: Period) -> Period:
    """Returns a key that is equal for the same period of any day."""
    return Period(date.min, period.hour, period.minute)


def _week_before(day: date) -> list[date]:
    return [day - timedelta(days=back) for back in range(1, 8)]
