"""Defines the endpoints for one day of a watcher, and for decisions on its periods."""

from typing import Annotated

from pydantic import Field, StringConstraints

from watcherd.config.values import Day
from watcherd.errors import UsageError, WatcherdError
from watcherd.feeds.period import Period
from watcherd.notify.notices.periods import periods_text
from watcherd.operations.watchers import day_details, periods
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments
from watcherd.web.api.endpoints import Api, Done
from watcherd.web.api.watchers import OfDay, OfWatcher

api = Api()


class WhichPeriod(Arguments):
    date: Day
    hour: int | None = Field(None, ge=0, le=23, description="Without it, the whole day.")
    minute: int | None = Field(
        None, ge=0, le=45, multiple_of=15, description="With `hour`: a 15-minute feed's quarter."
    )

    @property
    def period(self) -> Period:
        if self.hour is None and self.minute is not None:
            raise UsageError("minute needs an hour.")
        return Period(self.date, self.hour, self.minute)


class OfPeriod(OfWatcher, WhichPeriod):
    pass


class Skipping(OfPeriod):
    reason: Annotated[str, StringConstraints(strip_whitespace=True, max_length=500)] = ""


class Resending(OfPeriod):
    reprocess: bool = Field(False, description="Have Adobe build the files anew.")
    force: bool = Field(False, description="Even if it has arrived whole.")


class Accepting(WhichPeriod):
    name: str = Field(description="A watcher, or one of its apps.")
    keep_late_hits: bool = Field(False, description="Keep the late hits that the resend lacks.")


@api.get("/watchers/{watcher}/days/{date}")
def get_day(workspace: Workspace, given: OfDay) -> day_details.DayDetails:
    """A day's deliveries and files, and where its rows went."""
    return day_details.day_details(workspace, given.watcher, given.date)


@api.post("/watchers/{watcher}/days/{date}/skip")
def skip(workspace: Workspace, given: Skipping) -> Done:
    """Declare an hour lost for good, or all that the day lacks and that has ended."""
    period = given.period
    if lost := periods.skip(workspace, given.watcher, period, given.reason):
        return Done(f"Skipped {periods_text(lost)}. If it comes after all, it is loaded.")
    return Done(f"Nothing more of {period} to skip. What was skipped keeps its reason.")


@api.post("/watchers/{watcher}/days/{date}/unskip")
def unskip(workspace: Workspace, given: OfPeriod) -> Done:
    """Undo the skip of an hour, or all the day's skips. Rows that were loaded stay."""
    undone = periods.undo_skip(workspace, given.watcher, given.period)
    return Done(f"No longer skipped: {periods_text(undone)}. Rows that were loaded stay.")


@api.post("/watchers/{watcher}/days/{date}/resend")
async def resend(workspace: Workspace, given: Resending) -> Done:
    """Ask Adobe to send an hour again, or all of the day that is missing or damaged."""
    from watcherd.operations.watchers import resends  # it would slow the start of `skip`

    period = given.period
    done = await resends.resend(
        workspace, given.watcher, period, reprocess=given.reprocess, force=given.force
    )
    if done.not_asked:
        raise WatcherdError(done.summary)
    return Done(done.summary)


@api.post("/watchers/{name}/days/{date}/accept")
def accept(workspace: Workspace, given: Accepting) -> Done:
    """Let a held resend replace its period."""
    period = given.period
    run_ids = periods.accept(workspace, given.name, period, keep_late_hits=given.keep_late_hits)
    return Done(f"Accepted the resend of {period}.", tuple(run_ids))
