"""Reads the jobs of Adobe's feed: what they say of a period, and how it may be sent again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from watcherd.feeds.calendar import period_spans
from watcherd.feeds.period import Period

JobState = Literal["not_run", "processing", "failed", "completed", "other"]
Remedy = Literal["resend", "reprocess"]

# Adobe keeps late hits for five days. The margin is for a request that waits in its queue.
LATE_HITS_KEPT = timedelta(days=5) - timedelta(hours=12)
# When Adobe builds an hour that is over ten days old, it may put the day's hits into hour 00.
HOURS_KEPT = timedelta(days=10) - timedelta(hours=12)
UNSEEN_LATE_HITS = (
    "If a file was sent and lost, it may have held late hits of earlier periods, which only an"
    " audit of those would show."
)
_STATES: dict[str, JobState] = {
    "created": "not_run",
    "processing": "processing",
    "error": "failed",
    "failed": "failed",
    "completed": "completed",
}
_WORST_FIRST: tuple[JobState, ...] = ("failed", "processing", "not_run", "other", "completed")
_LAST_SECOND = timedelta(seconds=1)  # a job may end at 59:59


@dataclass(frozen=True)
class FeedJob:
    """Describes one of Adobe's jobs, which its API calls requests."""

    id: int
    begin: datetime
    end: datetime
    status: str  # Adobe's own word
    error: str = ""
    ended_at: datetime | None = None

    @property
    def state(self) -> JobState:
        return _STATES.get(self.status.lower(), "other")


@dataclass(frozen=True)
class PeriodJobs:
    """Holds a period's jobs, and what they come to. One that the clocks repeat may have two."""

    jobs: tuple[FeedJob, ...]
    state: JobState
    sentence: str

    @property
    def ended_at(self) -> datetime | None:
        return max((job.ended_at for job in self.jobs if job.ended_at), default=None)


def jobs_of(period: Period, jobs: Iterable[FeedJob], zone: ZoneInfo) -> PeriodJobs:
    """Picks the jobs that begin in a period. Of several with one beginning, the newest counts.

    The period is completed only if completed jobs cover all of it.
    """
    spans = period_spans(period, zone)
    newest = {
        job.begin: job
        for job in sorted(jobs, key=lambda job: job.id)
        if any(start <= job.begin < min(end, job.end) for start, end in spans)
    }
    own = tuple(newest[begin] for begin in sorted(newest))
    if not own:
        return PeriodJobs(own, "not_run", "Adobe has not run its job yet.")
    worst = min(own, key=lambda job: _WORST_FIRST.index(job.state))
    if worst.state == "completed" and not all(_cover(own, *span) for span in spans):
        return PeriodJobs(own, "other", "Adobe's completed jobs cover only a part of it.")
    sentence = {
        "not_run": "Adobe has not run its job yet.",
        "processing": "Adobe is processing its job.",
        "failed": f"Adobe's job failed: {worst.error.rstrip('.') or 'it gives no error'}.",
        "completed": "Adobe's job has completed.",
        "other": f"Adobe gives its job's state as '{worst.status}'.",
    }[worst.state]
    return PeriodJobs(own, worst.state, sentence)


def _cover(jobs: Sequence[FeedJob], start: datetime, end: datetime) -> bool:
    reached = start
    for job in jobs:
        if job.begin <= reached:
            reached = max(reached, job.end + _LAST_SECOND)
    return reached >= end
