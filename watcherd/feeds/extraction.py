"""Finds the period in a renamed file's name: by regex, by index, or by its date pattern."""

import re
from dataclasses import dataclass

from watcherd.feeds.date_patterns import DatePattern, date_pattern
from watcherd.feeds.file_names import BadNameError, base_name, period_from
from watcherd.feeds.period import Frequency, Period

Span = tuple[int, int]
_Fields = dict[str, str]

_ADOBE_PATTERNS = ("yyyy-MM-dd", "yyyyMMdd")
_HOUR_AFTER_DATE = re.compile(r"[-_T./ ]?(\d\d)(?=(?:\d\d){0,2}(?!\d))", re.ASCII)
_MINUTES = re.compile(r"(?P<separator>[-_:./]?)(?P<minute>\d\d)(?:\d\d)?(?!\d)", re.ASCII)
_HOUR_AT_START = re.compile(r"\D?(\d\d)", re.ASCII)


@dataclass(frozen=True)
class Extraction:
    frequency: Frequency
    date_pattern: str | None = None
    regex: str | None = None
    date_group: int | str = 1
    hour_group: int | str | None = None
    date_span: Span | None = None
    hour_span: Span | None = None

    def pick(self, path: str) -> Period:
        """Reads the period from the place in the name that the settings give."""
        if self.regex:
            return _period(self._by_regex(path))
        if self.date_span:
            return _period(self._by_index(base_name(path), *self.date_span))
        return self.search(path)

    def search(self, path: str) -> Period:
        """Finds the period anywhere in the file's name, or else in its folders."""
        for text in (base_name(path), path):
            for pattern in self._patterns:
                if match := re.search(rf"(?<!\d){pattern.regex.pattern}", text, re.ASCII):
                    return _period(self._with_time(match.groupdict(), text[match.end() :]))
        raise BadNameError(f"It holds no date like {self._wanted}. Set naming.date_pattern.")

    def match(self, path: str) -> re.Match[str] | None:
        if self.regex is None:
            return None
        return re.search(self.regex, base_name(path)) or re.search(self.regex, path)

    @property
    def _patterns(self) -> list[DatePattern]:
        return [*map(date_pattern, [self.date_pattern] if self.date_pattern else _ADOBE_PATTERNS)]

    @property
    def _wanted(self) -> str:
        return " or ".join(pattern.text for pattern in self._patterns)

    def _by_regex(self, path: str) -> _Fields:
        match = self.match(path)
        if match is None:
            raise BadNameError(f"It does not match the regex {self.regex}.")
        picked = match[self.date_group] or ""
        dates = (pattern.regex.fullmatch(picked) for pattern in self._patterns)
        if (date := next(filter(None, dates), None)) is None:
            raise BadNameError(f"date_group picks '{picked}', which is not like {self._wanted}.")
        if self.hour_group is None or (hour := match[self.hour_group]) is None:
            return self._with_time(date.groupdict(), match.string[match.end(self.date_group) :])
        if not (time := re.fullmatch(r"\D?([0-9]{1,2})((?:[0-9]{2}){0,2})", hour)):
            raise BadNameError(f"hour_group picks '{hour}', which is not an hour.")
        rest = time[2] + match.string[match.end(self.hour_group) :]
        return self._with_time(date.groupdict() | {"hour": time[1]}, rest)

    def _by_index(self, name: str, start: int, end: int) -> _Fields:
        """Reads the date and time from fixed positions in the name.

        `end` may be the date's last character or the one after it: the pattern's width says which.
        """
        for pattern in self._patterns:
            stop = start + pattern.width
            if end in (stop - 1, stop) and (date := pattern.regex.fullmatch(name, start, stop)):
                if self.hour_span is None:
                    return self._with_time(date.groupdict(), name[stop:])
                hour = _hour_by_index(name, *self.hour_span)
                return self._with_time(date.groupdict() | {"hour": hour[1]}, name[hour.end() :])
        raise _wrong_span("date", name, start, end, f"a date like {self._wanted}")

    def _with_time(self, fields: _Fields, rest: str) -> _Fields:
        """Adds the hour and minute from `rest`, the text that follows what has been matched.

        Digits that stand apart may number the parts. So a daily feed looks for no hour, and only a
        15-minute feed takes a minute from after a separator.
        """
        if "hour" not in fields:
            hour = None if self.frequency == "daily" else _HOUR_AFTER_DATE.match(rest)
            if hour is None:
                return fields
            fields, rest = fields | {"hour": hour[1]}, rest[hour.end() :]
        found = _MINUTES.match(rest)
        if found and (self.frequency == "15m" or not found["separator"]):
            return {"minute": found["minute"]} | fields
        return fields


def _hour_by_index(name: str, start: int, end: int) -> re.Match[str]:
    hour = _HOUR_AT_START.match(name, start)
    if hour is None or end not in (hour.end() - 1, hour.end()):
        raise _wrong_span("hour", name, start, end, "an hour of two digits")
    return hour


def _wrong_span(key: str, name: str, start: int, end: int, wanted: str) -> BadNameError:
    return BadNameError(
        f"{key}_start {start} and {key}_end {end} pick '{name[start:end]}', or with the end "
        f"'{name[start : end + 1]}'. Neither is {wanted}. Count from 0."
    )


def _period(fields: _Fields) -> Period:
    day = fields["year"], fields["month"], fields["day"]
    return period_from(*day, fields.get("hour"), fields.get("minute"))
