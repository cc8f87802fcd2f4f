"""What the stores hold."""

from watcherd.contract.reading import (
    TableReply,
    TableRequest,
    TablesReply,
    TablesRequest,
    TableSummary,
)
from watcherd.operations.query import Stores
from watcherd.runs.data_plane import call_tool


async def list_tables(stores: Stores) -> tuple[TableSummary, ...]:
    request = TablesRequest(stores=dict(stores.places), dev=stores.dev)
    return (await call_tool("list_tables", request, TablesReply, stores.credentials)).tables


async def describe_table(name: str, stores: Stores) -> TableReply:
    request = TableRequest(stores=dict(stores.places), dev=stores.dev, name=name)
    return await call_tool("describe_table", request, TableReply, stores.credentials)
