"""The first format's state and store upgrade with no source file, and a kill loses nothing."""

import itertools
import json
import shutil
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing, suppress
from datetime import date
from pathlib import Path
from unittest import mock

import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from tests.crashes.stand_in import StandIn
from tests.formats.make import SHOP
from tests.formats.test_stored import change_state, restore
from tests.support import oracle
from tests.support.in_process import in_process
from tests.support.privacy import files_holding
from watcherd.contract.access import Credentials
from watcherd.demo import shop
from watcherd.runs.spark.specs import app_spec
from watcherd.state import database
from watcherd.state.tables import AppRow
from watcherd_jobs.hits.rejects import rejects_by_period
from watcherd_jobs.lake import Lake, commit
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.lineage.first_format import upgrade
from watcherd_jobs.lineage.inventory import stored_days

ARCHIVE = Path(__file__).with_name("0.1.0.tar.xz")
FIRST, SECOND = date(2026, 3, 2), date(2026, 3, 3)
TABLES = [f"aa_tb_{name}" for name in ("raw", "event", "product", "session", "visitor", "xdm")]


class Killed(BaseException):
    pass


@pytest.fixture
def old(site):
    restore(site, ARCHIVE)
    return site


def rows(site, table, column):
    return pl.scan_delta(site.folder / "lake" / table).select(column).collect()[column].to_list()


def contents(site):
    """Gives each table's rows, in the columns that its files hold."""
    lake, found = lineage(site).lake, {}
    for name in TABLES:
        table = lake.table(name)
        held = {*table.partition_by}.union(*map(lake.columns_in, table.files()))
        frame = pl.scan_delta(site.folder / "lake" / name).select(sorted(held)).collect()
        found[name] = sorted(frame.write_ndjson().splitlines())
    return found


def files_a_date(site):
    tables = map(lineage(site).table, TABLES[1:])
    return {len(paths) for table in tables for paths in table.paths_by_date.values()}


def lineage(site):
    app = app_spec(site.workspace.config, "web")
    return Lineage(Lake(app.store, Credentials()), app)


def is_ready(site, day):
    return site.ctl("wait", "web", "--date", day, "--timeout", "0").code == 0


def test_it_keeps_every_row_without_its_source_then_takes_a_resend_and_an_erasure(old, spark):
    shutil.rmtree(old.feed)
    old.feed.mkdir()
    before, loads = contents(old), rows(old, "aa_tb_loads", "committed_at")
    assert files_a_date(old) == {1, 2}
    with in_process(spark):
        old.do("resume", "shop", "--yes")
        old.do("rebuild", "web", "--pause")
        assert old.once()
        assert (is_ready(old, FIRST), is_ready(old, SECOND)) == (True, True)
        assert (contents(old), files_a_date(old)) == (before, {1})
        assert set(old.run_statuses()) == {"succeeded"}
        assert {one.format_version for one in map(lineage(old).table, TABLES)} == {2}

        # The same day again, without its last ten rows.
        periods = Counter(rows(old, "aa_tb_raw", "period"))
        resend_without_last(old, 10)
        assert old.once()
        periods[str(FIRST)] -= 10
        assert Counter(rows(old, "aa_tb_raw", "period")) == periods
        after = pl.read_delta(old.folder / "lake/aa_tb_loads")
        assert after.filter(pl.col("committed_at") <= max(loads)).height == len(loads)
        assert set(after["run_id"]) == {1, old.json("runs")[0]["id"]}  # merging is no load
        assert len(rows(old, "aa_tb_xdm", "event_date")) == len(rows(old, "aa_tb_event", "period"))

        visitors = Counter(filter(None, rows(old, "aa_tb_event", "visitor_id")))
        [(her, _)] = visitors.most_common(1)
        old.do("erase", her, "--yes")
        del visitors[her]
        assert Counter(filter(None, rows(old, "aa_tb_event", "visitor_id"))) == visitors
        assert set(rows(old, "aa_tb_visitor", "visitor_id")) == set(visitors)
        assert not files_holding(old.folder / "lake", her.split("-"))
        assert (is_ready(old, FIRST), is_ready(old, SECOND)) == (True, True)


def test_one_run_without_its_source_corrects_orders_by_product_and_list_values(old, spark):
    hits = oracle.read_feed(old.feed)
    by_product = oracle.by_line(hits, "product")
    orders = {name: own["orders"] for name, own in by_product.items() if "orders" in own}
    values = Counter(value for hit in hits if hit.is_counted for value in hit.list_values)

    def stored():
        lines = zip(
            *(rows(old, "aa_tb_product", name) for name in ("product", "orders")), strict=True
        )
        lists = filter(None, rows(old, "aa_tb_event", "list_var1"))
        return Counter(name for name, count in lines if count), Counter(itertools.chain(*lists))

    before = stored()
    assert (before[0] != orders, before[1] != values) == (True, True)
    shutil.rmtree(old.feed)
    with in_process(spark):
        assert old.once()  # its watcher is paused
        assert stored() == (orders, values)
        assert (is_ready(old, FIRST), is_ready(old, SECOND)) == (True, True)
    assert len(rows(old, "aa_tb_xdm", "event_date")) == sum(hit.is_counted for hit in hits)


