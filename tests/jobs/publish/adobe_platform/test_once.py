"""Each event reaches Platform once, whatever happens to the feed, the store or a request."""

import shutil
from collections import deque
from datetime import UTC, datetime, time, timedelta
from unittest import mock

from tests.crashes.figures import only_in_full
from tests.support.platform import Steps
from tests.support.privacy import ECID, VISITOR, hit
from tests.support.servers.adobe_platform import SECRET
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.runs.spark.submit import Submit
from watcherd.state.tables import DeploymentRow
from watcherd_jobs.publish.targets.adobe_platform import sending


def test_the_live_batches_follow_the_table(shop, platform):
    platform.is_frozen = True
    shop.load(1)
    is_published, why = shop.published(1)
    assert not is_published and "is ingesting" in why and not shop.why_not(1)
    assert shop.run_statuses() == ["queued"]

    shop.load(2)  # it does not wait for the first day's batch
    assert shop.counts(2, ["tb_xdm"]) == {3} and not platform.live()
    platform.is_frozen = False
    with mock.patch.object(Submit, "run", side_effect=AssertionError("Spark is started to wait")):
        shop.settle()
    shop.assert_exact(6, billed=6)
    assert shop.published(1)[0]

    platform.mishaps = {"create": [429], "upload": [429, 503], "complete": [429, 429]}
    shop.load(3, late_for=1)
    shop.settle()
    shop.assert_exact(10, billed=10)  # the late hit is only added

    calls = len(platform.calls)
    assert shop.run(1).code == 0
    shop.load(2)  # the same hits in a new delivery
    assert platform.calls[calls:] == [] and shop.published(2)[0]

    platform.outcomes += ["failed"]
    shop.load(2, count=2)
    assert not shop.published(2)[0]
    shop.settle()
    shop.assert_exact(9, billed=12)
    assert sorted(platform.statuses()) == ["failed", "inactive", *["success"] * 4]

    files = [path for path in shop.folder.rglob("*") if path.is_file()]
    assert not [
        p for p in files for mark in (SECRET, "token-marker") if mark.encode() in p.read_bytes()
    ]


def test_lost_replies_add_nothing(shop, platform):
    platform.way = ["staging"]
    kinds = ("token", "create", "upload", "complete", "batch", "list", "abort", "revert")
    platform.mishaps = {kind: ["lost"] for kind in kinds}
    shop.send(1)
    shop.settle()
    shop.assert_exact(3, billed=3)
    platform.mishaps |= {"upload": ["lost"] * 2, "complete": ["lost"] * 2}  # past the retries
    shop.send(1, count=4)
    shop.settle()
    shop.assert_exact(4, billed=7)
    assert not any(platform.mishaps.values())
    assert "loading" not in platform.statuses()


def test_a_lost_state_an_old_store_and_retention_send_and_withdraw_nothing(shop, platform):
    platform.way = []
    shop.load(1, 2)
    shop.keep("lake")
    shop.load(2, count=4)
    shop.load(3)
    shop.assert_exact(10, billed=13)
    events = shop.live()

    shutil.rmtree(shop.workspace.config.state_dir)
    shop.put_back("lake")  # its ledger knows neither the resend nor the third day
    shop.settle()
    shop.assert_exact(10, billed=13)
    assert shop.published(3)[0]

    shop.app["retention"] = {"tb_xdm": "1d"}
    shop.do("deploy", "web", "--yes")
    shop.keep_up()
    assert shop.counts(1, ["tb_xdm"]) == {0}
    shop.load(4, late_for=1)
    assert all(event in shop.live() for event in events) and platform.billed["d1"] == 17


def test_another_store_never_withdraws_or_repeats_our_batches(shop, platform):
    platform.way = []
    shop.load(1)
    [ours] = platform.batches.values()
    [sender] = ours.record["tags"]["watcherd_sender"]
    state = shop.workspace.config.state_dir
    shutil.rmtree(state)
    shutil.rmtree(shop.lake)  # as another environment would be
    shop.send(1, count=4)
    shop.send(2)
    assert not shop.once()
    assert f"`sender: {sender}`" in shop.errors() and not shop.published(1)[0]
    assert platform.statuses() == ["success", "success"] and shop.published(2)[0]

    ours.record["tags"]["watcherd_suite"] = ["another"]  # a second suite may share the dataset
    shop.settle()
    assert platform.statuses() == ["success"] * 3
    ours.record["tags"]["watcherd_suite"] = ["shop"]
    platform.twice.clear()

    shop.target["sender"] = sender
    shop.do("deploy", "web", "--yes")
    assert shop.run(1, "--process", "publish").code == 0
    shop.assert_exact(7)

    del shop.target["sender"]
    shutil.rmtree(state)
    shutil.rmtree(shop.lake / "_watcherd/_owners")
    shop.settings["stores"]["lake"]["location"] = str(shop.keep("lake"))
    shop.send(2, count=5)
    assert not shop.once() and "If it is a copy" in shop.errors()
    assert len(platform.live()) == 7


def test_an_erasure_replaces_the_batch_and_names_what_is_left(shop, platform):
    platform.way = []
    shop.with_profile()
    shop.load(1, with_her=True)
    said = " ".join(shop.do("erase", VISITOR, "--yes").split())
    assert "Not erased there: their profile and identity links from dataset d2" in said
    assert "the copy of" not in said
    shop.assert_exact(3)
    assert shop.live("d2") == shop.table("profile")
    assert ECID not in str(platform.live("d2")) and ECID in str(platform.profile)

    del shop.target["profile_dataset"], shop.target["profile_since"]
    shop.do("deploy", "web", "--yes")
    said = " ".join(shop.do("erase", "1000-1", "--dry-run").split())
    assert "the copy of aa_tb_profile in dataset d2 on Experience Platform" in said
    assert "the copy of aa_tb_xdm" not in said


