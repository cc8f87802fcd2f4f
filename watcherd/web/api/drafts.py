"""Defines the endpoints that help with an app's unsaved edits. None of them saves anything."""

import asyncio
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Base64Bytes, Field

from watcherd.config.model import Config
from watcherd.contract.enrich import MAX_EXPRESSION_LENGTH
from watcherd.contract.expressions import TrialResult
from watcherd.operations.apps import autofill, expressions, mapping
from watcherd.operations.apps.mapping_files import parse_rows
from watcherd.operations.editing.guards import config_with_app
from watcherd.operations.workspace import Workspace
from watcherd.web.api.apps import version_of
from watcherd.web.api.arguments import OfApp
from watcherd.web.api.endpoints import Api

api = Api()

Enriching = Literal["event", "product", "session", "visitor"]


class OfMapping(OfApp):
    process: Literal[Enriching, "connector"]


class Edited(OfApp):
    definition: dict[str, Any] = Field(description="The app as it is edited, as for a save.")


class EditedExpression(Edited, OfMapping):
    expression: str = Field(min_length=1, max_length=MAX_EXPRESSION_LENGTH)
    column: str | None = Field(
        None, description="The entry that it is for. By default, a last one."
    )


class EditedMapping(Edited):
    process: Enriching


class Upload(EditedMapping):
    file_name: str = Field(max_length=255)
    content: Base64Bytes = Field(b"", description="A CSV or JSON file, in Base64.")
    encoding: str = Field("utf-8", max_length=40)
    replace: bool = Field(False, description="Remove the entries that the file does not name.")


class Autofill(EditedMapping):
    connection: str | None = Field(None, description="By default, the audit's or the watcher's.")


@dataclass(frozen=True)
class Export:
    text: str


@dataclass(frozen=True)
class Suggestion:
    changes: list[mapping.Change]  # to the mapping
    settings: dict[str, object]  # by key of the app: its new value, or the entries to add to it
    setting_changes: list[mapping.Change]  # the same, for people
    notes: list[str]


@api.get("/apps/{app}/columns/{process}")
async def list_columns(workspace: Workspace, given: OfMapping) -> list[mapping.Column]:
    """The columns that a process has before any mapping."""
    config = await version_of(workspace, dev=True)
    return await mapping.unmapped_columns(config, given.app, given.process)


@api.post("/apps/{app}/draft/{process}/try", is_action=False)
async def try_edited_expression(workspace: Workspace, given: EditedExpression) -> TrialResult:
    """An expression's values on real rows, with the edited joins and mapping."""
    config = await _edited(workspace, given)
    return await expressions.try_expression(
        config, given.app, given.process, given.expression, 20, given.column
    )


@api.post("/apps/{app}/draft/{process}/export", is_action=False)
async def export_edited_mapping(workspace: Workspace, given: EditedMapping) -> Export:
    """Every column of the edited mapping, as CSV."""
    config = await _edited(workspace, given)
    return Export((await mapping.export_mapping(config, given.app, given.process)).decode())


@api.post("/apps/{app}/draft/{process}/import", is_action=False)
async def plan_import(workspace: Workspace, given: Upload) -> Suggestion:
    """What a mapping file would change in the edited mapping."""
    config = await _edited(workspace, given)
    rows = await asyncio.to_thread(parse_rows, given.file_name, given.content, given.encoding)
    changes = await mapping.imported_changes(
        config, given.app, given.process, given.file_name, rows, given.replace
    )
    return Suggestion(changes, {}, [], [])


@api.post("/apps/{app}/draft/{process}/autofill", is_action=False)
async def plan_autofill(workspace: Workspace, given: Autofill) -> Suggestion:
    """What Adobe's names and settings would change in the edited app."""
    config = await _edited(workspace, given)
    found = await autofill.fetch_filling(config, given.app, given.process, given.connection, None)
    return Suggestion(found.labels, found.settings, found.setting_changes, found.remarks)


async def _edited(workspace: Workspace, given: Edited) -> Config:
    """Returns the config with the edited app, if a save of that app would be allowed."""
    path = workspace.config.path
    return await asyncio.to_thread(config_with_app, path, given.app, given.definition)