def resend_without_last(site, count):
    write = shop.write_delivery

    def shorter(folder, suite, period, hits, **options):
        return write(folder, suite, period, list(hits)[:-count], **options | {"sent_at": None})

    with mock.patch.object(shop, "write_delivery", shorter):
        SHOP.write(site.feed, SHOP.periods[:1])


def test_a_kill_at_any_write_of_the_tables_upgrade_loses_nothing(old):
    lake, stale = old.folder / "lake", old.folder / "lake/_watcherd/aa/stale/visitor.json"
    stale.parent.mkdir(exist_ok=True)
    stale.write_text(json.dumps({"periods": [], "dates": [str(SECOND)]}))
    kept, before = shutil.copytree(lake, old.folder / "kept"), contents(old)

    def days():
        found = stored_days(lineage(old)).items()
        return {day: one.model_copy(update={"samples": ()}) for day, one in found}

    expected = days()
    assert {day: one.behind for day, one in expected.items() if one.behind} == {
        SECOND: ("visitor",)
    }

    for survived in itertools.count():
        shutil.rmtree(lake)
        shutil.copytree(kept, lake)
        with dying_after(survived), suppress(Killed):
            upgrade(StandIn(), lineage(old))
            break
        assert days() == expected, survived
        upgrade(StandIn(), lineage(old))
        assert (days(), files_a_date(old)) == (expected, {1}), survived
        assert survived % 4 or contents(old) == before, survived
    assert survived > 2 * len(TABLES)
    assert (days(), contents(old), stale.exists()) == (expected, before, False)


def test_rejects_keep_their_period_and_the_connectors_their_date(old):
    lake, name = lineage(old).lake, "aa_tb_rejects"
    table, tags = lake.table(name), {"part": None, "xdm20260302": FIRST, "xdm20260303": SECOND}
    periods = (f"{SECOND}T09", f"{SECOND}T10")
    files = [
        lake.write(name, {"period": period}, pa.table({"reason": [tag]}), tag=tag)
        for period in periods
        for tag in tags
    ]
    same = {"schema": table.schema, "info": table.info, "partition_by": table.partition_by}
    lake.replace(name, partitions=[{}], files=files, **same)
    assert rejects_by_period(lake, "aa", periods) == dict.fromkeys(periods, 1)

    upgrade(StandIn(), lineage(old))
    found = pl.read_delta(old.folder / "lake" / name).select("period", "reason", "event_date")
    assert Counter(found.rows()) == {(p, tag, day): 1 for p in periods for tag, day in tags.items()}
    assert (rows(old, name, "period_date"), lake.table(name).file_count) == ([SECOND] * 6, 1)
    assert rejects_by_period(lake, "aa", periods) == dict.fromkeys(periods, 1)


def test_a_date_that_has_lost_a_file_is_upgraded_as_stale(old):
    (late,) = old.folder.glob(f"lake/aa_tb_event/event_date={FIRST}/period={SECOND}/*")
    late.unlink()
    upgrade(StandIn(), lineage(old))
    assert lineage(old).stale("aa_tb_event") == {FIRST: {str(FIRST), str(SECOND)}}


def dying_after(count):
    """Lets that many writes, commits and deletions through."""
    stack, passed = ExitStack(), itertools.count()

    def guarded(real):
        def call(*arguments, **options):
            if next(passed) >= count:
                raise Killed
            return real(*arguments, **options)

        return call

    writes = (
        *((Lake, name) for name in ("write_bytes", "delete")),
        (DeltaTable, "create_write_transaction"),
        (commit, "create_table_with_add_actions"),
    )
    for owner, name in writes:
        stack.enter_context(mock.patch.object(owner, name, guarded(getattr(owner, name))))
    return stack


def test_a_kill_during_the_states_upgrade_leaves_it_as_it_was(old):
    def dump():
        with closing(sqlite3.connect(old.folder / "state/watcherd.db")) as state:
            return list(state.iterdump())

    def upgrade_and_die(connection, upgrade=database.upgrade):
        upgrade(connection)
        raise Killed

    before = dump()
    with mock.patch.object(database, "upgrade", upgrade_and_die), pytest.raises(Killed):
        database.State(old.folder / "state")
    assert dump() == before
    assert old.run_statuses() == ["succeeded"]


def test_a_day_that_the_first_format_called_built_with_no_rows_is_not_ready(old):
    for table in ("aa_tb_raw", "aa_tb_event"):
        DeltaTable(old.folder / "lake" / table).delete(f"period = '{SECOND}'")
    with in_process(StandIn()):
        assert not is_ready(old, SECOND)


