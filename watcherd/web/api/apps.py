"""Defines the endpoints for an app's tables and expressions."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from watcherd.config.model import Config
from watcherd.config.problems import no_such
from watcherd.contract.enrich import MAX_EXPRESSION_LENGTH
from watcherd.contract.expressions import TrialResult, Vocabulary
from watcherd.contract.reading import TableReply
from watcherd.errors import WatcherdError
from watcherd.operations.apps import expressions, syntax
from watcherd.operations.apps.choices import MAPPED_PROCESSES
from watcherd.operations.data import query
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import NotFoundError, OfApp
from watcherd.web.api.endpoints import Api, Done, edited

api = Api()


class OfTable(OfApp):
    table: str
    dev: bool = False


class OfProcess(OfApp):
    process: str = "event"


class Expression(OfProcess):
    expression: str = Field(min_length=1, max_length=MAX_EXPRESSION_LENGTH)


@api.get("/apps/{app}/tables/{table}")
async def describe_table(workspace: Workspace, given: OfTable) -> TableReply:
    """A table's details, schema, state by date, and 100 of its newest rows."""
    config = await version_of(workspace, dev=given.dev)
    app = config.app(given.app)
    if given.table not in (names := {table: None for _, table in app.tables()}):
        raise NotFoundError(no_such("table", given.table, names))
    own_store = config.model_copy(update={"stores": {app.store: config.stores[app.store]}})
    stores = replace(await query.stores_of(own_store), dev=given.dev)
    return await query.describe_table(given.table, stores)


@api.get("/apps/{app}/expressions/{process}/names")
async def list_names(workspace: Workspace, given: OfProcess) -> Vocabulary:
    """The columns and functions that an expression may use."""
    config = await version_of(workspace, dev=True)  # an unsaved edit may turn the process on
    _refuse_unless_among(given.process, MAPPED_PROCESSES)
    return await syntax.vocabulary(config, given.app, given.process)


@api.post("/apps/{app}/expressions/{process}/check", is_action=False)
async def check_expression(workspace: Workspace, given: Expression) -> Done:
    """Parse an expression with Spark's parser."""
    await config_with(workspace, given)
    if problem := await syntax.syntax_problem(given.expression):
        raise WatcherdError(problem)
    return Done("The syntax is right. Preview checks names and types too.")


@api.post("/apps/{app}/expressions/{process}/try", is_action=False)
async def try_expression(workspace: Workspace, given: Expression) -> TrialResult:
    """An expression's values on real rows. Nothing is changed."""
    config = await config_with(workspace, given)
    return await expressions.try_expression(config, given.app, given.process, given.expression, 20)


async def version_of(workspace: Workspace, *, dev: bool) -> Config:
    return (
        (await edited(workspace)).config if dev else await asyncio.to_thread(workspace.production)
    )


async def config_with(workspace: Workspace, given: OfProcess) -> Config:
    """Returns the edited config, or raises NotFoundError if the app there lacks the process."""
    config = await version_of(workspace, dev=True)
    builders = config.app(given.app).builders
    _refuse_unless_among(given.process, [name for name in builders if name in MAPPED_PROCESSES])
    return config


def _refuse_unless_among(process: str, known: Sequence[str]) -> None:
    if process not in known:
        raise NotFoundError(no_such("process with a mapping called", process, dict.fromkeys(known)))
