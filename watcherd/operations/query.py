"""SQL over the tables and views of stores."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from watcherd.config.model import Config
from watcherd.config.values import from_home
from watcherd.connections.stores import credentials_for, store_place
from watcherd.contract.access import Credentials
from watcherd.contract.base import Place
from watcherd.contract.reading import QueryReply, QueryRequest
from watcherd.errors import UsageError
from watcherd.runs.data_plane import Output, call_tool

_BUCKET_SCHEMES = ("s3://", "gs://", "az://")


@dataclass(frozen=True)
class Stores:
    places: Mapping[str, Place]
    credentials: Credentials
    dev: bool = False  # their development tables, and production's raw rows


async def stores_of(config: Config) -> Stores:
    if not config.stores:
        raise UsageError(f"{config.path} has no `stores`. Add one, or pass --store DIR.")
    names: dict[Place, str] = {}
    for name in config.stores:
        names.setdefault(store_place(config, name), name)  # two names for one place are one store
    credentials = await credentials_for(config, [place.connection for place in names])
    return Stores({name: place for place, name in names.items()}, credentials)


def store_at(location: Path | str) -> Stores:
    """A folder, or a bucket's URL, which is reached with the cloud's own credentials."""
    if str(location).startswith(_BUCKET_SCHEMES):
        return Stores({"store": Place(uri=str(location))}, Credentials())
    folder = from_home(location).resolve()
    if not folder.is_dir():
        raise UsageError(f"There is no folder {location}. --store names the one that holds tables.")
    if (folder / "_delta_log").is_dir():
        raise UsageError(f"{location} is one table. Its store is {folder.parent}.")
    return Stores({"store": Place(uri=f"file://{folder}")}, Credentials())


async def query(sql: str, stores: Stores) -> list[dict[str, Any]]:
    """For results that fit in memory. Fractions are Decimals; dates and times are ISO text."""
    content = bytearray()
    await stream_query(sql, stores, content.extend)
    rows: list[dict[str, Any]] = json.loads(content, parse_float=Decimal)
    return rows


async def stream_query(
    sql: str,
    stores: Stores,
    on_output: Output,
    form: Literal["json", "text"] = "json",
    width: int | None = None,
) -> None:
    request = QueryRequest(
        stores=dict(stores.places), dev=stores.dev, sql=sql, format=form, width=width
    )
    await call_tool("query", request, QueryReply, stores.credentials, on_output=on_output)