@pytest.mark.parametrize(("store", "owed"), [("s3://b/lake", []), ("gs://b/lake", ["scrub"])])
def test_a_scrub_under_the_first_format_is_remembered_and_on_gcs_owed_again(old, store, owed):
    privacy = json.dumps({"hash": "IP", "drop": ["post_evar9"], "key": "${KEY}"})
    change_state(
        old,
        f"UPDATE deployments SET definition = json_set(definition, '$.privacy', json('{privacy}'));"
        f"UPDATE apps SET target = 'shop {store} aa';"
        "UPDATE steps SET name = 'scrub' WHERE name = 'loader'",
    )
    with old.workspace.state.reading() as session:
        row = session.get(AppRow, "web")
        scrubbed, rewrites = row.scrubbed, row.rewrites
    assert rewrites == owed
    assert scrubbed == {"dropped": ["evar9", "post_evar9"], "hashed": ["ip", "post_ip"]}


@pytest.mark.parametrize(("had_rows", "lag"), [(True, "dropped"), (False, "behind")])
def test_an_empty_date_counts_as_dropped_only_if_it_once_had_rows(old, had_rows, lag):
    DeltaTable(old.folder / "lake/aa_tb_event").delete(f"event_date = '{FIRST}'")
    DeltaTable(old.folder / "lake/aa_tb_event").delete(f"period = '{FIRST}'")
    if not had_rows:
        DeltaTable(old.folder / "lake/aa_tb_loads").delete(f"event_date = '{FIRST}'")
    assert "event" in getattr(stored_days(lineage(old))[FIRST], lag)


# Which dates the rebuild takes on. The archive's one run built both, at 01:47 under version 1.

RUN_FORGOTTEN = "DELETE FROM steps; DELETE FROM runs;"


def deployed(version, at, *, replaces, edit, live):
    """SQL for a further version, which has the first one's mapping unless it has an edit."""
    edited = "json_set(definition, '$.week_start', 'monday')" if edit else "definition"
    return (
        f"INSERT INTO deployments SELECT app, {version}, {edited}, 0, {replaces},"
        f" '2026-12-31 {at}:00.000000' FROM deployments WHERE version = 1;"
        f"UPDATE deployments SET live = 0; UPDATE deployments SET live = version = {live};"
    )


EARLIER = "UPDATE deployments SET created_at = '2026-12-31 01:00:00.000000' WHERE version = 1;"
EDITED_AFTER = deployed(2, "02:00", replaces=1, edit=True, live=2)
EDITED_BEFORE = EARLIER + deployed(2, "01:30", replaces=1, edit=True, live=2)
ROLLED_BACK = EARLIER + deployed(2, "01:30", replaces=1, edit=True, live=1)
BUILT_BY_SECOND = "UPDATE runs SET version = 2;"
HISTORIES = {
    "no edit": ("", True),
    "no edit, and the run is forgotten": (RUN_FORGOTTEN, True),
    "an edit since": (EDITED_AFTER, False),
    "an edit since, and the run is forgotten": (EDITED_AFTER + RUN_FORGOTTEN, False),
    "an edit since, under which the run's audit was tried": (EDITED_AFTER + BUILT_BY_SECOND, False),
    "an edit that was undone": (
        EDITED_AFTER + deployed(3, "02:10", replaces=2, edit=False, live=3),
        True,
    ),
    "an edit before": (EDITED_BEFORE + BUILT_BY_SECOND, True),
    "an edit before, and the run is forgotten": (EDITED_BEFORE + RUN_FORGOTTEN, True),
    "a rollback before": (ROLLED_BACK, True),
    "a rollback since": (ROLLED_BACK + BUILT_BY_SECOND, False),
    "a rollback at an unknown time": (ROLLED_BACK + RUN_FORGOTTEN, False),
    "a state that is younger than the tables": (
        "UPDATE deployments SET created_at = '2026-12-31 02:00:00.000000';"
        "UPDATE runs SET started_at = '2026-12-31 02:00:01.000000';",
        False,
    ),
}


@pytest.mark.parametrize("history", HISTORIES)
def test_only_dates_that_surely_have_the_deployed_settings_are_to_be_rebuilt(old, history):
    script, is_due = HISTORIES[history]
    change_state(old, script)
    with in_process(StandIn()):
        old.do("rebuild", "web", "--pause")
        assert old.once()
    [rebuild] = old.json("status")["rebuilds"]
    expected = (2, []) if is_due else (0, [str(FIRST), str(SECOND)])
    assert (rebuild["left"], rebuild["edited"]) == expected


def test_an_old_run_gets_the_working_time_of_its_steps(old):
    change_state(
        old,
        "UPDATE steps SET started_at = '2026-03-05 10:00:00', ended_at = '2026-03-05 10:00:07.5'",
    )
    run = old.json("runs")[0]
    assert float(run["seconds"]) == pytest.approx(7.5 * len(run["steps"]), abs=0.01)