def test_history_goes_only_where_it_is_asked_for_and_never_from_development(shop, platform):
    platform.way = []
    shop.with_profile()
    del shop.target["since"], shop.target["profile_since"]
    shop.load(1, 2)
    is_published, said = shop.published(1)
    assert is_published and said.count("gets no date before") == 2

    shop.target["since"] = f"{shop.date(2):%Y/%m/%d}"
    assert shop.run(2, "--dev").code == 0
    assert not platform.batches
    shop.do("deploy", "web", "--yes")
    assert not shop.published(2)[0]
    shop.load(3)
    assert len(platform.live()) == 6 and not platform.statuses("d2") and shop.published(2)[0]

    shop.target["dataset"] = "d3"
    shop.do("deploy", "web", "--yes")
    assert not shop.published(2)[0]


def test_a_batch_that_is_unlisted_or_will_not_go_is_not_sent_again(
    shop, platform, build, monkeypatch
):
    platform.way, platform.is_lagging = [], True
    shop.send(1)
    shop.send(2)
    steps, (first, second) = build(), map(shop.date, (1, 2))
    assert "(unlisted)" in steps.send().lacks[first]
    with monkeypatch.context() as patch:
        patch.setattr(sending, "OVERDUE", timedelta(0))
        assert len(steps.send().faults) == 2 and len(platform.batches) == 2
        platform.batches.popitem()  # the first date's never shows, and a person says so
        steps.send(again=(first,))
    platform.is_lagging = False
    assert not steps.settle().lacks
    shop.assert_exact(6, billed=6)

    shop.send(1, count=4)
    shop.send(2, count=4)
    steps = build()
    platform.mishaps["revert"] = [403]
    [fault] = steps.send().faults
    assert fault.startswith(str(second)) and "403" in fault and len(platform.live()) == 7
    next(iter(platform.batches.values())).record["status"] = "retained"  # past `inactive`
    assert not steps.settle().lacks
    shop.assert_exact(8, billed=14)


def test_a_new_store_takes_over_every_date_and_repeats_no_hour_in_a_daily_file(
    shop, platform, build
):
    platform.way = []
    shop.send(1)
    build().settle()
    [old] = platform.batches.values()
    tags, day = old.record["tags"], shop.date(1)
    tags["watcherd_pieces"] = [f"{day}T00_{1:016x}", f"{shop.date(2)}T00_{2:016x}"]  # a late hit
    shutil.rmtree(shop.lake / "_watcherd/aa/platform")
    shop.target |= {"sender": tags["watcherd_sender"][0], "since": shop.date(5)}
    steps = Steps(shop)
    assert "is outdated, and stays" in steps.settle().lacks[day]
    shop.assert_exact(3, billed=3)

    del tags["watcherd_pieces"][1]  # with no late hit to lose, the daily file replaces the hour
    shutil.rmtree(shop.lake / "_watcherd/aa/platform")
    assert not steps.settle().lacks
    shop.assert_exact(3, billed=6)


@only_in_full
def test_the_day_of_the_deploy_outlasts_later_deploys_and_the_state(shop, platform):
    platform.way = []
    del shop.target["since"]
    shop.once()
    with shop.workspace.state.writing() as session:
        deployed = datetime.combine(shop.date(3), time(2), UTC)  # day 2, in the suite's zone
        session.get_one(DeploymentRow, ("web", 1)).created_at = deployed
    shop.app["week_start"] = "monday"
    shop.do("deploy", "web", "--yes")
    shop.load(1, 2)
    assert len(platform.live()) == 3
    shutil.rmtree(shop.workspace.config.state_dir)
    shop.load(3)
    assert len(platform.live()) == 6


def hours(shop, numbers):
    """Delivers day 1's hours, of which the first three have a hit."""
    for period in (Period(shop.date(1), hour) for hour in numbers):
        hits = [hit(period, 0)] if period.hour < 3 else []
        write_delivery(shop.feed, "shop", period, hits, columns=list(hit(period, 0)))


def test_deliveries_go_as_they_come_and_no_run_waits_for_later_ones(shop, platform):
    shop.watcher |= {"frequency": "hourly", "timeout": "36500d", "complete_day": False}
    hours(shop, [0])
    assert shop.once() and not platform.batches
    shop.target["send"], platform.is_frozen = "deliveries", True
    shop.do("deploy", "web", "--yes")
    for hour in (1, 2):
        hours(shop, [hour])
        assert shop.once()
    first, second = platform.batches.values()
    second.coming.extendleft(["retrying"] * 9)
    platform.is_frozen = False
    first.coming = deque(["success"])
    assert shop.once() and shop.run_statuses() == ["succeeded", "succeeded", "queued"]
    shop.settle()
    shop.assert_exact(3, billed=3)


@only_in_full
def test_a_date_that_moves_from_its_daily_file_to_its_hours_arrives_once(shop, platform):
    platform.way, day = [], shop.date(1)
    shop.watcher |= {"frequency": "hourly", "history": {"path": "history"}, "start_date": day}
    hits = [hit(Period(day, hour), 0) for hour in range(3)]
    write_delivery(shop.feed / "history", "shop", Period(day), hits)
    assert shop.once()
    shop.assert_exact(3, billed=3)
    hours(shop, range(24))
    assert shop.once()
    assert len(set(shop.column("tb_xdm", "period"))) == 3
    shop.assert_exact(3, billed=3)  # the same events, from other deliveries
    shop.deliver(Period(day, 5), count=1, sent_at=datetime.now(UTC) + timedelta(hours=1))
    assert shop.once()
    shop.assert_exact(4)
