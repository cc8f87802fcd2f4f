"""Retention drops old dates, and what it keeps is never emptied by a rebuild."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tests.support.privacy import EMAIL, files_holding, her_hit, hit
from watcherd.feeds.period import Period

TODAY = datetime.now(ZoneInfo("America/New_York")).date()
OLD, NEW = Period(TODAY - timedelta(days=40), 9), Period(TODAY - timedelta(days=1), 9)
BUILD = ("loader", "event", "session")


def load_both(app):
    """Her hit has the id of another's, as Adobe's may."""
    old = [hit(OLD, 0), hit(OLD, 1), her_hit(OLD, 2, post_evar5=EMAIL, hitid_low="1")]
    app.change(enrich={name: app.app.enrich[name] for name in BUILD[1:]})
    app.run(app.send(OLD, old) + app.send(NEW, [hit(NEW, 3)]), BUILD)


def maintain(app, **days):
    app.change(retention={f"aa_tb_{name}": count for name, count in days.items()})
    return app.run(steps=("maintain",))["maintain"].dates_dropped


def test_events_outlast_their_raw_rows_and_can_still_be_erased(app):
    load_both(app)
    assert maintain(app, raw=30, event=60) == {"aa_tb_raw": 1}
    assert app.values("tb_raw", "period") == [NEW.key]

    app.run(steps=BUILD[1:], dates=[OLD.day])
    assert app.values("tb_event", "page_name") == ["page0", "page1", "page2", "page3"]
    replaced = app.attempt(steps=("event",), dates=[OLD.day], mode="drop_and_replace")
    assert "drop_and_replace would lose rows" in replaced["event"].error
    [resent] = app.run(app.send(OLD, [hit(OLD, 0)]), ("loader",))["loader"].deliveries
    assert resent.status == "shrunk"

    app.list_as_erased("post_evar5", EMAIL)
    app.run(steps=("erase", *BUILD[1:], "purge"))
    assert files_holding(app.store) == set()
    assert app.values("tb_session", "entry_page") == ["page0", "page1", "page3"]


def test_a_late_hit_on_a_dropped_date_neither_replaces_its_sessions_nor_stays(app):
    load_both(app)
    assert maintain(app, event=30) == {"aa_tb_event": 1}
    late = Period(OLD.day + timedelta(days=1), 0)
    app.run(app.send(late, [hit(OLD, 7)]), BUILD)
    assert app.values("tb_session", "entry_page") == ["page0", "page1", "page2", "page3"]

    app.run(steps=BUILD[1:], dates=[OLD.day])  # whole again, from tb_raw
    assert "page7" in app.values("tb_session", "entry_page")
    assert maintain(app, event=30) == {"aa_tb_event": 1}
    assert app.values("tb_event", "page_name") == ["page3"]


def test_a_daily_file_displaces_hours_that_have_expired_only_if_they_are_read_again(app):
    load_both(app)
    maintain(app, raw=30)
    daily = app.send(Period(OLD.day), [hit(OLD, 0), hit(OLD, 5)])
    (refused,) = app.run(daily, BUILD)["loader"].deliveries
    assert refused.status == "damaged" and "retention has dropped" in refused.cause
    assert app.values("tb_event", "page_name") == ["page0", "page1", "page2", "page3"]

    hour = app.send(OLD, [hit(OLD, 0), hit(OLD, 1), hit(OLD, 2)])
    app.run(daily + hour, BUILD, spare={OLD.key})
    assert app.values("tb_session", "entry_page") == ["page0", "page3", "page5"]


def test_a_hit_that_outlasts_its_raw_row_counts_once_when_history_has_it_too(app):
    app.change(enrich={name: app.app.enrich[name] for name in BUILD[1:]})
    hour, late = Period(OLD.day + timedelta(days=1), 0), hit(OLD, 7)
    app.run(app.send(hour, [late, hit(hour, 0), hit(hour, 1)]), BUILD)
    maintain(app, raw=30)

    for number in (2, 3):  # the daily file can still be sent again
        app.run(app.send(Period(OLD.day), [late, hit(OLD, number)]), BUILD)
        assert app.values("tb_event", "page_name") == ["page0", "page1", f"page{number}", "page7"]
    # The hour's copy goes, so the daily file's comes back.
    app.run(app.send(hour, [hit(hour, 0), hit(hour, 1)]), BUILD, accepted={hour.key})
    assert app.values("tb_session", "entry_page") == ["page0", "page1", "page3", "page7"]


def test_a_clock_far_ahead_of_the_feed_drops_only_two_more_days_a_run(app):
    periods = [Period(TODAY - timedelta(days=1000 + n), 9) for n in range(6)]
    app.run([one for period in periods for one in app.send(period, [hit(period, 0)])], ("loader",))
    app.change(enrich={})
    assert maintain(app, raw=6) == {"aa_tb_raw": 1}
    assert maintain(app, raw=6) == {"aa_tb_raw": 2}
