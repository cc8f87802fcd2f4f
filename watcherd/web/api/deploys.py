"""Defines the endpoints that deploy, roll back and adopt apps, and list their versions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from watcherd.contract.impact import Impact
from watcherd.errors import WatcherdError
from watcherd.operations.apps import deploying
from watcherd.operations.apps.choosing import naming
from watcherd.operations.apps.deploying import Change
from watcherd.operations.apps.effects import Effect
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments, OfApp
from watcherd.web.api.endpoints import Api, Done, edited
from watcherd.web.api.plans import Shown, key_of

Action = Literal["deploy", "rollback"]

api = Api()
_shown = Shown[list[Change]]()


class Rebuilding(Arguments):
    rebuild: bool = Field(False, description="Then build every stored date again.")


class OfApps(Rebuilding):
    app: tuple[str, ...] = Field(min_length=1)


class Terms(Rebuilding):
    weaken_privacy: bool = Field(False, description="Agree that a rollback drops or hashes less.")
    key: str | None = Field(None, description="A plan's key: refuse if the plan has changed.")


class Agreement(OfApp, Terms):
    pass


class JointAgreement(OfApps, Terms):
    pass


@dataclass(frozen=True)
class Plan:
    app: str
    key: str
    from_version: int | None
    to_version: int | None  # None for a new one
    difference: list[str]  # a unified diff
    impact: Impact
    effects: list[Effect]  # on each table, in words
    exposes: list[str]  # the columns that it would no longer drop or hash
    privacy_warning: str | None


@dataclass(frozen=True)
class JointPlan:
    key: str
    plans: list[Plan]  # of the apps that would change
    refusals: list[str]  # with any, none of them can


@api.get("/apps/{app}/versions")
def list_versions(workspace: Workspace, given: OfApp) -> list[deploying.Version]:
    """The versions that have been deployed."""
    return deploying.versions(workspace, given.app)


@api.get("/deploy")
async def plan_deploys(workspace: Workspace, given: OfApps) -> JointPlan:
    """What deploying these apps would change."""
    return await _show(await edited(workspace), "deploy", given)


@api.post("/deploy")
async def deploy_apps(workspace: Workspace, given: JointAgreement) -> Done:
    """Deploy these apps as the config file has them now: all of them, or none."""
    return await _apply(await edited(workspace), "deploy", given.app, given)


@api.get("/rollback")
async def plan_rollbacks(workspace: Workspace, given: OfApps) -> JointPlan:
    """What rolling these apps back would change."""
    return await _show(workspace, "rollback", given)


@api.post("/rollback")
async def rollback_apps(workspace: Workspace, given: JointAgreement) -> Done:
    """Put each of these apps back to its version before: all of them, or none."""
    return await _apply(workspace, "rollback", given.app, given)


@api.get("/apps/{app}/deploy")
async def plan_deploy(workspace: Workspace, given: OfApp) -> Plan | None:
    """What a deploy would change. Null if production has the edited app."""
    return next(iter((await plan_deploys(workspace, _only(given))).plans), None)


@api.post("/apps/{app}/deploy")
async def deploy(workspace: Workspace, given: Agreement) -> Done:
    """Make the app, as the config file has it now, production's version."""
    return await _apply(await edited(workspace), "deploy", [given.app], given)


@api.get("/apps/{app}/rollback")
async def plan_rollback(workspace: Workspace, given: OfApp) -> Plan:
    """What a rollback would change."""
    return (await plan_rollbacks(workspace, _only(given))).plans[0]


@api.post("/apps/{app}/rollback")
async def rollback(workspace: Workspace, given: Agreement) -> Done:
    """Put production back to the version before. The config file stays as it is."""
    return await _apply(workspace, "rollback", [given.app], given)


@api.get("/apps/{app}/adopt")
async def plan_adoption(workspace: Workspace, given: OfApp) -> list[str]:
    """What stops the app from writing the tables in its store."""
    from watcherd.operations.apps import adopting  # it would slow the start of `versions`

    return await adopting.what_stops(workspace, given.app)


@api.post("/apps/{app}/adopt")
async def adopt(workspace: Workspace, given: OfApp) -> Done:
    """Give the app the tables in its store, as they are."""
    from watcherd.operations.apps import adopting

    await adopting.adopt(workspace, given.app)
    return Done(f"'{given.app}' owns its tables, and its runs go on.")


def _only(given: OfApp) -> OfApps:
    return OfApps(app=(given.app,), rebuild=False)


async def _changes(workspace: Workspace, action: Action, apps: Sequence[str]) -> list[Change]:
    plan = deploying.plan_deploy if action == "deploy" else deploying.plan_rollback
    changes = []
    for app in dict.fromkeys(apps):
        with naming(app, apps):
            changes.append(await plan(workspace, app))
    return [change for change in changes if change]


async def _show(workspace: Workspace, action: Action, given: OfApps) -> JointPlan:
    changes, refusals = await _changes(workspace, action, given.app), []
    for change in changes:
        try:
            with naming(change.app, given.app):
                deploying.refuse_unsafe(change, rebuild=given.rebuild)
        except WatcherdError as error:
            refusals.append(str(error))
    _shown.keep(workspace.config, key_of(action, given.app, _key(changes)), changes)
    return JointPlan(_key(changes), list(map(_plan, changes)), refusals)


async def _apply(workspace: Workspace, action: Action, apps: Sequence[str], terms: Terms) -> Done:
    shown = _shown.take(workspace.config, key_of(action, tuple(apps), terms.key))
    if not (changes := shown or await _changes(workspace, action, apps)):
        return Done("\n".join(f"Production already runs '{app}' as it is edited." for app in apps))
    if terms.key not in (None, _key(changes)):
        what = "The app has" if len(apps) == 1 else "The apps have"
        raise WatcherdError(f"{what} changed since you saw the difference. Look again.")
    # Only a rollback needs consent: a deploy is the user's own edit.
    agreed = terms.weaken_privacy or action == "deploy"
    live, run_ids = await workspace.state.write(
        deploying.apply, workspace.config, changes, rebuild=terms.rebuild, weaken_privacy=agreed
    )
    lines = (change.outcome(live[change.app]) for change in changes)
    return Done("\n".join(lines), tuple(run_ids))


def _key(changes: Sequence[Change]) -> str:
    return key_of(*((change.app, change.from_version, change.definition) for change in changes))


def _plan(change: Change) -> Plan:
    return Plan(
        app=change.app,
        key=_key([change]),
        from_version=change.from_version,
        to_version=change.to_version,
        difference=change.difference,
        impact=change.impact,
        effects=change.effects,
        exposes=change.exposes,
        privacy_warning=change.privacy_warning if change.exposes else None,
    )
