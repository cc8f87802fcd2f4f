"""Short ways to use a connection in a test."""

from pydantic import TypeAdapter

from watcherd.config.sections.connections import ConnectionConfig
from watcherd.connections.opening import open_connection

settings_of = TypeAdapter(ConnectionConfig).validate_python


def connect(entry, **changes):
    return open_connection(settings_of(entry | changes))


async def paths(connection, folder, *narrowing):
    return sorted([file.path async for file in connection.list(folder, *narrowing)])


async def content(connection, path, offset=0):
    return b"".join([chunk async for chunk in connection.read(path, offset)])


async def stream(*chunks):
    for chunk in chunks:
        if isinstance(chunk, Exception):
            raise chunk
        yield chunk
