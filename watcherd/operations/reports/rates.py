"""Reads the user's table of exchange rates, and picks a pair's rate for each day of a report."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Context, Decimal
from pathlib import Path

from watcherd.config.values import currency_code
from watcherd.errors import ConfigError
from watcherd.text.spreadsheet import WORKBOOK_STARTS, Sheet, SpreadsheetError
from watcherd.text.wording import counted, listed

MAX_BYTES = 20_000_000

_HEADINGS = ("date", "from", "to", "rate")
_NO_FIGURE = ("", "-", "N/A", "NA", "ND", "#N/A")  # as banks list a holiday
# Enough for a hundred billion to be right to the cent, and few enough for 38-digit decimals.
_DIGITS, _SMALLEST_STEP = Context(prec=15), Decimal("1e-18")
_LEAST, _MOST = Decimal("1e-7"), Decimal("1e7")
_MIDNIGHT = re.compile(r"[T ]+(0?0:00(:00(\.0+)?)?(Z|\+00:?00| UTC)?|12:00(:00)? ?AM)$", re.I)
_SURE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y",), ("%m %d %Y",)
# By the decimal mark: a number that is written with it.
_NUMBERS = {
    ".": re.compile(r"\+?([1-9]\d{0,2}([, ']\d{3})+|\d*)(\.\d*)?([eE][-+]?\d\d?)?", re.A),
    ",": re.compile(r"\+?([1-9]\d{0,2}([. ']\d{3})+|\d*)(,\d*)?([eE][-+]?\d\d?)?", re.A),
}

Pair = tuple[str, str]
Cells = Mapping[str, int]  # a column's distinct cells, each with the first line that has it


@dataclass(frozen=True)
class Rates:
    by_pair: Mapping[Pair, Mapping[date, Decimal]]  # what one `from` is worth in `to`

    def daily(
        self, pair: Pair, days: Sequence[date], carry: int
    ) -> tuple[dict[date, Decimal], list[str]]:
        """Gives the rate of each day that has one, and a notice of each liberty that was taken.

        A day's own rate comes first, then the inverse of the opposite pair's, and then those of up
        to `carry` days before.
        """
        direct, opposite = self.by_pair.get(pair, {}), self.by_pair.get(pair[::-1], {})
        rates, inverted, carried = {}, [], []
        for day in days:
            earlier = (day - timedelta(age) for age in range(carry + 1))
            if quoted := next((one for one in earlier if one in direct or one in opposite), None):
                rate = _DIGITS.plus(direct.get(quoted) or 1 / opposite[quoted])
                rates[day] = rate.quantize(_SMALLEST_STEP).normalize()
                inverted += [day] if quoted not in direct else []
                carried += [day] if quoted != day else []
        own, notices = f"{pair[0]} to {pair[1]}", []
        if inverted:
            notices.append(
                f"On {counted(len(inverted), 'day')}, {own} is 1 over the rate from {pair[1]} to"
                f" {pair[0]}."
            )
        if carried:
            notices.append(f"{own} has an earlier day's rate on {listed(carried)}.")
        return rates, notices


def read_rates(path: Path) -> Rates:
    try:
        with path.open("rb") as file:
            return _parse(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise ConfigError(f"Cannot read the rates in {path}: {error.strerror}.") from None
    except SpreadsheetError as error:
        raise ConfigError(f"Cannot read the rates in {path}: {error}") from None


def _parse(content: bytes) -> Rates:
    if len(content) > MAX_BYTES:
        raise SpreadsheetError(f"it has over {MAX_BYTES // 10**6} MB. Keep only your currencies.")
    if content.startswith(WORKBOOK_STARTS):
        raise SpreadsheetError("it is a workbook. Save it as CSV UTF-8.")
    sheet = Sheet(content, _HEADINGS)
    places = [sheet.position(heading) or 0 for heading in _HEADINGS]
    every = ((line, [cells[place] for place in places]) for line, cells in sheet.rows())
    rows = [(line, cells) for line, cells in every if cells[-1].upper() not in _NO_FIGURE]
    days = _dates({cells[0]: line for line, cells in reversed(rows)})
    numbers = _numbers({cells[-1]: line for line, cells in reversed(rows)}, sheet.separator)
    by_pair: dict[Pair, dict[date, Decimal]] = defaultdict(dict)
    for line, (day, source, target, text) in rows:
        try:
            pair, rate = (currency_code(source), currency_code(target)), numbers[text]
        except ValueError as error:
            raise SpreadsheetError(f"line {line}: {error}") from None
        if not _LEAST <= rate <= _MOST:
            raise SpreadsheetError(f"line {line}: a rate is from {_LEAST:f} to {_MOST:,f}: {text}.")
        if (other := by_pair[pair].setdefault(days[day], rate)) != rate:
            raise SpreadsheetError(
                f"line {line} gives {pair[0]} to {pair[1]} on {days[day]} as {rate}, and an earlier"
                f" line as {other}. Remove one."
            )
    return Rates(dict(by_pair))


def _dates(cells: Cells) -> dict[str, date]:
    """Reads a column of dates. Whether day or month comes first must show in the column itself."""
    sure = {text: _date(text, _SURE_FORMATS) for text in cells}
    readings = [
        {text: day or _date(text, formats) for text, day in sure.items()}
        for formats in (_DAY_FIRST, _MONTH_FIRST)
    ]
    whole = [one for one in readings if all(one.values())]
    if len(whole) == 2 and (unsure := [text for text in cells if whole[0][text] != whole[1][text]]):
        text = min(unsure, key=cells.__getitem__)
        raise SpreadsheetError(
            f"line {cells[text]}: '{text}' could be {whole[0][text]} or {whole[1][text]}. Write"
            " dates like 2026-03-01."
        )
    best = max(readings, key=lambda one: sum(map(bool, one.values())))
    if bad := [text for text, day in best.items() if not day]:
        text = min(bad, key=cells.__getitem__)
        raise SpreadsheetError(
            f"line {cells[text]}: '{text[:40]}' is not a date. Write dates like 2026-03-01."
        )
    return {text: day for text, day in best.items() if day}


def _date(text: str, formats: Sequence[str]) -> date | None:
    words = re.sub(r"[-/.,\s]+", " ", _MIDNIGHT.sub("", text)).strip()
    words = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", words)
    for form in formats:
        with suppress(ValueError):
            return datetime.strptime(words, form).date()
    return None


def _numbers(cells: Cells, separator: str) -> dict[str, Decimal]:
    """Reads a column of numbers, all with the same decimal mark."""
    readings = {mark: {text: _number(text, mark) for text in cells} for mark in _NUMBERS}
    point, comma = readings.values()
    if None not in (*point.values(), *comma.values()):
        # A point is taken for the decimal mark, except where spreadsheets use it for thousands.
        unsure = [t for t in cells if point[t] != comma[t] and ("," in t or separator == ";")]
        if text := min(unsure, key=cells.__getitem__, default=None):
            raise SpreadsheetError(
                f"line {cells[text]}: '{text}' could be {point[text]} or {comma[text]}. Write"
                " rates with four decimal places or more."
            )
    best = max(readings.values(), key=lambda one: sum(n is not None for n in one.values()))
    if bad := [text for text, number in best.items() if number is None]:
        text = min(bad, key=cells.__getitem__)
        raise SpreadsheetError(
            f"line {cells[text]}: '{text[:40]}' is not a rate. Write each like 1.0843, with the"
            " same decimal mark."
        )
    return {text: number for text, number in best.items() if number is not None}


def _number(text: str, mark: str) -> Decimal | None:
    text = " ".join(text.split())
    if not (_NUMBERS[mark].fullmatch(text) and re.match(r"\+?[.,]?\d", text)):
        return None
    return Decimal(re.sub(f"[^0-9eE+{mark}-]", "", text).replace(",", "."))
