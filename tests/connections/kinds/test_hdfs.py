import socket

import pytest

from tests.support.connections import connect, paths
from tests.support.servers import hdfs
from tests.support.servers.running import free_port
from watcherd.connections.base import SourceError


async def test_passes_over_dead_hung_and_stand_by_name_nodes(servers, remote_path):
    server = servers("hdfs")
    server.put(f"{remote_path}/a", b"a")
    with socket.create_server(("127.0.0.1", 0)) as hung:
        bad = [f"http://127.0.0.1:{port}" for port in (free_port(), hung.getsockname()[1])]
        name_nodes = bad + server.entry["name_nodes"]
        async with connect(server.entry, name_nodes=name_nodes, timeout="0.5s") as connection:
            assert await paths(connection, remote_path) == [f"{remote_path}/a"]


async def test_no_active_name_node(servers):
    entry = servers("hdfs").entry
    async with connect(entry, name_nodes=entry["name_nodes"][0], retries=0) as connection:
        with pytest.raises(SourceError, match=r"no name node is active.*standing by") as failure:
            await paths(connection, "")
    assert failure.value.retryable


async def test_a_server_without_batches_lists_whole_folders():
    with hdfs.start(is_gateway=True) as server:
        server.put_all("feed", {"a": b"", "b/c": b""})
        async with connect(server.entry) as connection:
            assert await paths(connection, "feed") == ["feed/a", "feed/b/c"]
