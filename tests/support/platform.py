"""A shop whose connector sends to the stand-in for Experience Platform, with no JVM."""

import asyncio
from datetime import UTC, date, datetime, timedelta

from deltalake import DeltaTable

from tests.crashes.stand_in import StandIn
from tests.runs.reconcile.conftest import Shop
from tests.support.servers.adobe_platform import schema_of
from watcherd.contract.platform import PlatformOrder
from watcherd.contract.xdm import IDENTITY_MAP, standard_leaves
from watcherd.daemon.once import run_once
from watcherd.runs.spark.specs import app_spec
from watcherd.runs.spark.targets import publish_spec, target_credentials
from watcherd.state.tables import RunRow
from watcherd_jobs.connector.lookup import events_in
from watcherd_jobs.lake import Lake
from watcherd_jobs.publish.targets.adobe_platform import sending

STANDARD = {
    leaf: kind
    for leaf, kind in standard_leaves().items()
    if not leaf.startswith(IDENTITY_MAP) and "to" not in leaf.partition("analytics.event")[2][:5]
}
_FIRST = date.today() - timedelta(days=9)


def schema(**custom):
    """The standard fields, without the custom events. A `__` in a name stands for a dot."""
    return schema_of(STANDARD | {name.replace("__", "."): one for name, one in custom.items()})


def by_id(events):
    return sorted(events, key=lambda event: event["_id"])


class Sender(Shop):
    def __init__(self, site, platform):
        super().__init__(site)
        self.platform = platform
        self.target = {"connection": "aep", "dataset": "d1", "since": self.date(0)}
        site.settings["connections"]["aep"] = platform.connection
        off = {process: {"enabled": False} for process in ("product", "session", "visitor")}
        site.app |= off | {"connector": {}, "publish": {"platform": self.target}}

    @staticmethod
    def date(number):
        """Recent, since each day up to today is judged at every poll."""
        return _FIRST + timedelta(days=number)

    def with_profile(self):
        self.app["connector"]["profile"] = {}
        self.target |= {"profile_dataset": "d2", "profile_since": self.date(0)}

    def settle(self):
        """Runs the queue, and lets Platform go on, until every run has succeeded."""
        workspace = self.workspace
        for _ in range(8):
            asyncio.run(run_once(workspace))
            with workspace.state.reading() as session:
                if {run.status for run in session.query(RunRow)} == {"succeeded"}:
                    return
            self.platform.finish()
        raise AssertionError(self.json("runs"))

    def table(self, name="xdm"):
        """The table's events as deltalake reads them, without the columns that are not XDM's."""
        rows = DeltaTable(self.lake / f"aa_tb_{name}").to_pyarrow_table(engine="datafusion")
        own = {"report_suite", "event_date", "period", "uploaded_for"} & {*rows.column_names}
        return by_id(events_in(rows.drop_columns(list(own))))

    def live(self, dataset="d1"):
        return by_id(
            event | {"timestamp": datetime.fromisoformat(event["timestamp"])}
            for event in self.platform.live(dataset)
        )

    def assert_exact(self, count, *, billed=None):
        assert self.live() == self.table()
        assert len(self.live()) == count
        assert not self.platform.twice
        assert billed in (None, self.platform.billed["d1"])

    def published(self, number):
        reply = self.ctl(
            "wait", "web", "--date", self.date(number), "--until", "published", "--timeout", "0"
        )
        return reply.code == 0, " ".join((reply.out + reply.err).split())

    def errors(self):
        return " ".join(run["error"] or "" for run in self.json("runs"))


class Steps:
    """Calls the step itself, with no state and no queue, over versions of a shop's store."""

    def __init__(self, shop):
        config = shop.workspace.config
        self.app, self.publish = app_spec(config, "web"), publish_spec(config, "web", "platform")
        self.credentials = asyncio.run(target_credentials(config, [self.publish]))

    def send(self, *, with_spark=True, again=()):
        order = PlatformOrder(
            queued_at=datetime.now(UTC),
            deployed=dict.fromkeys(("d1", "d2"), date.max),
            whole_until=date.max,
        )
        publish = self.publish.model_copy(update={"order": order, "again": again})
        spark = StandIn() if with_spark else None
        return sending.send(spark, Lake(self.app.store, self.credentials), self.app, publish)

    def settle(self):
        for _ in range(12):
            if not (figures := self.send()).look_again_at:
                return figures
        raise AssertionError(figures.lacks)
