"""What the store remembers from one load to the next."""

import shutil
from datetime import date

import polars as pl
import pytest

from tests.support.loading import DAY, hits, load, pages, send, statuses
from tests.support.steps import App
from watcherd_jobs.hits.stored import Stored
from watcherd_jobs.lake import Lake
from watcherd_jobs.lineage import Lineage

DAY_BEFORE = date(2026, 3, 1)


def test_a_known_delivery_is_not_read_again(app, feed):
    delivery = send(feed, 9, [*hits(2), b"x\n"])
    (first,) = load(app, delivery)
    shutil.rmtree(feed)
    app.spark = None  # nor does it need Spark

    assert load(app, delivery) == (first.model_copy(update={"status": "unchanged"}),)
    assert app.lake.table("aa_tb_raw").version == 0


def test_new_settings_read_it_again_unless_it_is_gone(spark, tmp_path, feed):
    delivery = send(feed, 9, hits(1, "café"), encoding="iso-8859-1")
    as_utf8 = App(spark, tmp_path / "lake")
    as_latin1 = App(spark, tmp_path / "lake", encoding="iso-8859-1")

    assert load(as_utf8, delivery)[0].undecodable_values == 1
    assert statuses(load(as_latin1, delivery)) == ["loaded"]
    shutil.rmtree(feed)
    (outcome,) = load(as_utf8, delivery)
    assert (outcome.status, outcome.raw_rows) == ("unchanged", 1)
    assert "Its rows stay as the earlier settings read them" in outcome.cause
    assert pages(as_utf8) == ["café0"]


def test_a_resend_replaces_its_period_and_leaves_old_and_new_dates_stale(app, feed):
    late = hits(1, "late", 23, DAY_BEFORE)
    load(app, send(feed, 9, hits(1, "old") + late), send(feed, 10, hits(1, "other", 10)))
    stored = Stored(app.lake, "aa")
    assert stored.record("2026-03-02T09").hours == {DAY_BEFORE: (23,), DAY: (9,)}
    assert stored.periods_with_hits_on([DAY_BEFORE]) == ["2026-03-02T09"]
    app.run(steps=("event",))
    assert Lineage(app.lake, app.app).stale("aa_tb_event") == {}

    (outcome,) = load(app, send(feed, 9, hits(1, "new")), accepted={"2026-03-02T09"})
    assert (outcome.status, outcome.previous_rows) == ("loaded", 2)
    assert pages(app) == ["new0", "other0"]
    stale = Lineage(app.lake, app.app).stale("aa_tb_event")
    assert stale == {DAY_BEFORE: {"2026-03-02T09"}, DAY: {"2026-03-02T09"}}
    assert Stored(app.lake, "aa").periods_with_hits_on([DAY_BEFORE]) == []


@pytest.mark.parametrize("rows", [0, 2])
def test_a_resend_with_under_half_of_the_rows_waits_to_be_accepted(app, feed, rows):
    load(app, send(feed, 9, hits(5)))
    resend = send(feed, 9, hits(rows))
    (outcome,) = load(app, resend)
    assert (outcome.status, outcome.raw_rows, outcome.previous_rows) == ("shrunk", rows, 5)
    assert len(pages(app)) == 5

    assert statuses(load(app, resend, accepted={outcome.period})) == ["loaded"]
    assert len(pages(app)) == rows
    assert statuses(load(app, resend)) == ["unchanged"]


def test_an_empty_period_makes_both_tables(app, feed):
    (outcome,) = load(app, send(feed, 9, []))
    assert (outcome.status, outcome.raw_rows) == ("loaded", 0)
    assert Stored(app.lake, "aa").periods() == [outcome.period]
    for name in ("aa_tb_raw", "aa_tb_rejects"):
        assert pl.read_delta(str(app.store / name)).height == 0


def test_columns_are_compared_with_the_delivery_before(app, feed):
    def with_columns(hour, *names):
        hit = {"date_time": f"{DAY} 09:00:00"} | {name: name.lower() for name in names}
        return send(feed, hour, [hit], columns=list(hit))

    first = load(app, with_columns(0, "a", "b"), send(feed, 1, []))
    later = load(app, with_columns(2, "B", "c"), with_columns(3, "c", "b"))
    changes = [(outcome.added_columns, outcome.removed_columns) for outcome in first + later]

    assert changes == [((), ()), ((), ()), (("c",), ("a",)), ((), ())]
    assert app.table("tb_raw", "abc").to_pydict() == {
        "a": ["a", None, None],
        "b": ["b", "b", "b"],
        "c": [None, "c", "c"],
    }


def test_only_the_commit_of_tb_raw_makes_a_version_current(app, feed, monkeypatch):
    old = send(feed, 9, hits(2, "old"))
    load(app, old)
    resend = send(feed, 9, [*hits(2, "new"), b"x\n"])
    commit = Lake.replace

    def fail_on_raw(lake, table, **change):
        if table == "aa_tb_raw":
            raise OSError("No space left on device")
        commit(lake, table, **change)

    with monkeypatch.context() as failing:
        failing.setattr(Lake, "replace", fail_on_raw)
        assert app.attempt([resend])["loader"].retryable
    assert Stored(app.lake, "aa").record("2026-03-02T09").fingerprint == old.fingerprint

    assert statuses(load(app, resend)) == ["loaded"]
    assert pages(app) == ["new0", "new1"]
    assert app.table("tb_rejects").num_rows == 1


def test_another_suite_is_refused(spark, app, feed):
    load(app, send(feed, 9, hits(1)))
    other_suite = App(spark, app.store, report_suite="shop_eu")

    assert "holds report suite 'shop'" in other_suite.attempt(feed)["loader"].error


def test_a_daily_file_displaces_the_hours_and_only_a_whole_day_displaces_it(app, feed):
    nine = send(feed, 9, hits(2, "nine") + hits(1, "late", 23, DAY_BEFORE))
    load(app, nine)
    daily = send(feed, None, hits(3, "day"))
    assert "overlap" in app.attempt([daily, nine])["loader"].error

    whole, spare = load(app, daily)
    assert (whole.displaces, spare.period) == (("2026-03-02T09",), "2026-03-02T09")
    assert (spare.is_spare, spare.raw_rows, spare.unused) == (True, 1, 2)
    assert sorted(pages(app)) == ["day0", "day1", "day2", "late0"]
    assert app.lake.table("aa_tb_raw").version == 1

    (held,) = load(app, nine)
    assert held.status == "shrunk" and "leave gaps in these hours: 00, 01" in held.cause
    others = {f"{DAY}T{hour:02}" for hour in range(24)} - {nine.period.key}
    assert statuses(load(app, nine, empty_periods=others)) == ["loaded", "loaded"]
    assert sorted(pages(app)) == ["late0", "nine0", "nine1"]


def test_late_hits_hold_a_resend_that_lacks_them_and_can_be_kept(app, feed):
    load(app, send(feed, 9, hits(1, "old") + hits(2, "late", 23, DAY_BEFORE)))
    resend = send(feed, 9, hits(2, "new"))
    (held,) = load(app, resend)
    assert held.status == "shrunk" and held.cause.endswith("2026-03-01 would lose 2 hits.")

    (kept,) = load(app, resend, accepted={held.period}, keeps_late_hits={held.period})
    assert (kept.status, kept.raw_rows, kept.kept) == ("loaded", 2, 2)
    assert pages(app) == ["new0", "new1", "late0", "late1"]
    assert load(app, resend) == (
        kept.model_copy(update={"status": "unchanged", "previous_rows": None}),
    )
