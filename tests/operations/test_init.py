import asyncio
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from typer.testing import CliRunner

from tests.support.shared import REAL_DELIVERY, needs_real_feeds
from tests.support.site import page_views
from watcherd.cli.commands.init import commands
from watcherd.config.file.loading import load_config
from watcherd.connections.opening import open_connection
from watcherd.demo.packing import SHAPES, write_delivery
from watcherd.errors import UsageError, WatcherdError
from watcherd.feeds.period import Period
from watcherd.watching.survey import survey

DAY = date(2026, 7, 1)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def deliver(tmp_path, period, suite="shop", zone="Asia/Tokyo", **options):
    clock = datetime(*period.day.timetuple()[:3], period.hour or 0, 5, tzinfo=ZoneInfo(zone))
    hit = {
        "date_time": f"{clock:%Y-%m-%d %H:%M:%S}",
        "hit_time_gmt": f"{clock.timestamp() + 2:.0f}",
    }
    return write_delivery(tmp_path / "drop", suite, period, [hit], **options)


def init(*arguments):
    return CliRunner().invoke(commands, [*map(str, arguments)], catch_exceptions=False).output


def arrived(config, name):
    async def sweep():
        watcher = config.watchers[name]
        async with open_connection(config.connections[watcher.connection]) as connection:
            return await survey(connection, watcher, {}, None, datetime.now(UTC))

    return [sighting.period.key for sighting in asyncio.run(sweep()).sightings if sighting.delivery]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_config_works_with_no_edit(tmp_path, shape):
    deliver(tmp_path, Period(DAY, 0), shape=shape)
    deliver(tmp_path, Period(DAY, 1), shape=shape, send_lookups=False)
    assert "Backlog: 2 deliveries" in init("drop")
    config = load_config(tmp_path / "watcherd.yaml")
    assert (config.watchers["shop"].timezone, config.apps["shop"].prefix) == ("Asia/Tokyo", "aa")
    assert arrived(config, "shop") == ["2026-07-01T00", "2026-07-01T01"]


@pytest.mark.parametrize(
    "zone", ["America/Phoenix", "America/Denver", "UTC", "Europe/London", "Asia/Kathmandu"]
)
def test_summer_and_winter_together_settle_the_zone(tmp_path, zone):
    for day in (date(2026, 1, 15), DAY):
        deliver(tmp_path, Period(day), zone=zone)
    init("drop")
    assert load_config(tmp_path / "watcherd.yaml").watchers["shop"].timezone == zone


def test_an_unknown_zone_is_called_a_placeholder(tmp_path):
    write_delivery(tmp_path / "drop", "shop", Period(DAY), [{"pagename": "home"}])
    assert "UTC is only a placeholder" in init("drop")
    assert "placeholder" not in init("drop", "--force", "--timezone", "europe/paris")
    assert load_config(tmp_path / "watcherd.yaml").watchers["shop"].timezone == "Europe/Paris"


def test_each_suite_gets_a_watcher_and_a_prefix(tmp_path):
    suites = ["1up", "null", "shop.eu", "shop_eu"]
    for suite in suites:
        deliver(tmp_path, Period(DAY), suite)
    init("drop", "--output", "etc/w.yaml")
    config = load_config(tmp_path / "etc/w.yaml")
    assert [watcher.report_suite for watcher in config.watchers.values()] == suites
    assert [app.prefix for app in config.apps.values()] == [
        "aa_1up",
        "null",
        "shop_eu",
        "shop_eu_2",
    ]


def test_a_large_backlog_starts_at_the_last_week(tmp_path):
    for days in range(40):
        deliver(tmp_path, Period(DAY - timedelta(days=days)))
    assert "start_date is 2026-06-25" in init("drop")
    assert len(arrived(load_config(tmp_path / "watcherd.yaml"), "shop")) == 7


