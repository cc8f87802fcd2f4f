"""Retention, backup and restore."""

import shutil
from datetime import date

from watcherd.feeds.period import Period


def test_old_runs_go_with_their_logs_unless_they_will_be_tried_again(site):
    site.watcher["frequency"] = "daily"
    site.app["batch_days"] = 1
    site.use_script_as_spark_submit("exit 1")
    site.deliver(Period(date(2026, 3, 2)), Period(date(2026, 3, 3)))
    site.once()
    site.do("cancel", 1)
    site.once()
    assert site.run_statuses() == ["cancelled", "failed"]
    site.settings["keep_runs"] = "0.001s"
    site.once()
    assert [run["id"] for run in site.json("runs")] == [2]
    assert [folder.name for folder in (site.folder / "state" / "runs").iterdir()] == ["2"]


def test_a_backup_restores_what_was_there(site):
    site.once()
    site.do("pause", "shop")
    site.do("backup", site.folder / "it's a backup")
    assert site.ctl("backup", site.folder / "it's a backup").code == 2
    site.do("resume", "shop")
    shutil.copy(site.folder / "it's a backup", site.folder / "state" / "watcherd.db")
    assert site.json("list")[0]["state"] == "paused"
