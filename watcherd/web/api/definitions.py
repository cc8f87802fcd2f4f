"""Defines the endpoints that read, check and save an app, a watcher or a job in the config file."""

from typing import Any

from pydantic import Field, model_validator

from watcherd.operations.editing import entries, names, saving
from watcherd.operations.editing.entries import Definition, Kind, Settings
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments, NotFoundError
from watcherd.web.api.endpoints import Api

api = Api()


class Named(Arguments):
    name: str  # not `app` or `watcher`, which the daemon must already know


class Proposed(Named):
    definition: Settings = Field(description="The settings, as the config file would have them.")
    key: str | None = Field(None, description="From the GET. Without it, a new one is created.")
    go_live: bool = Field(
        False, description="Agree that a new app, a watcher or a job takes effect when it is saved."
    )

    @model_validator(mode="before")
    @classmethod
    def _takes_what_get_gives(cls, body: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in body.items() if k not in ("inherited", "resolved", "locked")}

    def proposal(self, kind: Kind) -> saving.Proposal:
        return saving.Proposal(kind, self.name, self.definition, self.key)


class EditedWatcher(Arguments):
    definition: Settings = Field(description="The watcher as it is edited. It may be incomplete.")
    name: str = Field("", description="The watcher's name, if it exists.")
    history: bool = Field(False, description="Read the folder of its `history`.")
    list_again: bool = Field(False, description="Do not use the last few minutes' listing.")


@api.get("/templates")
def list_templates(workspace: Workspace, given: Arguments) -> dict[str, Settings]:
    """Each template's settings, with all that it inherits."""
    return entries.list_templates(workspace.config.path)


@api.get("/apps/{name}/definition")
def read_app(workspace: Workspace, given: Named) -> Definition:
    """The app as the config file has it, and what it inherits."""
    return _read(workspace, "app", given.name)


@api.post("/apps/{name}/definition/check", is_action=False)
async def check_app(workspace: Workspace, given: Proposed) -> saving.Checked:
    """Check an app's definition, and give the diff. Nothing is saved."""
    return await saving.check(workspace, given.proposal("app"))


@api.put("/apps/{name}/definition")
async def save_app(workspace: Workspace, given: Proposed) -> saving.Checked:
    """Save an app in the config file. Only a new one is deployed by that."""
    return await saving.save(workspace, given.proposal("app"), go_live=given.go_live)


@api.get("/watchers/{name}/definition")
def read_watcher(workspace: Workspace, given: Named) -> Definition:
    """The watcher as the config file has it."""
    return _read(workspace, "watcher", given.name)


@api.post("/watchers/{name}/definition/check", is_action=False)
async def check_watcher(workspace: Workspace, given: Proposed) -> saving.Checked:
    """Check a watcher's definition, and give the diff. Nothing is saved."""
    return await saving.check(workspace, given.proposal("watcher"))


@api.put("/watchers/{name}/definition")
async def save_watcher(workspace: Workspace, given: Proposed) -> saving.Checked:
    """Save a watcher in the config file, and put it into use."""
    return await saving.save(workspace, given.proposal("watcher"), go_live=given.go_live)


@api.post("/names/preview", is_action=False)
async def preview_names(workspace: Workspace, given: EditedWatcher) -> names.NamePreview:
    """How an unsaved watcher reads the newest names in its folder."""
    return await names.preview(
        workspace,
        given.name,
        given.definition,
        of_history=given.history,
        list_again=given.list_again,
    )


@api.get("/jobs/{name}/definition")
def read_job(workspace: Workspace, given: Named) -> Definition:
    """The job as the config file has it. An app's implied job is not there."""
    return _read(workspace, "job", given.name)


@api.post("/jobs/{name}/definition/check", is_action=False)
async def check_job(workspace: Workspace, given: Proposed) -> saving.Checked:
    """Check a job's definition, and give the diff. Nothing is saved."""
    return await saving.check(workspace, given.proposal("job"))


@api.put("/jobs/{name}/definition")
async def save_job(workspace: Workspace, given: Proposed) -> saving.Checked:
    """Save a job in the config file, and put it into use."""
    return await saving.save(workspace, given.proposal("job"), go_live=given.go_live)


def _read(workspace: Workspace, kind: Kind, name: str) -> Definition:
    if found := entries.read_definition(workspace.config.path, kind, name):
        return found
    raise NotFoundError(f"The config file has no {kind} '{name}'.")
