"""Decides which currency a report's amounts are in, and converts an app's by daily rates."""

from collections.abc import Collection, Sequence
from datetime import date

from watcherd.contract.reports import Report, ReportSource
from watcherd.text.wording import counted, listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.reports.scans import Scan


class Money:
    """Knows whether the amounts of some apps can be added up, and in which currency."""

    def __init__(self, report: Report, sources: Sequence[ReportSource]) -> None:
        self._wanted, self._sources = report.currency, sources
        self._currencies = {one.currency for one in sources}
        self._is_one_suite = len({one.report_suite for one in sources}) == 1

    @property
    def currency(self) -> str | None:
        """Gives the one currency that all amounts come out in, if that is known."""
        return self._wanted or (None if self.is_mixed else self._sources[0].currency)

    @property
    def is_mixed(self) -> bool:
        return not self._wanted and len(self._currencies) > 1

    @property
    def matters(self) -> bool:
        """Says whether an amount must be told from a count, since it cannot be summed as it is."""
        if self._wanted:
            return self._currencies != {self._wanted}
        return self.is_mixed or (None in self._currencies and not self._is_one_suite)

    def converts(self, source: ReportSource) -> bool:
        return self._wanted not in (None, source.currency)

    def check(self, amount: str, *, is_by_currency: bool) -> None:
        """Raises unless an amount can be reported."""
        unknown = [one.app for one in self._sources if not one.currency]
        if self.matters and unknown:
            raise JobError(
                f"{amount} is an amount, and the currency of {listed(unknown)} is not known. Give"
                " each one's watcher the suite's, like `currency: USD`, and map no"
                " column of that name."
            )
        if self.is_mixed and not is_by_currency:
            own = listed([f"{one.app} in {one.currency}" for one in self._sources], 20)
            raise JobError(
                f"{amount} cannot be added up across currencies: {own}. Convert it with"
                " --currency and a table of `rates`, or keep them apart with --by currency."
            )


def refuse_missing_rates(source: ReportSource, wanted: str | None, days: Collection[date]) -> None:
    if missing := sorted(set(days) - source.rates.keys()):
        more = f", nor on {counted(len(missing) - 1, 'later date')}" if missing[1:] else ""
        raise JobError(
            f"`rates` has no rate from {source.currency} to {wanted} on {missing[0]}{more}. Add"
            " what is missing. For weekends and holidays, `carry_rates: 4` lets a rate stand for"
            " four more days."
        )


def rate_of(hits: Scan) -> str:
    """Writes the rate of a hit's date, with every digit that the user's table gives."""
    rates = hits.query.source.rates
    if not rates:  # no date has a hit
        return "1"
    places = max(len(f"{rate:f}".partition(".")[2]) for rate in rates.values())
    digits = places + len(str(int(max(rates.values()))))
    # As text, since some engines read a number with a point as a float.
    rows = ", ".join(f"(DATE '{day}', '{rate:f}')" for day, rate in sorted(rates.items()))
    step = hits.query.step(
        "rates",
        f"SELECT hit.rate_date, exact(hit.rate, {digits}, {places}) AS rate"
        f" FROM (VALUES {rows}) AS hit(rate_date, rate)",
    )
    return f"{hits.join(step, {'rate_date': 'hit.event_date'})}.rate"
