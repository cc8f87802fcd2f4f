"""Defines the endpoints for watchers and their days.

Polls and resends are imported on use, as they would slow the start of every other command.
"""

import asyncio
from typing import Annotated

from pydantic import Field, StringConstraints

from watcherd.config.values import Day
from watcherd.errors import UsageError, WatcherdError
from watcherd.feeds.period import Period
from watcherd.notify.notices.periods import periods_text
from watcherd.operations.watchers import control, day_details, days, periods
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments, Span
from watcherd.web.api.endpoints import Api, Done

POLL_SECONDS = 30

api = Api()


class OfWatcher(Arguments):
    watcher: str


class Polling(OfWatcher):
    wait: bool = Field(False, description="Wait for the outcome, however long that takes.")


class WatcherSpan(OfWatcher, Span):
    pass


class OfDay(OfWatcher):
    date: Day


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


@api.get("/watchers")
def list_watchers(workspace: Workspace, given: Arguments) -> list[control.WatcherInfo]:
    """List the watchers."""
    return control.list_watchers(workspace)


@api.get("/watchers/{watcher}")
def get_watcher(workspace: Workspace, given: OfWatcher) -> control.WatcherInfo:
    """One watcher."""
    return next(one for one in control.list_watchers(workspace) if one.name == given.watcher)


@api.post("/watchers/{watcher}/pause")
def pause(workspace: Workspace, given: OfWatcher) -> Done:
    """Stop polling. Runs that are queued go on."""
    has_changed = control.pause(workspace, given.watcher)
    return Done(f"{given.watcher} {'is' if has_changed else 'was already'} paused.")


@api.post("/watchers/{watcher}/resume")
def resume(workspace: Workspace, given: OfWatcher) -> Done:
    """Poll again, starting now."""
    has_changed = control.resume(workspace, given.watcher)
    return Done(f"{given.watcher} {'is' if has_changed else 'was already'} active.")


@api.post("/watchers/{watcher}/poll")
async def poll(workspace: Workspace, given: Polling) -> Done:
    """List the whole folder now, and wait up to 30 seconds for the outcome."""
    from watcherd.operations.watchers import polls

    seconds = None if given.wait else POLL_SECONDS
    try:
        error = await asyncio.wait_for(polls.poll_now(workspace, given.watcher), seconds)
    except TimeoutError:
        return Done(f"The poll of {given.watcher} is still going.")
    if error:
        raise WatcherdError(error)
    return Done(f"Polled {given.watcher}.")


@api.post("/watchers/{watcher}/reset")
def reset(workspace: Workspace, given: OfWatcher) -> Done:
    """Forget the watcher's deliveries and verdicts. Its tables stay as they are."""
    from watcherd.operations.watchers import polls

    polls.reset(workspace, given.watcher)
    return Done(f"The next poll of {given.watcher} starts afresh.")


@api.get("/watchers/{watcher}/days")
def list_days(workspace: Workspace, given: WatcherSpan) -> list[days.DayInfo]:
    """Each day's verdict, oldest first."""
    return days.list_days(workspace, given.watcher, given.first, given.last)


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
    from watcherd.operations.watchers import resends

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
