"""An app that cannot run fails its own runs, with a notice. The other apps go on."""

from datetime import UTC, date, datetime, timedelta

import pytest
from sqlalchemy import update

from tests.crashes.stand_in import use_stand_in
from tests.support.site import eventually
from watcherd.feeds.period import Period
from watcherd.state.tables import DeploymentRow, ScheduleRow

DAY = date(2026, 3, 2)
NIGHTLY = {"cron": "0 3 * * *", "timezone": "UTC"}


@pytest.fixture(autouse=True)
def two_apps(site):
    site.watcher |= {"frequency": "daily", "timeout": "30000d"}
    site.use_script_as_spark_submit("exit 7")
    site.settings["stores"]["other"] = {"location": "other"}
    site.settings["apps"]["bad"] = {"watcher": "shop", "store": "other"}
    (site.folder / "mine.py").touch()
    site.settings["runtimes"]["quick"] = {"master": "local[1]", "spark_submit": "/bin/true"}
    site.settings["jobs"] = {
        "first": {"script": {"path": "mine.py"}, "runtime": "quick", "triggers": NIGHTLY},
        "by_cron": {"app": "bad", "triggers": NIGHTLY},
        "by_success": {"app": "bad", "dates": {"last_days": 1}, "triggers": {"job": "first"}},
    }


def change(site, statement):
    with site.workspace.state.writing() as session:
        session.execute(statement)


def start(site):
    site.daemon = site.start_daemon()
    eventually(lambda: has_schedules(site))


def has_schedules(site):
    with site.workspace.state.reading() as session:
        return bool(session.query(ScheduleRow).count())


def errors_at_cron_time(site, mailbox):
    """By job, once each has ended."""
    change(site, update(ScheduleRow).values(next_at=datetime.now(UTC) - timedelta(minutes=1)))

    def have_ended():
        assert site.daemon.poll() is None, site.daemon_log
        statuses = sorted(site.run_statuses())
        return statuses == ["failed", "failed", "succeeded"] and mailbox.messages

    eventually(have_ended, 30)
    return {run["job"]: run["error"] for run in site.json("runs") if run["error"]}


def unset_variable(site):
    site.settings["stores"]["other"]["location"] = "${NO_SUCH_LAKE}/tables"
    start(site)
    return "${NO_SUCH_LAKE}, which is not set"


def watcher_that_the_daemon_lacks(site):
    start(site)
    site.settings["watchers"]["new"] = dict(site.watcher)
    site.settings["apps"]["bad"]["watcher"] = "new"
    site.do("deploy", "bad", "--yes")
    return "reload the daemon"


def version_of_a_later_release(site):
    start(site)
    later = '{"watcher": "shop", "store": "other", "a_later_setting": 1}'
    change(site, update(DeploymentRow).filter_by(app="bad").values(definition=later))
    return "The deployed version of 'bad' cannot be read"


@pytest.mark.parametrize(
    "spoil", [unset_variable, watcher_that_the_daemon_lacks, version_of_a_later_release]
)
def test_the_daemon_outlives_its_triggers(site, mailbox, spoil):
    cause = spoil(site)
    errors = errors_at_cron_time(site, mailbox)
    assert errors.keys() == {"by_cron", "by_success"}
    assert all(cause in error for error in errors.values()), errors
    assert "failed at its loader step" in mailbox.messages[0]["Subject"]


def test_its_watcher_feeds_the_others_and_it_catches_up_once_mended(site, monkeypatch):
    del site.settings["jobs"]
    use_stand_in(site)
    for app in site.settings["apps"].values():
        app |= {name: {"enabled": False} for name in ("product", "session", "visitor")}
    site.settings["stores"]["other"]["location"] = "${OTHER_LAKE}"
    site.deliver(Period(DAY))
    assert not site.once()
    assert {run["app"]: run["status"] for run in site.json("runs")} == {
        "web": "succeeded",
        "bad": "failed",
    }
    monkeypatch.setenv("OTHER_LAKE", "other")
    assert site.once()
    site.do("wait", "bad", "--date", DAY, "--timeout", 0)
