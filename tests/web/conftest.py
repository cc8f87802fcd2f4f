import pytest
from aiohttp.test_utils import TestClient, TestServer

from watcherd.operations.overview.console import read_token
from watcherd.web.server import build_app


@pytest.fixture
async def connect(site):
    """`await connect()` serves the site as its settings are now, with the token unless told."""
    clients = []

    async def connect(token=True):
        workspace = site.workspace
        headers = {"Authorization": f"Bearer {read_token(workspace)}"} if token else {}
        clients.append(TestClient(TestServer(build_app(workspace, lambda: None)), headers=headers))
        await clients[-1].start_server()
        return clients[-1]

    yield connect
    for client in clients:
        await client.close()
