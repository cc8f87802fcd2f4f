"""Everything that asks whether a day is ready gets one answer, and that answer is the store's."""

import asyncio
import json
import os
import re
import shutil
from datetime import timedelta
from unittest import mock

import pytest
from aiohttp.test_utils import TestClient, TestServer

from tests.crashes.stand_in import StandIn, use_stand_in
from tests.runs.reconcile.conftest import Shop
from tests.support.in_process import cancelling_before
from tests.support.privacy import VISITOR
from tests.support.site import eventually
from tests.support.steps import App
from watcherd.connections.kinds.local import LocalConnection
from watcherd.feeds.period import Period
from watcherd.operations.overview import standings
from watcherd.operations.overview.console import read_token
from watcherd.operations.runs import control
from watcherd.operations.runs.readiness import readiness
from watcherd.runs.reconcile.reconciling import reconcile
from watcherd.runs.spark.submit import Submit
from watcherd.state.tables import AuditRow, RunRow
from watcherd.watching.polling import poll
from watcherd.web.server import build_app
from watcherd_jobs import steps


def pages(shop, *paths):
    """Each as its status and text, with the first day for yesterday."""

    async def fetch():
        workspace = shop.workspace
        headers = {"Authorization": f"Bearer {read_token(workspace)}"}
        server = TestServer(build_app(workspace, lambda: None))
        async with TestClient(server, headers=headers) as client:
            replies = [await client.get(path) for path in paths]
            return [(reply.status, await reply.text()) for reply in replies]

    with mock.patch.object(standings, "today_of", lambda _: shop.date(2)):
        return asyncio.run(fetch())


def answers(shop):
    day = shop.date(1)
    waited = not shop.why_not(1)
    paths = (f"/ready/web/{day}", f"/watchers/shop/days/{day}", "/", "/metrics")
    ready, page, overview, metrics = pages(shop, *paths)
    return {
        "wait": waited,
        "/ready": ready[0] == 200,
        "day page": "web: not ready" not in page[1],
        "overview": "all built" in overview[1],
        "metrics": 'watcherd_yesterday_ready{app="web"} 1' in metrics[1],
    }


def test_every_asker_follows_the_store(shop):
    shop.load(1)
    assert set(answers(shop).values()) == {True}
    shutil.rmtree(shop.lake / "aa_tb_session")
    assert set(answers(shop).values()) == {False}
    assert shop.once()
    assert set(answers(shop).values()) == {True}


def test_a_cancelled_run_leaves_an_item_that_links_to_its_day(shop, mailbox):
    shop.export_when_built()
    shop.load(1)
    with shop.workspace.state.writing() as session:
        session.add(AuditRow(app="web", day=shop.date(1), status="passed", is_whole=True))

    def counts():
        return len(mailbox.saying("is built")), shop.exports()

    assert counts() == (1, 1)
    shop.send(1, count=5)
    with cancelling_before(
        "event", lambda run_id: control.cancel(shop.workspace, run_id)
    ) as cancelled:
        shop.once()
    assert shop.once()  # no poll undoes a person's cancel
    assert (set(answers(shop).values()), counts()) == ({False}, (1, 1))
    [(_, overview)] = pages(shop, "/")
    assert re.search(r'days/2026-03-02"[^>]*>[^<]*2026-03-02 is left unbuilt', overview)
    assert readiness(shop.workspace, "web", shop.date(1)).audit == "waiting"

    shop.do("retry", *cancelled)
    assert shop.once()
    assert (set(answers(shop).values()), counts(), shop.incidents()) == ({True}, (2, 2), [])


def test_the_email_of_a_day_with_a_held_resend_says_that_it_is_not_ready(shop, mailbox):
    shop.watcher["frequency"] = "hourly"
    hours = [Period(shop.date(1), hour) for hour in range(24)]
    shop.deliver(*hours)
    assert shop.once()
    shop.deliver(hours[0], count=0)
    shop.deliver(hours[1], count=4)
    assert shop.once()
    assert "Set aside" in shop.why_not(1)
    assert mailbox.saying("2026-03-02 is not ready. Set aside (shrunk): 2026-03-02T00")


def test_a_run_keeps_only_the_days_that_it_changes_from_being_ready(shop):
    shop.load(1, 3)
    shop.send(5, late_for=3)
    seen, run_process = [], steps._run_process

    def ask_meanwhile(name, *arguments):
        if name == "product":
            ask = ("wait", "web", "--timeout", "0", "--date")
            seen.extend(shop.program("watcherctl", *ask, shop.date(n)).returncode for n in (1, 3))
        return run_process(name, *arguments)

    with mock.patch.object(steps, "_run_process", ask_meanwhile):
        assert shop.once()
    assert seen == [0, 1]


