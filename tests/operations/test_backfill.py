"""A long backfill that is interrupted."""

import signal
import subprocess
from datetime import date

from tests.support.site import BIN, eventually
from watcherd.demo.shop import Shop


def test_ninety_days_interrupted_twice_redo_at_most_one_batch_each_time(warm_site):
    site = warm_site
    shop = Shop(date(2026, 1, 1), 90, frequency="daily", hits_per_day=20)
    shop.write(site.feed)
    site.watcher["frequency"] = "daily"
    site.app["batch_days"] = 15
    site.save()
    first, last = shop.dates[0], shop.dates[-1]
    request = ["run", "web", "--from", str(first), "--to", str(last)]
    assert site.json("runs") == []

    for interruption, batch in ((signal.SIGKILL, 2), (signal.SIGINT, 4)):
        backfill = subprocess.Popen([BIN / "watcherctl", "--config", site.config_file, *request])
        eventually((site.folder / f"state/runs/{batch}/spec.json").exists)
        backfill.send_signal(interruption)
        assert backfill.wait() != 0
    site.do(*request)

    assert site.run_statuses() == ["succeeded"] * 6
    submits = [site.do("logs", run).count(" starts: ") for run in range(1, 7)]
    assert sum(submits) <= 6 + 2
    by_day = "select event_date, count(*) hits, sum(revenue) revenue from aa_tb_event group by 1"
    assert {
        row["event_date"]: (row["hits"], row["revenue"]) for row in site.json("query", by_day)
    } == {str(day): (totals.hits, totals.revenue) for day, totals in shop.totals_by_day().items()}
    visits = sum(totals.visits for totals in shop.totals_by_day().values())
    assert site.value("select count(*) from aa_tb_session") == visits
