"""Calls Adobe's Data Feed API: a feed's settings, its jobs, and requests to send one again."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AwareDatetime, Field

from watcherd.connections.adobe.client import Adobe
from watcherd.connections.adobe.replies import Reply
from watcherd.feeds.adobe_jobs import FeedJob, Remedy

_ROOT = "/data_feed"  # as in Adobe's guide. Its OpenAPI file has /data_feeds
JOBS_PER_PAGE = 500
_SUITES_PER_SEARCH = 100
_LONGEST_TEXT = 300
_ENDED = ("canceled", "cancelled", "completed", "deleted")


class _Metadata(Reply):
    feed_id: int
    feed_state: str | None = None
    time_zone: str | None = None
    modification_date: datetime | None = None


class _Schedule(Reply):
    interval: str | None = None
    delay: int | None = None  # minutes


class _Packaging(Reply):
    manifest: str | None = None  # manifest-file, fin-file or no-file
    no_data_manifest: bool | None = None


class _LateHits(Reply):
    enabled: bool | None = None


class Feed(Reply):
    """Holds a feed's settings. One that Adobe leaves out is None."""

    rsid: str
    feed_name: str | None = None
    column_preset: int | None = None
    metadata: _Metadata
    schedule: _Schedule = Field(default_factory=_Schedule)
    packaging: _Packaging = Field(default_factory=_Packaging)
    late_hits: _LateHits = Field(default_factory=_LateHits)

    @property
    def id(self) -> int:
        return self.metadata.feed_id

    @property
    def state(self) -> str:
        return (self.metadata.feed_state or "unknown").lower()

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED

    @property
    def frequency(self) -> str:
        """Gives the frequency in the config's words.

        Adobe documents the names of two of its three frequencies, so any other is 15 minutes.
        """
        interval = (self.schedule.interval or "unknown").lower()
        return interval if interval in ("hourly", "daily", "unknown") else "15m"

    @property
    def zone(self) -> ZoneInfo | None:
        try:
            return ZoneInfo(self.metadata.time_zone or "")
        except (ZoneInfoNotFoundError, ValueError, OSError):
            return None

    def __str__(self) -> str:
        return f"{self.id} ({_one_line(self.feed_name)})" if self.feed_name else str(self.id)


class _Feeds(Reply):
    data: list[Feed]


class _Request(Reply):
    feed_id: int | None = None
    request_id: int
    request_period_begin: AwareDatetime
    request_period_end: AwareDatetime
    request_state: str
    complete_date: AwareDatetime | None = None
    error_code: str | None = None
    error_msg: str | None = None

    def as_job(self) -> FeedJob:
        code = f" (error {self.error_code})" if self.error_code else ""
        return FeedJob(
            id=self.request_id,
            begin=self.request_period_begin,
            end=self.request_period_end,
            status=_one_line(self.request_state),
            error=_one_line(f"{self.error_msg or ''}{code}"),
            ended_at=self.complete_date,
        )


class _Requests(Reply):
    data: list[_Request]
    limit: int | None = None


class _Column(Reply):
    name: str


class _Preset(Reply):
    column_names: list[_Column]


async def fetch_feeds(adobe: Adobe, report_suite: str) -> list[Feed]:
    found = await adobe.ask("GET", f"{_ROOT}/datafeeds", _Feeds, params={"rsid": report_suite})
    return found.data


async def search_feeds(adobe: Adobe, report_suites: Sequence[str]) -> list[Feed]:
    feeds = []
    for first in range(0, len(report_suites), _SUITES_PER_SEARCH):
        body = {"rsids": report_suites[first : first + _SUITES_PER_SEARCH]}
        feeds += (await adobe.ask("POST", f"{_ROOT}/datafeeds/search", _Feeds, json=body)).data
    return feeds


def likely_feeds(feeds: Sequence[Feed], frequency: str) -> list[Feed]:
    """Narrows a suite's feeds to those that could be a watcher's.

    Only frequency and state can tell them apart: the API names a destination by an opaque id.
    """
    alike = [feed for feed in feeds if feed.frequency == frequency] or list(feeds)
    return [feed for feed in alike if not feed.has_ended] or alike


async def fetch_columns(adobe: Adobe, preset: int) -> list[str]:
    found = await adobe.ask("GET", f"{_ROOT}/columnPreset/{preset}", _Preset)
    return [column.name.strip().lower() for column in found.column_names]


async def fetch_jobs(adobe: Adobe, feed: Feed, start: datetime, end: datetime) -> list[FeedJob]:
    """Fetches the feed's jobs that begin between two times, and some on either side.

    The margin makes it harmless if Adobe reads the times by another clock.
    """
    margin = timedelta(hours=15)
    search = {
        "rsids": [feed.rsid],
        "feedIds": [feed.id],
        "useUtc": True,
        "minRequestPeriodStartDate": f"{(start - margin).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "maxRequestPeriodStartDate": f"{(end + margin).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "orderBy": "req_period_begin_utc",
        "sortOrder": "asc",  # so that a job made meanwhile moves no other to the next page
        "limit": JOBS_PER_PAGE,
    }
    found: dict[int, _Request] = {}
    while True:
        body = search | {"offset": len(found)}
        page = await adobe.ask("POST", f"{_ROOT}/datafeed/requests/search", _Requests, json=body)
        found |= {one.request_id: one for one in page.data}
        if len(found) == body["offset"] or len(page.data) < (page.limit or 0):
            return [one.as_job() for one in found.values() if one.feed_id in (None, feed.id)]


async def send_again(adobe: Adobe, feed: Feed, job: FeedJob, remedy: Remedy) -> None:
    """Asks for a resend or a reprocess. Never Adobe's `redo`, which may reprocess unasked."""
    await adobe.order("PUT", f"{_ROOT}/datafeed/{feed.id}/{job.id}/{remedy}")


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:_LONGEST_TEXT]
