"""tb_loads, through crashes."""

import pyarrow as pa
import pytest

from tests.crashes.stand_in import StandIn
from tests.support import loading
from tests.support.loading import send
from tests.support.publishing import FIRST, SECOND, hits
from tests.support.steps import App
from watcherd.contract.spec import Spec
from watcherd.runs.spark.specs import app_spec
from watcherd_jobs.lake import Lake
from watcherd_jobs.publish.loads import SCHEMA, record_loads


def record(shelf, verdicts=None, **fields):
    app = app_spec(shelf.site.workspace.config, "web")
    spec = Spec(run_id=1, app=app, steps=(), result=app.store, **fields)
    record_loads(shelf.lake, spec, verdicts or {})


def rows(shelf, *names):
    found = [shelf.lake.read(file, SCHEMA) for file in shelf.lake.table("aa_tb_loads").files()]
    own = [row for row in pa.concat_tables(found).to_pylist() if row["table_name"] == "aa_tb_event"]
    return [tuple(row[name] for name in names) for row in own]


def test_each_commit_is_recorded_once_whatever_a_crash_skips(shelf, monkeypatch):
    shelf.commit({FIRST: hits(FIRST, "abc"), SECOND: hits(SECOND, "d")})
    shelf.commit({FIRST: hits(FIRST, "ab")})  # with no record between them
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(Lake, "write_bytes", lambda *_: 1 / 0)  # after the commit to tb_loads
        record(shelf)
    shelf.commit({SECOND: []})
    record(shelf)
    record(shelf, {FIRST: "differs"})
    assert rows(shelf, "event_date", "table_version", "row_count", "audit_verdict") == [
        (FIRST, 0, 3, None),
        (FIRST, 1, 2, "differs"),
        (SECOND, 0, 1, None),
        (SECOND, 2, 0, None),
    ]
    assert shelf.lake.table("aa_tb_loads").file_count == 2


def test_coverage_follows_the_rule_for_a_ready_day(tmp_path):
    app, feed = App(StandIn(), tmp_path / "lake"), tmp_path / "feed"
    app.app = app.app.model_copy(update={"tables": ("aa_tb_raw", "aa_tb_event")})
    feed.mkdir()

    def coverage_after(hours, day=FIRST, **fields):
        sent = [send(feed, hour, loading.hits(1, hour=hour, day=FIRST), day) for hour in hours]
        app.run(sent, ("loader", "event"), dates=[FIRST], **fields)
        found = app.table("tb_loads").to_pylist()
        own = [r for r in found if (r["table_name"], r["event_date"]) == ("aa_tb_event", FIRST)]
        return own[-1]["coverage"]

    assert coverage_after([0], SECOND) == "late_hits_only"
    assert coverage_after(range(22)) == "partial"
    assert coverage_after([], short_days={FIRST: 22}) == "whole"
    assert coverage_after([22]) == "partial"
    assert coverage_after([23]) == "whole"
    assert coverage_after([], resends={f"{FIRST}T05": "set aside"}) == "partial"
