"""What registers an app's tables, where they are, with another engine."""

from watcherd.config.model import Config
from watcherd.connections.stores import credentials_for, store_place
from watcherd.contract.publish import DdlReply, DdlRequest, Engine
from watcherd.runs.data_plane import call_tool


async def registration(config: Config, app: str, engine: Engine, schema: str | None) -> str:
    settings = config.app(app)
    store = store_place(config, settings.store)
    request = DdlRequest(
        app=app, store=store, tables=settings.table_names, engine=engine, schema_name=schema
    )
    credentials = await credentials_for(config, [store.connection])
    return (await call_tool("ddl", request, DdlReply, credentials)).text
