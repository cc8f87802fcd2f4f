"""Renders Prometheus metrics. Each scrape reads them from the state, so a restart resets none."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from watcherd.operations.overview.activity import activity
from watcherd.operations.overview.standings import yesterday_is_ready
from watcherd.operations.overview.status import status
from watcherd.operations.workspace import Workspace


class _StateCollector(Collector):
    def __init__(self, workspace: Workspace, is_healthy: bool) -> None:
        self._workspace, self._is_healthy = workspace, is_healthy

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("watcherd_healthy", "Whether /health is 200.", self._is_healthy)
        now, past = status(self._workspace), activity(self._workspace)
        watchers = {(watcher.name,): watcher for watcher in now.watchers}
        yield _gauge(
            "watcher_active",
            "Whether the watcher is polled.",
            ["watcher"],
            {name: one.state == "active" for name, one in watchers.items()},
        )
        yield _gauge(
            "poll_failing",
            "Whether the last poll failed.",
            ["watcher"],
            {name: one.error is not None for name, one in watchers.items()},
        )
        yield _gauge(
            "last_poll_timestamp_seconds",
            "When the last poll began.",
            ["watcher"],
            {name: one.last_poll.timestamp() for name, one in watchers.items() if one.last_poll},
        )
        yield _gauge(
            "next_poll_timestamp_seconds",
            "When an active watcher's next poll is due.",
            ["watcher"],
            {name: one.next_poll.timestamp() for name, one in watchers.items() if one.next_poll},
        )
        yield _gauge(
            "list_calls_today",
            "List requests since midnight UTC.",
            ["watcher"],
            {name: one.list_calls_today for name, one in watchers.items()},
        )
        yield _gauge(
            "last_delivery_timestamp_seconds",
            "When the newest period ended that has arrived.",
            ["watcher"],
            {(name,): end.timestamp() for name, end in past.newest_period_ends.items()},
        )
        yield _gauge(
            "open_days",
            "Days that wait, or were left short in the last week.",
            ["watcher", "status"],
            dict(Counter((day.watcher, day.status) for day in now.open_days)),
        )
        yield _gauge(
            "yesterday_ready",
            "Whether the app's last ended day is ready, as of the last poll or run.",
            ["app"],
            {(app,): is_ready for app, is_ready in yesterday_is_ready(self._workspace).items()},
        )
        yield _gauge("runs", "Runs in the state.", ["app", "status"], dict(past.runs))
        yield _gauge(
            "last_success_timestamp_seconds",
            "When the app's last successful run ended.",
            ["app"],
            {(app,): end.timestamp() for app, end in past.last_successes.items()},
        )
        yield _gauge(
            "incidents",
            "Open incidents of a watcher, app or job.",
            ["event", "owner"],
            dict(past.incidents),
        )
        yield _gauge(
            "oldest_unsent_timestamp_seconds",
            "When the channel's oldest waiting message was written.",
            ["channel"],
            {(name,): since.timestamp() for name, since in past.oldest_unsent.items()},
        )
        yield GaugeMetricFamily("watcherd_unsent_messages", "In the outbox.", now.unsent_messages)


def render_metrics(workspace: Workspace, is_healthy: bool) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_StateCollector(workspace, is_healthy))
    return generate_latest(registry)


def _gauge(
    name: str, about: str, labels: list[str], values: dict[tuple[str, ...], float]
) -> Metric:
    family = GaugeMetricFamily(f"watcherd_{name}", about, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family
