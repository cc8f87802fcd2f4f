"""Puts lists of periods into words."""

from collections.abc import Iterable, Mapping, Sequence

from watcherd.feeds.period import PERIOD_NOUNS, Frequency, Period
from watcherd.text.wording import counted, stretches


def times_text(keys: Iterable[str]) -> str:
    """Describes periods of one day, as in `03:00, 14:00, 18:00 to 23:00`."""
    periods = sorted(period for period in map(Period.from_key, keys) if period.hour is not None)
    if not periods:
        return "its delivery"
    parts = []
    for own in stretches(periods, _place_in_day):
        stretch = [period.time_text for period in own]
        parts += [f"{stretch[0]} to {stretch[-1]}"] if len(stretch) > 3 else stretch
    return ", ".join(parts)


def _place_in_day(period: Period) -> int:
    hour = period.hour or 0
    return hour if period.minute is None else 4 * hour + period.minute // 15


def given_up(number: int, frequency: Frequency) -> str:
    """Returns a phrase for the number of skipped periods, such as "2 hours given up"."""
    return f"{counted(number, PERIOD_NOUNS[frequency])} given up"


def periods_text(periods: Sequence[Period]) -> str:
    """Describes sorted periods of any days, briefly enough for a title."""
    first, last = periods[0], periods[-1]
    if len(periods) == 1:
        return str(first)
    if first.day == last.day:
        return f"{first.day} {times_text(period.key for period in periods)}"
    nouns = {PERIOD_NOUNS[period.frequency] for period in periods}
    noun = nouns.pop() if len(nouns) == 1 else "period"
    return f"{counted(len(periods), noun)} from {first} to {last}"


def by_text(texts: Mapping[Period, str]) -> dict[str, list[Period]]:
    """Groups the periods of which the same is said, in time order."""
    grouped: dict[str, list[Period]] = {}
    for period in sorted(texts):
        grouped.setdefault(texts[period], []).append(period)
    return grouped


def remark_lines(remarks: Mapping[str, str]) -> list[str]:
    """Words remarks on one day's periods, as in `14:00, 15:00: Adobe is processing its job.`"""
    grouped = by_text({Period.from_key(key): text for key, text in remarks.items()})
    return [
        text if own[0].hour is None else f"{times_text(one.key for one in own)}: {text}"
        for text, own in grouped.items()
    ]
