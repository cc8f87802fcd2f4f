"""Defines the endpoints for an app's versions, tables, expressions and audits."""

import asyncio
from dataclasses import dataclass, replace
from hashlib import sha256

from pydantic import Field

from watcherd.config.model import Config
from watcherd.config.problems import no_such
from watcherd.contract.enrich import MAX_EXPRESSION_LENGTH
from watcherd.contract.expressions import TrialResult, Vocabulary
from watcherd.contract.impact import Impact
from watcherd.contract.reading import TableReply
from watcherd.errors import WatcherdError
from watcherd.operations.apps import audit, deploying, expressions, syntax
from watcherd.operations.apps.effects import Effect
from watcherd.operations.data import query
from watcherd.operations.workspace import Workspace
from watcherd.web.api.endpoints import Api, Done
from watcherd.web.api.watchers import Span
from watcherd.web.context import Arguments, NotFoundError, edited

api = Api()


class OfApp(Arguments):
    app: str


class AppSpan(OfApp, Span):
    pass


class Agreement(OfApp):
    rebuild: bool = Field(False, description="Then build every stored date again.")
    weaken_privacy: bool = Field(False, description="Agree that a rollback drops or hashes less.")
    key: str | None = Field(None, description="A plan's key: refuse if the plan has changed.")


class OfTable(OfApp):
    table: str
    dev: bool = False


class OfProcess(OfApp):
    process: str = "event"


class Expression(OfProcess):
    expression: str = Field(min_length=1, max_length=MAX_EXPRESSION_LENGTH)


@dataclass(frozen=True)
class Plan:
    key: str
    from_version: int | None
    to_version: int | None  # None for a new one
    difference: list[str]  # a unified diff
    impact: Impact
    effects: list[Effect]  # on each table, in words
    exposes: list[str]  # the columns that it would no longer drop or hash


@api.get("/apps/{app}/versions")
def list_versions(workspace: Workspace, given: OfApp) -> list[deploying.Version]:
    """The versions that have been deployed."""
    return deploying.versions(workspace, given.app)


@api.get("/apps/{app}/deploy")
async def plan_deploy(workspace: Workspace, given: OfApp) -> Plan | None:
    """What a deploy would change. Null if production has the edited app."""
    change = await deploying.plan_deploy(await edited(workspace), given.app)
    return _plan(change) if change else None


@api.post("/apps/{app}/deploy")
async def deploy(workspace: Workspace, given: Agreement) -> Done:
    """Make the app, as the config file has it now, production's version."""
    workspace = await edited(workspace)
    if change := await deploying.plan_deploy(workspace, given.app):
        return await _apply(workspace, change, given)
    return Done(f"Production already runs {given.app} as it is edited.")


@api.get("/apps/{app}/rollback")
async def plan_rollback(workspace: Workspace, given: OfApp) -> Plan:
    """What a rollback would change."""
    return _plan(await deploying.plan_rollback(workspace, given.app))


@api.post("/apps/{app}/rollback")
async def rollback(workspace: Workspace, given: Agreement) -> Done:
    """Put production back to the version before. The config file stays as it is."""
    return await _apply(workspace, await deploying.plan_rollback(workspace, given.app), given)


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
    return await syntax.vocabulary(await config_with(workspace, given), given.app, given.process)


@api.post("/apps/{app}/expressions/{process}/check")
async def check_expression(workspace: Workspace, given: Expression) -> Done:
    """Parse an expression with Spark's parser."""
    await config_with(workspace, given)
    if problem := await syntax.syntax_problem(given.expression):
        raise WatcherdError(problem)
    return Done("The syntax is right. Preview checks names and types too.")


@api.post("/apps/{app}/expressions/{process}/try")
async def try_expression(workspace: Workspace, given: Expression) -> TrialResult:
    """An expression's values on real rows. Nothing is changed."""
    config = await config_with(workspace, given)
    return await expressions.try_expression(config, given.app, given.process, given.expression, 20)


@api.get("/apps/{app}/audits")
def list_audits(workspace: Workspace, given: AppSpan) -> list[audit.AuditInfo]:
    """The newest 100 days' audits in the range, oldest first."""
    return audit.list_audits(workspace, given.app, given.first, given.last, 100)


async def version_of(workspace: Workspace, *, dev: bool) -> Config:
    return (
        (await edited(workspace)).config if dev else await asyncio.to_thread(workspace.production)
    )


async def config_with(workspace: Workspace, given: OfProcess) -> Config:
    """Returns the edited config, or raises NotFoundError if the app there lacks the process."""
    config = await version_of(workspace, dev=True)
    if given.process not in (processes := config.app(given.app).enrich):
        raise NotFoundError(no_such("process with a mapping called", given.process, processes))
    return config


def _plan(change: deploying.Change) -> Plan:
    key = sha256(f"{change.from_version} {change.definition}".encode()).hexdigest()[:16]
    versions = change.from_version, change.to_version
    return Plan(key, *versions, change.difference, change.impact, change.effects, change.exposes)


async def _apply(workspace: Workspace, change: deploying.Change, given: Agreement) -> Done:
    if given.key not in (None, _plan(change).key):
        raise WatcherdError("The app has changed since you saw the difference. Look again.")
    # Only a rollback needs consent: a deploy is the user's own edit.
    agreed = given.weaken_privacy or change.to_version is None
    version, run_ids = await workspace.state.write(
        deploying.apply, workspace.config, change, rebuild=given.rebuild, weaken_privacy=agreed
    )
    return Done(change.outcome(version), tuple(run_ids))
