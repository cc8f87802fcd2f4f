"""Jobs and their triggers."""

from datetime import UTC, date, datetime, timedelta

import pytest

from tests.support.site import eventually
from watcherd.feeds.period import Period
from watcherd.operations.watchers.periods import accept
from watcherd.runs.queue.cron import queue_cron_jobs
from watcherd.runs.queue.triggers import job_days
from watcherd.state.tables import LoadRow

DAYS = [Period(date(2026, 3, day)) for day in (2, 3, 4)]
NEW_YORK = {"timezone": "America/New_York"}


@pytest.fixture(autouse=True)
def daily(site):
    site.watcher |= {"frequency": "daily", "timeout": "30000d"}


def test_a_chain_runs_once_per_fired_day(warm_site):
    site = warm_site
    (site.folder / "mine.py").write_text(
        "import sys\n"
        f"with open({str(site.folder / 'calls')!r}, 'a') as calls:\n"
        "    print(*sys.argv[1:], file=calls)\n"
    )
    site.settings["runtimes"]["real"] = {"master": "local[1]"}
    site.settings["jobs"] = {
        "hits": {"app": "web", "processes": ["loader", "event"], "triggers": {"watcher": "shop"}},
        "rollups": {
            "app": "web",
            "processes": "visitor",
            "triggers": {"job": "hits"},
            "tags": "bi",
        },
        "mine": {
            "script": {"path": "mine.py", "arguments": ["--note", "a b; c"]},
            "runtime": "real",
            "triggers": [{"job": "rollups"}],
        },
    }
    written = site.deliver(*DAYS[:2])
    part = written[1].data_files[0]
    sound = part.read_bytes()
    part.write_bytes(bytes(len(sound)))
    assert not site.once()
    part.write_bytes(sound)
    assert site.once()
    site.do("retry", 1)
    assert site.once()
    calls = (site.folder / "calls").read_text().splitlines()
    assert calls == ["--note a b; c 2026-03-02", "--note a b; c 2026-03-03"]
    assert [run["days"] for run in site.json("runs", "--tag", "bi")] == [
        ["2026-03-03"],
        ["2026-03-02"],
    ]
    assert site.value("select count(*) from aa_tb_visitor") == 6


def test_a_script_that_fails_fails_its_run_and_starts_nothing(site, mailbox):
    del site.settings["apps"]
    site.use_script_as_spark_submit("exit 7")
    site.settings["jobs"] = {
        "first": {"script": "a.py", "triggers": {"watcher": "shop"}},
        "second": {"script": "b.py", "triggers": {"job": "first"}},
    }
    site.deliver(DAYS[0])
    assert not site.once()
    assert site.once()
    assert [(run["job"], run["status"]) for run in site.json("runs")] == [("first", "failed")]
    assert mailbox.saying("a.py exited with code 7")


def cron_runs(site, cron, instants, **job):
    """The instants at which a run was queued, each with its days."""
    site.settings["jobs"] = {"j": {"script": "a.py", "triggers": {"cron": cron} | NEW_YORK} | job}
    workspace = site.workspace
    for now in instants:
        with workspace.state.writing() as session:
            queue_cron_jobs(session, workspace.config, now)
            session.flush()
            session.connection().exec_driver_sql("UPDATE runs SET status = 'succeeded'")
    return [(run["created_at"][:16], run["days"]) for run in reversed(site.json("runs"))]


def half_hours(*start, count):
    return [datetime(*start, tzinfo=UTC) + n * timedelta(minutes=30) for n in range(count)]


@pytest.mark.parametrize(
    ("cron", "instants", "expected"),
    [
        # 01:30 comes twice, at 05:30 and 06:30 UTC.
        ("30 1 * * *", half_hours(2026, 11, 1, count=24), [("2026-11-01T05:30", ["2026-10-31"])]),
        # 02:30 never comes; the clock jumps at 07:00 UTC.
        ("30 2 * * *", half_hours(2026, 3, 8, count=24), [("2026-03-08T07:00", ["2026-03-07"])]),
        # Weekday 1 is Monday, 2 March.
        ("0 6 * * 1", half_hours(2026, 3, 1, count=144), [("2026-03-02T11:00", ["2026-03-01"])]),
    ],
)
def test_cron_means_what_crontab_means(site, cron, instants, expected):
    assert cron_runs(site, cron, instants) == expected


def test_downtime_makes_one_run_over_the_days_that_were_missed(site):
    instants = [*half_hours(2026, 3, 1, count=1), *half_hours(2026, 3, 3, 20, count=3)]
    days = ["2026-02-28", "2026-03-01", "2026-03-02"]
    assert cron_runs(site, "0 6 * * *", instants) == [("2026-03-03T20:00", days)]


def test_last_days_end_yesterday_in_the_triggers_zone(site):
    instants = half_hours(2026, 3, 5, 3, 30, count=2)
    assert cron_runs(site, "0 23 * * *", instants, dates={"last_days": 2}) == [
        ("2026-03-05T04:00", ["2026-03-02", "2026-03-03"])
    ]


def test_a_scripts_last_days_end_yesterday_in_the_zone_of_what_it_follows(site):
    script = {"script": "a.py", "dates": {"last_days": 1}, "triggers": {"job": "web"}}
    site.settings["jobs"] = {"j": script}
    evening_in_new_york = datetime(2026, 3, 5, 2, tzinfo=UTC)
    assert job_days(site.workspace.config, "j", evening_in_new_york) == [date(2026, 3, 3)]


