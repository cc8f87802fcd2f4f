"""Platform's limits, the events that it does not take, and the batches that it does not finish."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp.test_utils import TestClient, TestServer

from tests.support.platform import schema
from tests.support.privacy import VISITOR, her_hit, hit
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.operations.overview.console import read_token
from watcherd.state.tables import PlatformBatchRow
from watcherd.web.server import build_app
from watcherd_jobs.errors import JobError
from watcherd_jobs.publish.targets.adobe_platform import events, limits


async def dataflows_page(workspace):
    headers = {"Authorization": f"Bearer {read_token(workspace)}"}
    async with TestClient(
        TestServer(build_app(workspace, lambda: None)), headers=headers
    ) as client:
        return await (await client.get("/dataflows")).text()


def test_rejected_and_large_events_are_counted_and_hold_up_nothing(shop, platform, mailbox):
    platform.way, period = [], Period(shop.date(1))
    platform.schema = schema(_acme__size={"type": "string", "enum": ["S"]})
    shop.with_profile()
    shop.settings["email"] = mailbox.settings
    shop.app["connector"]["mapping"] = [{"target": "_acme.size", "source": "eVar5"}]
    hits = [hit(period, 0, post_evar5="S"), hit(period, 1, post_pagename="é" * 5000)]
    hits += [hit(period, 2, post_evar5="XL"), her_hit(period, 3, post_evar5="odiles-size")]
    write_delivery(shop.feed, "shop", period, hits)
    assert shop.once()
    assert (len(platform.live("d1")), len(platform.live("d2"))) == (2, 1)
    is_published, said = shop.published(1)
    assert is_published and "Platform rejected 2 events in dataset d1." in said
    assert "Too large for dataset d2: 1 event." in said

    [flow] = shop.json("dataflows", "--preview", 0)
    counts = [
        [one[f"events_{name}"] for name in ("sent", "too_large", "ingested", "rejected")]
        for one in flow["platform"][0]["datasets"]
    ]
    assert flow["records_ingested"] == 4 and counts == [[4, 0, 2, 2], [3, 1, 1, 2]]
    assert "is not one of its values: odiles-size" in shop.do("dataflows", "--preview", 0)
    told = " ".join(mailbox.texts)
    assert "Platform did not take 5 events" in told and "INGEST-1517-400" in told
    assert "odiles-size" not in told + json.dumps(shop.json("runs"), default=str)

    shop.do("erase", VISITOR, "--yes")
    with shop.workspace.state.reading() as session:
        kept = str([row.batch for row in session.query(PlatformBatchRow)])
    kept += "".join(path.read_text() for path in shop.lake.rglob("*.json"))
    assert "odiles-size" not in kept and "INGEST-1517-400" in kept
    assert "The profile store keeps its events" in shop.do("dataflows", "--preview", 0)
    assert mailbox.saying("profile store keeps the events of 1 withdrawn batch")

    page = asyncio.run(dataflows_page(shop.workspace))
    assert "profile dataset d2" in page and "1 rejected" in page and "keeps its events" in page

    platform.schema = schema(_acme__size="string")
    assert shop.run(1, "--process", "publish:platform").code == 0
    shop.assert_exact(3)


def test_files_bytes_and_batches_keep_within_the_limits(shop, platform, build, monkeypatch):
    shop.with_profile()
    shop.settings["connections"]["aep"]["profile_batches_per_day"] = 2
    for number in (1, 2, 3):
        shop.send(number)
    steps = build()
    monkeypatch.setattr(events, "FILE_BYTES", 2500)
    for _ in range(4):
        figures = steps.send()
    shop.assert_exact(9)
    sizes = [[len(file) for file in one.files.values()] for one in platform.batches.values()]
    assert all(len(own) > 1 and max(own) <= 2500 for own in sizes)
    assert list(figures.lacks) == [shop.date(1)] and len(platform.live("d2")) == 6
    assert "The limit of 2 batches a day" in figures.lacks[shop.date(1)]
    assert figures.look_again_at > datetime.now(UTC) + timedelta(hours=23)

    # Old events stay until there is room for the new ones. Each date has under 4,000 bytes.
    for number in (1, 2, 3):
        shop.send(number, count=2)
    steps = build()
    used = sum(sum(own) for own in sizes[:3])
    monkeypatch.setattr(limits, "BYTES_PER_HOUR", used + used // 3)
    for with_spark in (True, False, False, True, False, False, False):
        figures = steps.send(with_spark=with_spark)
    assert platform.statuses("d1") == ["inactive", "success", "success", "success"]
    assert platform.statuses("d2") == ["success", "success"]
    assert "GB an hour" in figures.lacks[shop.date(1)]


def test_a_batch_counts_only_on_platforms_word(shop, platform, build):
    shop.send(1)
    steps, day = build(), shop.date(1)
    platform.outcomes += ["failed", "abandoned", "failed"]
    [fault] = steps.settle().faults
    assert "Platform failed 3 batches" in fault and "INGEST-1001-500" in fault
    assert steps.send().faults and len(platform.batches) == 3

    platform.outcomes += ["stalled"]
    steps.send(again=(day,))
    [fault] = steps.settle().faults
    assert "(stalled)" in fault and "not sent again" in fault and len(platform.batches) == 4
    *_, batch = platform.batches.values()
    batch.coming += ["success"]
    platform.finish()
    batch.record["metrics"]["outputRecordCount"] = 2
    [fault] = steps.settle().faults
    assert "Of the 3 events that dataset d1 was sent, Platform ingested 2" in fault

    batch.record["status"] = "deleted"  # by someone in Platform
    steps.send(again=(day,))
    assert not steps.settle().lacks
    shop.assert_exact(3)


def test_an_expired_token_is_renewed_and_no_refusal_quotes_a_secret(shop, platform, build):
    shop.send(1)
    steps = build()
    steps.send()
    platform.tokens.clear()
    assert not steps.settle().lacks and platform.calls.count("token") == 2
    platform.mishaps["list"] = [403]
    with pytest.raises(JobError, match=r"403 .*Bearer <secret>.* role must grant"):
        steps.send(again=(shop.date(1),))
