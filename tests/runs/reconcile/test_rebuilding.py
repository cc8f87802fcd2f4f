"""After an upgrade, the dates that were built under older rules are rebuilt by themselves."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from unittest import mock

import pytest
from deltalake import DeltaTable

from tests.runs.reconcile.conftest import TABLES
from tests.support.auditing import verdicts
from tests.support.in_process import cancelling_before
from tests.support.privacy import hit
from watcherd.contract.processes import RULES
from watcherd.demo import shop as generator
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.operations.runs import control
from watcherd.runs.steps.built_days import day_totals
from watcherd_jobs import steps
from watcherd_jobs.errors import JobError

BUILT = TABLES[1:]
NOTICE = "under corrected rules"
DOUBLED = {"mapping": [{"name": "revenue", "function": "revenue * 2"}]}


@pytest.fixture
def upgrade():
    """Calling it raises the rules of those processes, or of all, as a new release would."""
    with mock.patch.dict(RULES):
        yield lambda *names: RULES.update({name: RULES[name] + 1 for name in names or RULES})


def files(shop, tables=BUILT):
    """The data files by table and day of the month less one, as `shop` numbers days."""
    found = {}
    for table in tables:
        for uri in DeltaTable(shop.lake / f"aa_{table}").file_uris():
            day = date.fromisoformat(uri.partition("event_date=")[2][:10]).day - 1
            found.setdefault((table, day), set()).add(uri)
    return found


def rewritten(shop, before):
    now = files(shop, {table for table, _ in before})
    assert now.keys() == before.keys()
    return {key for key in now if now[key] != before[key]}


def every(*days, tables=BUILT):
    return {(table, day) for table in tables for day in days}


def batches(shop):
    own = [run for run in reversed(shop.json("runs")) if run["trigger"] == "upgrade"]
    return [[date.fromisoformat(day).day - 1 for day in run["days"]] for run in own]


def status(shop):
    return " ".join(shop.do("status").split())


@contextmanager
def after_each_step(call):
    real = steps._run_process

    def run(name, *arguments):
        figures = real(name, *arguments)
        # The step holds the event loop, and commands start one of their own.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(call, name).result()
        return figures

    with mock.patch.object(steps, "_run_process", run):
        yield


def break_at(step):
    def call(name):
        if name == step:
            raise JobError("It is broken.")

    return call


def load_an_upload_then_turn_it_off(shop):
    period = Period(shop.date(1))
    hits = [hit(period, 1, hit_source="1"), hit(period, 2, hit_source="7")]
    write_delivery(shop.feed, "shop", period, hits, columns=list(hits[0]))
    assert shop.once()
    assert sum(shop.column("tb_product", "revenue")) == 20
    shop.app["event"] = {"default_filters_on": ["transaction_id_hits"]}
    shop.do("deploy", "web", "--yes")


def test_history_follows_behind_a_fresh_day_with_one_notice_and_no_job(shop, upgrade, mailbox):
    shop.export_when_built()
    shop.settings["stores"]["out"] = {"location": "out"}
    shop.app |= {"batch_days": 2, "publish": {"out": {"store": "out"}}}
    shop.load(1, 2, 3)
    published = {*shop.folder.glob("out/**/aa_tb_product/**/*.parquet")}
    stamps = {(file, file.stat().st_mtime_ns) for file in published}
    before, exports, emails = files(shop), shop.exports(), len(mailbox.messages)
    shop.expire()
    upgrade()
    shop.load(4)

    started = sorted(shop.json("runs"), key=lambda run: run["started_at"])
    own = [run["trigger"] for run in started if run["job"] == "web"]
    assert (own[-3:], batches(shop)) == (["watcher", "upgrade", "upgrade"], [[2, 3], [1]])
    assert {key for key, own in files(shop).items() if own != before.get(key)} == every(1, 2, 3, 4)
    assert [shop.counts(day) for day in (1, 2, 3, 4)] == [{3}] * 4
    assert len(published) == 3
    assert stamps.isdisjoint((f, f.stat().st_mtime_ns) for f in shop.folder.glob("out/**/*"))
    assert shop.exports() == exports + 1
    assert shop.once()
    [notice] = mailbox.saying(NOTICE)
    assert "3 dates with 9 hits will be rebuilt" in " ".join(notice.split())
    assert len(mailbox.messages) <= emails + 2  # and the fresh day's
    assert (batches(shop), shop.json("status")["rebuilds"]) == ([[2, 3], [1]], [])


def test_a_day_stays_ready_at_every_step(shop, upgrade):
    shop.load(1, 2)
    upgrade()
    seen = {}
    with after_each_step(lambda name: seen.update({name: (shop.why_not(1), status(shop))})):
        assert shop.once()
    assert {name: why for name, (why, _) in seen.items()} == dict.fromkeys(
        ("event", "product", "session", "visitor"), ""
    )
    assert "0 of 2 dates rebuilt" in seen["event"][1]
    assert set(shop.column("tb_loads", "coverage")) == {"whole"}


def test_only_the_process_whose_rules_changed_is_rebuilt(shop, upgrade):
    shop.load(1)
    before = files(shop)
    upgrade("product")
    assert shop.once()
    assert rewritten(shop, before) == {("tb_product", 1)}
    upgrade("event")
    assert shop.once()
    assert rewritten(shop, before) == every(1)


def test_it_can_be_paused_and_a_paused_watcher_does_not_stop_it(shop, upgrade):
    shop.app["batch_days"] = 1
    shop.load(1, 2, 3)
    before = files(shop)
    shop.do("pause", "shop")
    upgrade()
    with after_each_step(lambda _: shop.do("rebuild", "web", "--pause")):
        assert shop.once()
    assert shop.once()
    assert rewritten(shop, before) == every(3)
    assert "paused, with 1 of 3 dates rebuilt" in status(shop)
    shop.do("rebuild", "web", "--resume")
    assert shop.once()
    assert rewritten(shop, before) == every(1, 2, 3)


def test_a_cancelled_batch_pauses_it_and_its_day_stays_ready_and_is_finished_later(shop, upgrade):
    shop.load(1)
    before = files(shop)
    upgrade()
    with cancelling_before("product", lambda run: control.cancel(shop.workspace, run)):
        shop.once()
    assert shop.once()
    assert (rewritten(shop, before), shop.why_not(1)) == ({("tb_event", 1)}, "")
    assert ("paused, with 0 of 1 date" in status(shop), shop.incidents()) == (True, [])
    events = files(shop, ["tb_event"])
    shop.do("rebuild", "web", "--resume")
    assert shop.once()
    assert (rewritten(shop, before), rewritten(shop, events)) == (every(1), set())


def test_a_batch_that_fails_stops_it_until_it_is_resumed(shop, upgrade):
    shop.app["batch_days"] = 1
    shop.load(1, 2)
    upgrade()
    with after_each_step(break_at("event")):
        assert not shop.once()
    assert shop.once()
    assert (batches(shop), "has stopped at run" in status(shop)) == ([[2]], True)
    shop.do("rebuild", "web", "--resume")
    assert shop.once()
    assert (batches(shop), shop.incidents()) == ([[2], [1]], [])


def test_a_batch_that_dies_after_a_commit_still_gives_the_state_its_totals(shop, upgrade):
    load_an_upload_then_turn_it_off(shop)
    upgrade()
    with after_each_step(break_at("event")):
        assert not shop.once()
    shop.do("rebuild", "web", "--resume")
    assert shop.once()
    with shop.workspace.state.reading() as session:
        assert day_totals(session, "web", shop.date(1))["event"].revenue == 10


def test_a_failed_batch_whose_dates_were_run_holds_up_no_later_rebuild(shop, upgrade):
    shop.load(1)
    upgrade()
    with after_each_step(break_at("event")):
        assert not shop.once()
    assert shop.run(1).code == 0
    upgrade()
    assert shop.once()
    assert (batches(shop), shop.json("status")["rebuilds"]) == ([[1], [1]], [])


def test_it_says_when_dates_wait_for_a_repair(shop, upgrade):
    shop.load(1, 2)
    shop.do("pause", "shop")
    DeltaTable(shop.lake / "aa_tb_product").delete(f"event_date = '{shop.date(1)}'")
    upgrade()
    assert shop.once()
    assert "1 of 2 dates rebuilt. The rest wait" in status(shop)


def test_a_day_with_no_event_whose_raw_rows_have_expired_stays_ready(shop, upgrade):
    shop.app["retention"] = {"tb_raw": "2d"}
    shop.send(2, count=0)
    shop.load(1, 5)
    shop.keep_up()
    upgrade()
    assert shop.once()
    assert (batches(shop), shop.why_not(2)) == ([[5]], "")


def test_a_late_hit_does_not_bring_back_the_events_that_tb_xdm_has_dropped(shop, upgrade):
    shop.app |= {"retention": {"tb_xdm": "2d"}, "connector": {}}
    shop.load(1, 5)
    shop.keep_up()
    shop.load(6, late_for=1)
    upgrade()
    assert shop.once()
    assert (shop.counts(1, ["tb_xdm"]), shop.json("status")["rebuilds"]) == ({1}, [])


def test_an_edit_that_was_not_backfilled_is_not_applied(sql_shop, upgrade):
    shop = sql_shop
    shop.load(1, 2)
    shop.app |= {"event": DOUBLED, "session": {"filters": "page_name is not null"}}
    shop.do("deploy", "web", "--yes")
    shop.load(4, late_for=3)
    shop.load(3)  # which rebuilds the sessions of its neighbours
    before = files(shop)
    shop.expire()
    upgrade()
    assert shop.once()
    assert rewritten(shop, before) == every(3, 4) | {("tb_session", 2)}
    assert sum(shop.column("tb_product", "revenue")) == 6 * 10 + 7 * 20
    command = "run web --from 2026-03-02 --to 2026-03-03"
    assert f"2 dates, 2026-03-02 to 2026-03-03. watcherctl {command}" in status(shop)
    shop.do(*command.split())
    assert sum(shop.column("tb_product", "revenue")) == 13 * 20
    assert shop.json("status")["rebuilds"] == []


def test_an_edit_that_is_deployed_while_a_batch_waits_is_not_applied(shop, upgrade):
    shop.load(1)
    before = files(shop)
    upgrade()
    shop.do("rebuild", "web", "--resume")
    shop.app["week_start"] = "monday"
    shop.do("deploy", "web", "--yes")
    assert shop.once()
    assert (batches(shop), rewritten(shop, before)) == ([[1]], set())


def test_a_late_hits_date_that_must_stay_is_left_alone(shop, upgrade):
    shop.load(1)
    shop.app["week_start"] = "monday"
    shop.do("deploy", "web", "--yes")
    shop.load(3, late_for=1)
    before = files(shop)
    upgrade()
    assert shop.once()
    assert (rewritten(shop, before), shop.counts(1)) == (every(3), {4})


def test_default_filters_on_holds_for_the_rebuild(shop, upgrade):
    load_an_upload_then_turn_it_off(shop)
    upgrade()
    assert shop.once()
    assert sum(shop.column("tb_product", "revenue")) == 10


def test_dates_that_join_are_named_and_left(sql_shop, upgrade):
    shop = sql_shop
    (shop.folder / "pages.csv").write_text("page,owner\npage1,web team\n")
    join = {"dataset": "pages.csv", "alias": "p"}
    shop.app["event"] = {"joins": [join | {"left": "page_name", "right": "page"}]}
    shop.load(1)
    upgrade()
    assert shop.once()
    assert batches(shop) == []
    assert "may have changed since): 1 date, 2026-03-02. watcherctl run web" in status(shop)


def test_dates_with_no_raw_rows_are_named_and_keep_their_rows(shop, upgrade):
    shop.load(1, 2)
    shop.expire()
    DeltaTable(shop.lake / "aa_tb_raw").delete(f"period = '{shop.date(1)}'")
    before = files(shop)
    upgrade()
    shop.once()
    assert rewritten(shop, before) == every(2)
    assert "no raw rows or events are left to rebuild from): 1 date, 2026-03-02." in status(shop)


@pytest.mark.parametrize("table", ["tb_product", "tb_xdm", "tb_profile"])
def test_what_retention_has_dropped_does_not_come_back(shop, upgrade, table):
    shop.app |= {"retention": {table: "2d"}, "connector": {"profile": {}}}
    shop.load(1, 5, with_her=True)
    shop.keep_up()
    kept = {*BUILT, "tb_xdm", "tb_profile"} - {table}
    before = files(shop, kept)
    upgrade()
    assert shop.once()
    assert (rewritten(shop, before), shop.counts(1, [table])) == (every(1, 5, tables=kept), {0})
    assert shop.json("status")["rebuilds"] == []


def test_adobe_is_not_asked_and_a_verdict_goes_only_if_its_figures_change(
    shop, upgrade, serve_adobe
):
    books = generator.Shop(shop.date(1), 1, frequency="daily", hits_per_day=2000, late_share=0)
    adobe = serve_adobe(books)
    shop.settings["connections"]["adobe"] = adobe.connection
    shop.app["audit"] = {"connection": "adobe"}
    books.write(shop.feed)
    assert shop.once()
    asked, before = len(adobe.exchanges), files(shop)
    upgrade()
    assert shop.once()
    assert (rewritten(shop, before), [*verdicts(shop).values()]) == (every(1), ["passed"])

    revenue = sum(shop.column("tb_event", "revenue"))
    shop.app["event"] = {"default_filters_on": ["transaction_id_hits", "data_source_hits"]}
    shop.do("deploy", "web", "--yes")
    upgrade()
    assert shop.once()
    assert shop.once()
    assert sum(shop.column("tb_event", "revenue")) < revenue
    assert ([*verdicts(shop).values()], len(adobe.exchanges)) == (["waiting"], asked)


def test_load_rebuilds_the_dates_of_its_files(shop, upgrade):
    shop.send(1)
    command = ("load", shop.feed, "--store", shop.lake)
    shop.do(*command)
    before = files(shop)
    shop.do(*command)
    assert rewritten(shop, before) == set()
    upgrade()
    shop.do(*command)
    assert rewritten(shop, before) == every(1)
