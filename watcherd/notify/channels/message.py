"""Defines the envelope that a channel is asked to send, and the error when that fails."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote

from watcherd.errors import WatcherdError
from watcherd.notify.notice import Notice

_WORST_FIRST = ("bad", "warning", "good")


@dataclass(frozen=True)
class Envelope:
    id: str  # the same in every try
    notices: list[Notice]
    created_at: datetime
    console_url: str

    @property
    def worst_first(self) -> list[Notice]:
        return sorted(self.notices, key=lambda notice: _WORST_FIRST.index(notice.tone))

    @property
    def subject(self) -> str:
        more = f" (and {len(self.notices) - 1} more)" if len(self.notices) > 1 else ""
        return " ".join(f"{self.worst_first[0].title}{more}".split())

    def link(self, notice: Notice) -> str | None:
        return notice.path and self.console_url.rstrip("/") + quote(notice.path)


class SendError(WatcherdError):
    """A message could not be sent.

    The text is kept in the state and shown by `/status`, so it must hold no URL and no key.
    """

    def __init__(
        self, message: str, *, retryable: bool = True, wait: timedelta = timedelta()
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.wait = wait
