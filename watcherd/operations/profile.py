"""What the profile store has under an identity."""

from watcherd.config.model import Config
from watcherd.connections.stores import credentials_for, store_place
from watcherd.contract.connector import PROFILE, Profile, ProfileRequest
from watcherd.errors import UsageError
from watcherd.runs.data_plane import call_tool


async def look_up(config: Config, namespace: str, id_: str, limit: int = 10) -> Profile:
    """Across every app that has a profile. `limit` bounds only the recent events."""
    tables = tuple(
        (store_place(config, app.store), f"{app.prefix}_{PROFILE}")
        for app in config.apps.values()
        if app.connector and app.connector.has_profile
    )
    if not tables:
        raise UsageError("No app has a connector with its profile on. See: watcherctl check")
    if not (namespace + id_).isprintable():
        raise UsageError("A namespace and an id are each one line of UTF-8 text.")
    request = ProfileRequest(
        tables=tables, namespace=namespace.strip(), id=id_.strip(), limit=limit
    )
    credentials = await credentials_for(config, [store.connection for store, _ in tables])
    return await call_tool("profile", request, Profile, credentials)
