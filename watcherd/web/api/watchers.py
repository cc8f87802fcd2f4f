"""Defines the endpoints for watchers and their calendars.

Polls are imported on use, as they would slow the start of every other command.
"""

import asyncio

from pydantic import Field

from watcherd.config.values import Day
from watcherd.errors import WatcherdError
from watcherd.operations.watchers import control, days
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
