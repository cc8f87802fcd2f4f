import socket
import traceback

import aiohttp
import pytest
from aiohttp import web

from tests.support.servers import hdfs as servers
from tests.support.servers.running import free_port, serving
from watcherd.contract.access import HdfsAccess
from watcherd_jobs.errors import RetryableError
from watcherd_jobs.publish.targets import hdfs


def folder_at(*name_nodes):
    return hdfs.HdfsFolder(HdfsAccess(name_nodes=name_nodes, delegation_token=servers.TOKEN), "")


@pytest.mark.parametrize("is_gateway", [False, True])
def test_a_file_is_put_replaced_and_removed(tmp_path, is_gateway):
    with servers.start(is_gateway) as server:
        folder = folder_at(f"http://127.0.0.1:{free_port()}", *server.entry["name_nodes"])
        assert folder.names("t") == []
        for content in (b"old" * 1000, b""):
            (tmp_path / "a").write_bytes(content)
            folder.put(tmp_path / "a", "t/a b%")
            assert (server.folder / "t/a b%").read_bytes() == content
        assert folder.names("t") == ["a b%"]
        folder.remove("t/a b%")
        assert folder.names("t") == []


@pytest.mark.parametrize("size", [1, 32 << 20])
def test_an_upload_to_a_data_node_that_hangs_ends(tmp_path, monkeypatch, size):
    monkeypatch.setattr(hdfs, "_TIMEOUT", aiohttp.ClientTimeout(sock_connect=5, sock_read=1))
    (tmp_path / "a").write_bytes(bytes(size))
    with socket.create_server(("127.0.0.1", 0)) as hung:
        address = f"127.0.0.1:{hung.getsockname()[1]}"

        async def redirect(request):
            location = f"http://{address}{request.raw_path}"
            return web.Response(status=307, headers={"Location": location})

        with serving(redirect) as port, pytest.raises(RetryableError) as failure:
            folder_at(f"http://127.0.0.1:{port}").put(tmp_path / "a", "t/a")
    assert str(failure.value).startswith(f"{address} does not answer")
    assert servers.TOKEN not in "".join(traceback.format_exception(failure.value))
