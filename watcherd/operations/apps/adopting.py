"""Lets a person declare that an app owns the tables in its store, as they are."""

from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import DeployedConfig
from watcherd.connections.stores import open_store
from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.workspace import Workspace
from watcherd.runs.deployments import deploy_first_versions
from watcherd.runs.loads import follow_binding
from watcherd.runs.reconcile import reconciling
from watcherd.runs.reconcile.reconciling import Remembered, add_inventory, inspect_store
from watcherd.runs.reconcile.repairs import cancel_destructive
from watcherd.runs.store.ownership import listed_erasures, read_owner, take_tables
from watcherd.state.tables import AppRow


async def what_stops(workspace: Workspace, app: str) -> list[str]:
    config = await _deployed(workspace, app)
    remembered = await workspace.state.read(Remembered.read, config, app)
    async with open_store(config, config.apps[app].store) as store:
        found = await inspect_store(store, config, app, remembered)
    if found.owner is None:
        await add_inventory(config, app, remembered, found)
    return (found.stop or "").splitlines()


async def adopt(workspace: Workspace, app: str) -> None:
    """Makes the app the owner of its tables, and forgets the erasures that its store lacks.

    It then reconciles the state with the store. It raises while a run of the app is running.
    """
    state, config = workspace.state, await _deployed(workspace, app)
    if running := (await state.read(Remembered.read, config, app)).running:
        raise WatcherdError(f"Run {running} is running. Wait for it, or cancel it.")
    async with open_store(config, config.apps[app].store) as store:
        owner, listed = (
            await read_owner(store, config.apps[app].prefix),
            await listed_erasures(store),
        )

        def accept(session: Session) -> None:
            row = follow_binding(session, config, app, utc_now())
            row.erasures = {
                name: one for name, one in (row.erasures or {}).items() if name in listed
            }
            if owner and owner.submits > row.submits:
                cancel_destructive(session, app, owner.written_at or utc_now())
                row.submits = owner.submits
            if owner and (former := session.get(AppRow, owner.app or app)):
                row.scrubbed = row.scrubbed or former.scrubbed

        await state.write(accept)
        await take_tables(state, config, app, store, None)
    await reconciling.reconcile(state, config, app)


async def _deployed(workspace: Workspace, app: str) -> DeployedConfig:
    if not workspace.config.app(app).watcher:
        raise UsageError(f"'{app}' only audits, so it has no feed's tables to own.")
    await workspace.state.write(deploy_first_versions, workspace.config, utc_now())
    return workspace.production()