def test_downtime_loses_none_of_the_last_days(site):
    instants = [*half_hours(2026, 3, 1, count=1), *half_hours(2026, 3, 3, 20, count=1)]
    [(_, days)] = cron_runs(site, "0 6 * * *", instants, dates={"last_days": 1})
    assert days == ["2026-02-28", "2026-03-01", "2026-03-02"]


def test_an_hourly_time_goes_on_where_the_clocks_go_back_at_midnight(site):
    # 23:00 on 4 April comes twice, at 02:00 and 03:00 UTC.
    santiago = {"cron": "0 * * * *", "timezone": "America/Santiago"}
    assert cron_runs(site, "", half_hours(2026, 4, 5, 1, count=7), triggers=santiago) == [
        ("2026-04-05T02:00", ["2026-04-03"]),
        ("2026-04-05T03:00", ["2026-04-03"]),
        ("2026-04-05T04:00", ["2026-04-04"]),
    ]


def test_a_day_that_misses_its_cron_time_is_loaded_at_the_next(site):
    job = {"app": "web", "script": None}
    site.deliver(Period(date(2026, 2, 1)))
    cron_runs(site, "0 6 * * *", half_hours(2026, 3, 3, 10, 30, count=2), **job)
    site.deliver(*DAYS[:2])
    site.do("poll", "shop")
    cron_runs(site, "0 6 * * *", [datetime(2026, 3, day, 11, tzinfo=UTC) for day in (4, 5)], **job)
    periods = [run["periods"] for run in reversed(site.json("runs"))]
    assert periods == [[], ["2026-03-02", "2026-03-03"], []]


def test_a_held_resend_can_be_accepted_where_only_cron_loads(site):
    site.settings["jobs"] = {"j": {"app": "web", "triggers": {"cron": "@daily"} | NEW_YORK}}
    site.deliver(DAYS[0])
    site.do("poll", "shop")
    with site.workspace.state.writing() as session:
        held = {"period": DAYS[0].key, "day": DAYS[0].day, "fingerprint": "f", "status": "shrunk"}
        session.add(LoadRow(app="web", **held))
    assert accept(site.workspace, "web", DAYS[0]) == [1]
    assert site.json("runs")[0]["periods"] == [DAYS[0].key]


def test_a_cron_time_that_was_taken_out_does_not_catch_up_when_it_is_put_back(site):
    cron_runs(site, "0 6 * * *", half_hours(2026, 3, 1, count=1))
    del site.settings["jobs"]
    site.start_daemon()
    eventually(lambda: site.json("list")[0]["last_poll"])
    site.close()
    assert cron_runs(site, "0 6 * * *", half_hours(2026, 4, 1, count=1)) == []


def test_a_run_that_has_not_started_takes_what_fires_meanwhile(site):
    trigger = {"cron": "0 * * * *"} | NEW_YORK
    site.settings["jobs"] = {"j": {"app": "web", "triggers": trigger}}
    workspace = site.workspace
    for hour in (10, 11, 12):
        if hour == 12:
            site.deliver(DAYS[0])
            site.do("poll", "shop")
        with workspace.state.writing() as session:
            queue_cron_jobs(session, workspace.config, datetime(2026, 3, 3, hour, tzinfo=UTC))
    assert [run["periods"] for run in site.json("runs")] == [["2026-03-02"]]


def test_a_process_that_is_deployed_runs_though_the_edit_turns_it_off(site):
    site.once()
    site.app["session"] = {"enabled": False}
    request = ("run", "web", "--period", DAYS[0], "--process", "session", "--no-wait")
    assert site.ctl(*request, "--dev").code == 2
    site.do(*request)


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        (
            {
                "a": {"app": "web", "triggers": {"job": "b"}},
                "b": {"script": "b.py", "triggers": {"app": "web", "process": "event"}},
            },
            "these trigger each other",
        ),
        ({"a": {"app": "web", "processes": ["sesion"]}}, "Did you mean 'session'"),
        ({"a": {"app": "web", "triggers": {"cron": "0 6 * *"} | NEW_YORK}}, "not a crontab time"),
        ({"a": {"app": "web", "triggers": {"cron": "0 6 * * *"}}}, "cron and timezone"),
        (
            {"a": {"app": "web", "mode": "drop_and_replace", "triggers": {"watcher": "shop"}}},
            "cannot have triggers",
        ),
    ],
)
def test_a_wrong_job_is_a_config_error(site, jobs, message):
    site.settings["jobs"] = jobs
    reply = site.ctl("check", "--offline")
    assert (reply.code, message in reply.err) == (2, True), reply


def test_a_backfill_lets_fresh_deliveries_go_first(site):
    site.use_script_as_spark_submit("basename $PWD >> ../../../order")
    site.app["batch_days"] = 1
    site.deliver(*DAYS[:2])
    assert "2 days in 2 batches" in site.do(
        "run", "web", "--from", DAYS[0], "--to", DAYS[1], "--dry-run"
    )
    assert site.json("runs") == []
    site.do("run", "web", "--from", DAYS[0], "--to", DAYS[1], "--no-wait")
    site.deliver(DAYS[2])
    site.once()
    assert (site.folder / "order").read_text().split() == ["3", "1", "2"]
