"""A routine poll of a folder sees periods of any age, and must remember them."""

import asyncio
from datetime import date

from sqlalchemy import select

from watcherd.connections.kinds import local
from watcherd.feeds.period import Period
from watcherd.state.tables import DeliveryRow
from watcherd.watching.polling import poll

DAYS = [Period(date(2026, 3, day)) for day in range(1, 6)]


def polled(site):
    site.watcher |= {"frequency": "daily", "settle_time": "0"}
    workspace = site.workspace
    assert asyncio.run(poll(workspace.state, workspace.config, "shop")) is None
    with workspace.state.reading() as session:
        return session.execute(select(DeliveryRow.period, DeliveryRow.fingerprint)).all()


def test_no_old_manifest_is_read_twice(site, monkeypatch):
    site.deliver(*DAYS)
    before = polled(site)
    read = local.LocalConnection.read

    def read_only_the_store(connection, path):
        assert not path.endswith(".txt")
        return read(connection, path)

    monkeypatch.setattr(local.LocalConnection, "read", read_only_the_store)
    assert polled(site) == before


def test_an_old_part_that_vanishes_is_no_resend(site):
    site.deliver(*DAYS, parts=2, marker="none")
    before = polled(site)
    assert all(fingerprint for _, fingerprint in before)
    (site.feed / "02-shop_2026-03-01.tsv.gz").unlink()
    assert polled(site) == before
