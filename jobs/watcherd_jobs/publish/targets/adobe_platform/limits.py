"""Platform's limits on batches, and how much of them a dataset has left."""

from datetime import UTC, datetime, timedelta
from functools import cached_property

from watcherd.text.wording import counted
from watcherd_jobs.publish.targets.adobe_platform.batches import Batches

BYTES_PER_HOUR = 20_000_000_000
BATCH_BYTES = 100_000_000_000
# The most tasks' shares in a batch. Each ends with one short file, so the largest batch has fewer
# than the 1,500 files that are allowed.
SHARES = 500

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)


class Allowance:
    """Counts the batches of the last day, and those that a step has sent or has made room for."""

    def __init__(self, batches: Batches, profile_batches_per_day: int) -> None:
        self._batches, self._most, self._now = batches, profile_batches_per_day, datetime.now(UTC)
        recent = (one for one in batches.ledger.batches() if one.created_at > self._now - _HOUR)
        self._sizes = sorted((one.created_at, one.size) for one in recent)

    def wait_for(self, size: int) -> tuple[datetime, str] | None:
        """Returns until when a batch has to wait, and for which limit, or None if it may go."""
        if self._batches.dataset.is_profile and len(self._times) >= self._most:
            limit = f"{counted(self._most, 'batch', 'batches')} a day"
            return self._times[-self._most] + _DAY, limit
        if self._sizes and size + sum(own for _, own in self._sizes) > BYTES_PER_HOUR:
            return self._sizes[0][0] + _HOUR, f"{BYTES_PER_HOUR // 10**9} GB an hour"
        return None

    def book(self, size: int) -> None:
        """Counts a batch. Booking it ahead keeps a step from withdrawing more than it may send."""
        self._sizes.append((self._now, size))
        if self._batches.dataset.is_profile:
            self._times.append(self._now)

    @cached_property
    def _times(self) -> list[datetime]:
        return self._batches.sent_to_profile(self._now - _DAY)