@pytest.mark.parametrize("folder", ["aa_tb_raw/period", "aa_tb_visitor/event_date"])
def test_a_day_whose_folder_was_deleted_by_hand_is_not_ready_until_it_is_run(shop, folder):
    shop.load(1, 2)
    shutil.rmtree(shop.lake / f"{folder}=2026-03-02")
    assert ("data files have gone" in shop.why_not(1), shop.why_not(2)) == (True, "")
    assert shop.run(1).code == 0
    assert (shop.why_not(1), shop.counts(1)) == ("", {3})


def test_a_wait_that_cannot_ask_the_store_says_no_or_takes_the_daemons_answer(site):
    shop = Shop(site)
    use_stand_in(site)
    site.settings["stores"]["lake"]["location"] = "${LAKE}"
    shop.send(1)
    site.start_daemon(env=os.environ | {"LAKE": str(shop.lake)})
    eventually(lambda: site.get("/ready/web/2026-03-02")[0] == 200)
    assert shop.why_not(1) == ""

    shutil.rmtree(shop.lake / "aa_tb_raw")
    shop.expire()
    assert shop.why_not(1)
    assert json.loads(site.get("/ready/web/2026-03-02")[1])["ready"] is False


def test_a_store_that_cannot_be_asked_is_a_reason(shop, monkeypatch):
    shop.settings["stores"]["lake"]["location"] = "${LAKE}"
    monkeypatch.setenv("LAKE", str(shop.lake))
    shop.load(1)
    monkeypatch.delenv("LAKE")
    assert "Store 'lake' cannot be asked" in shop.why_not(1)
    assert (shop.once(), shop.incidents()) == (False, [])
    assert (shop.once(), shop.incidents()) == (False, ["store/web/stopped"])  # it lasts
    monkeypatch.setenv("LAKE", str(shop.lake))
    assert (shop.once(), shop.incidents(), shop.why_not(1)) == (True, [], "")


def test_a_days_job_starts_once_though_another_run_held_the_day_up(shop):
    shop.export_when_built()
    shop.send(1)
    assert asyncio.run(poll(shop.workspace.state, shop.workspace.config, "shop")) is None
    shop.run(1, "--no-wait")
    with shop.workspace.state.writing() as session:
        second = session.get(RunRow, 2)
        for row in (second, *second.steps):
            row.due_at += timedelta(hours=1)
    assert shop.once()
    assert (shop.run_statuses(), shop.exports()) == (["succeeded", "queued"], 0)
    shop.do("cancel", 2, "--yes")
    assert shop.once()
    assert (shop.why_not(1), shop.exports()) == ("", 1)


def test_a_poll_that_meets_a_stop_during_a_run_tells_of_it(shop, mailbox):
    shop.load(1, with_her=True)
    shop.do("erase", VISITOR, "--yes")
    submit = Submit.run

    async def lose_the_list_meanwhile(*arguments):
        code = await submit(*arguments)
        shutil.rmtree(shop.lake / "_watcherd/_erased")
        await reconcile(shop.workspace.state, shop.workspace.config, "web")
        return code

    shop.send(2)
    with mock.patch.object(Submit, "run", lose_the_list_meanwhile):
        assert not shop.once()
    assert (shop.incidents(), len(mailbox.saying("stopped"))) == (["store/web/stopped"], 1)


def test_a_routine_poll_reads_no_more_of_a_longer_history(shop):
    def reads():
        workspace, download = shop.workspace, LocalConnection._download
        with mock.patch.object(LocalConnection, "_download", autospec=True) as counted:
            counted.side_effect = download
            assert asyncio.run(poll(workspace.state, workspace.config, "shop")) is None
        return counted.call_count

    shop.load(1)
    short = reads()
    shop.app["batch_days"] = 3
    shop.load(*range(2, 14))
    assert reads() == short == 2 * 6 + 1  # for each table, and the owner


def test_records_outlast_compaction_a_vacuum_and_a_cut_log(shop):
    shop.load(1, 2)
    shop.load(1, count=5)
    app = App(StandIn(), shop.lake)
    app.app = app.app.model_copy(update={"keep_versions": timedelta()})
    assert app.run(steps=("maintain",))["maintain"].files_removed
    for table in map(app.lake.table, app.lake.table_names()):
        table.delta.create_checkpoint()
        for commit in sorted((shop.lake / table.name).glob("_delta_log/*.json"))[:-1]:
            commit.unlink()
    assert shop.once()
    assert (shop.why_not(1), shop.why_not(2), shop.run_statuses()) == ("", "", ["succeeded"] * 2)
