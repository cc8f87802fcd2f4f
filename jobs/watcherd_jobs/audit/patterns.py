"""Finds the causes that show only across a day's hours: a time-zone shift, a currency factor."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from statistics import median

from watcherd.contract.audit import Values

_SHIFTS = sorted((hours for hours in range(-14, 15) if hours), key=abs)
_FEWEST_HOURS = 3
_AGREEMENT = 0.8
_ROUNDING = Decimal("0.005")  # Adobe may round each converted amount to the cent


def find_shift(
    adobe: Mapping[int, Values], feed: Mapping[int, Values], metrics: Sequence[str]
) -> int | None:
    """Returns the hours by which Adobe's clock is ahead, if a shift makes the two series agree."""

    def agreement(shift: int) -> tuple[int, int]:
        pairs = [(adobe[hour], feed[hour - shift]) for hour in adobe if hour - shift in feed]
        busy = [(a, f) for a, f in pairs if any(a[m] or f[m] for m in metrics)]
        return sum(all(abs(a[m] - f[m]) <= _ROUNDING for m in metrics) for a, f in busy), len(busy)

    unshifted, _ = agreement(0)
    for shift in _SHIFTS:
        agreeing, compared = agreement(shift)
        if agreeing >= max(_FEWEST_HOURS, _AGREEMENT * compared) and agreeing > unshifted:
            return shift
    return None


def find_factor(adobe: Mapping[int, Values], feed: Mapping[int, Values]) -> Decimal | None:
    """Returns the constant factor that turns the feed's revenue into Adobe's, if there is one.

    Only the hours whose orders and units agree are compared.
    """
    alike = [
        (theirs["revenue"], ours["revenue"], ours)
        for hour, theirs in adobe.items()
        if (ours := feed.get(hour))
        and ours.get("revenue")
        and all(theirs.get(metric) == ours.get(metric) for metric in ("orders", "units"))
    ]
    if len(alike) < 2:
        return None
    # Large amounts give the factor's digits best.
    largest = sorted(alike, key=lambda one: abs(one[1]))[-3:]
    factor = median(theirs / ours for theirs, ours, _ in largest)
    fitting = [(a, f) for a, f, own in alike if abs(a - f * factor) <= rounding_of(own, factor)]
    differing = [(a, f) for a, f in fitting if abs(a - f) > _ROUNDING]
    if factor <= 0 or len(differing) < max(2, _AGREEMENT * len(alike)):
        return None
    return sum((a for a, _ in fitting), Decimal(0)) / sum(f for _, f in fitting)


def rounding_of(values: Values, factor: Decimal) -> Decimal:
    """Returns how far converted revenue can stray, if each line was rounded on either side."""
    lines = max(values.get("units", 0), values.get("orders", 0), 1)
    return 2 * _ROUNDING * (lines + 1) * max(factor, Decimal(1))