@pytest.mark.parametrize(("live", "old"), [("", ""), ("", "old"), ("live", "old"), ("live", "")])
def test_daily_files_beside_an_hourly_feed_become_its_history(tmp_path, live, old):
    daily = [Period(DAY - timedelta(days=1)), Period(DAY)]
    for period, folder in ((daily[0], old), (daily[1], old), (Period(DAY, 0), live)):
        write_delivery(tmp_path / "drop" / folder, "shop", period, page_views(period))
    assert "History: daily files in" in init("drop")

    config = load_config(tmp_path / "watcherd.yaml")
    watcher = config.watchers["shop"]
    assert (watcher.frequency, watcher.path, watcher.history.path) == ("hourly", live, old)
    for settings, periods in ((watcher, [Period(DAY, 0)]), (watcher.history_watcher, daily)):
        only = config.model_copy(update={"watchers": {"shop": settings}})
        assert arrived(only, "shop") == [period.key for period in periods]


def test_hours_beside_a_later_daily_feed_are_left_out(tmp_path):
    deliver(tmp_path, Period(DAY))
    deliver(tmp_path, Period(DAY - timedelta(days=1), 0))
    assert "shop also has hourly deliveries" in init("drop")
    assert load_config(tmp_path / "watcherd.yaml").watchers["shop"].frequency == "daily"


def test_an_existing_file_needs_force(tmp_path):
    deliver(tmp_path, Period(DAY))
    (config := tmp_path / "watcherd.yaml").write_text("mine")
    with pytest.raises(UsageError, match="--force"):
        init("drop")
    assert config.read_text() == "mine"


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        ([], [], "no files there"),
        (["notes.txt"], [], "none named as Adobe"),
        ([], ["--set", "password=hunter2"], "secret on a command line"),
        ([], ["--set", "retrys=1"], "Did you mean 'retries'"),
        ([], ["--timezone", "Mars"], "not a time zone"),
    ],
)
def test_nothing_is_written_when_it_could_not_work(tmp_path, names, options, cause):
    (tmp_path / "drop").mkdir()
    for name in names:
        (tmp_path / "drop" / name).touch()
    with pytest.raises(WatcherdError, match=cause):
        init("drop", *options)
    assert not (tmp_path / "watcherd.yaml").exists()


@needs_real_feeds
def test_the_real_delivery_on_s3(tmp_path, monkeypatch, servers, remote_path):
    server = servers("s3")
    server.upload(REAL_DELIVERY, remote_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.entry["endpoint"])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", server.entry["access_key_id"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server.entry["secret_access_key"])
    init(f"s3://feeds/{remote_path}")
    config = load_config(tmp_path / "watcherd.yaml")
    assert config.watchers["zwitchdev"].timezone == "America/New_York"
    assert arrived(config, "zwitchdev") == ["2015-07-13"]
    assert server.entry["secret_access_key"] not in (tmp_path / "watcherd.yaml").read_text()


def test_a_quiet_hour_is_pointed_out_and_never_guessed_to_be_empty(tmp_path):
    for hour in set(range(24)) - {3}:
        deliver(tmp_path, Period(DAY, hour))
    said = " ".join(init("drop").split())
    assert "Nothing came for 1 hour (2026-07-01 03:00)" in said
    assert "Send manifest even when no data" in said and "empty_periods: silent" in said

    path = tmp_path / "watcherd.yaml"
    assert load_config(path).watchers["shop"].empty_periods == "manifest"
    path.write_text(
        path.read_text().replace("# empty_periods: silent\n", "empty_periods: silent\n")
    )
    assert load_config(path).watchers["shop"].empty_periods == "silent"


def test_no_quiet_hour_is_seen_in_a_clock_change_or_beside_an_empty_manifest(tmp_path):
    spring = date(2026, 3, 8)
    for hour in (0, 1, 3):
        deliver(tmp_path, Period(spring, hour), zone="America/New_York")
    assert "Nothing came" not in init("drop", "--timezone", "America/New_York")

    write_delivery(tmp_path / "drop", "shop", Period(spring, 4), [])
    deliver(tmp_path, Period(spring, 6), zone="America/New_York")
    assert "Nothing came" not in init("drop", "--force")
