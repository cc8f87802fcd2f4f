import pytest

from tests.crashes import stand_in
from tests.support.in_process import in_process
from tests.support.platform import Sender, Steps, schema
from tests.support.servers.adobe_platform import SECRET, StandIn
from watcherd.clients import platform as client


@pytest.fixture
def platform(monkeypatch):
    monkeypatch.setenv("AEP_SECRET", SECRET)
    monkeypatch.setattr(client, "BUSY_WAITS", (0, 0))
    monkeypatch.setattr(client, "FAULT_WAITS", (0,))
    with StandIn(schema()).serving() as served:
        yield served


@pytest.fixture
def shop(site, platform):
    with in_process(stand_in.StandIn()):
        yield Sender(site, platform)


@pytest.fixture
def build(shop):
    """Loads what has been delivered, and sends nothing."""

    def build():
        publish = shop.app.pop("publish")
        assert shop.once()
        shop.app["publish"] = publish
        return Steps(shop)

    return build
