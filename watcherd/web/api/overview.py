"""Defines the endpoints for the installation as a whole: its version, status, apps and jobs."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

from pydantic import Field

from watcherd.operations.access.callers import caller
from watcherd.operations.apps.choosing import Choice, audited_apps, chosen_apps
from watcherd.operations.overview.status import Status, status
from watcherd.operations.runs import jobs
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments
from watcherd.web.api.endpoints import Api, edited

Purpose = Literal["read", "audit", "deploy", "run"]

api = Api()


class OfChoice(Arguments):
    name: tuple[str, ...] = ()
    tag: tuple[str, ...] = Field((), description="Each app with any of these.")
    every: bool = Field(False, alias="all")
    purpose: Purpose = Field(
        "read",
        description="`audit` leaves out the apps that have none. `deploy` and `run` go by the"
        " config file as it is now, and `run` takes jobs' names too.",
    )


@dataclass(frozen=True)
class Release:
    version: str


@api.get("/version")
def get_version(workspace: Workspace, given: Arguments) -> Release:
    """The daemon's release."""
    return Release(version("watcherd"))


@api.get("/status")
def get_status(workspace: Workspace, given: Arguments) -> Status:
    """What needs attention, and what each watcher awaits."""
    return status(workspace)


@api.get("/apps")
async def choose_apps(workspace: Workspace, given: OfChoice) -> list[str]:
    """The names of the apps that are named, or have a tag, or of all."""
    choice = Choice(given.name, given.tag, given.every)
    if given.purpose == "audit":
        return audited_apps(workspace.config, choice)
    # An error in the file would quote it, which only a full token may see.
    if given.purpose != "read" and caller().is_full:
        workspace = await edited(workspace)
    return chosen_apps(workspace.config, choice, or_jobs=given.purpose == "run")


@api.get("/jobs")
def list_jobs(workspace: Workspace, given: Arguments) -> list[jobs.JobInfo]:
    """The jobs, including each app's implied one."""
    return jobs.list_jobs(workspace.config)
