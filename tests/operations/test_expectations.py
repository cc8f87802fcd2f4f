"""What the Day page says of a delivery that has not come."""

from datetime import UTC, date, datetime

import pytest

from watcherd.feeds.period import Period
from watcherd.operations.watchers.day_details import expectation

DAY = date(2026, 3, 2)  # New York is then five hours behind UTC


@pytest.mark.parametrize(
    ("period", "due_at"),
    [
        (Period(DAY), datetime(2026, 3, 3, 5, tzinfo=UTC)),
        (Period(DAY, 14), datetime(2026, 3, 2, 20, tzinfo=UTC)),
        (Period(DAY, 14, 30), datetime(2026, 3, 2, 19, 45, tzinfo=UTC)),
    ],
)
def test_the_expected_name_fits_the_periods_files_and_no_others(site, period, due_at):
    site.watcher |= {"frequency": period.frequency, "late_after": "1h"}
    site.deliver(period, parts=2)
    own = set(site.feed.iterdir())
    site.deliver(Period(date(2026, 3, 3)), Period(DAY, 15))
    expected = expectation(site.workspace.config.watchers["shop"], period)
    assert set(site.feed.glob(expected.pattern)) == own
    assert (expected.due_at, (expected.late_at - due_at).seconds) == (due_at, 3600)


def test_renamed_files_are_expected_by_their_pattern(site):
    site.watcher["naming"] = {"source_pattern": "clicks_*.csv", "date_pattern": "yyyyMMddHH"}
    expected = expectation(site.workspace.config.watchers["shop"], Period(DAY, 14))
    assert (expected.pattern, expected.is_dated, expected.late_at) == ("clicks_*.csv", False, None)
