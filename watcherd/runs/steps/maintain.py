"""The hook that queues the daily upkeep of an app with no watcher. For the others a poll does."""

from watcherd.runs import lifecycle
from watcherd.runs.queue.deliveries import queue_upkeep
from watcherd.runs.steps.hooks import Hooks, Settling


class Maintain(Hooks):
    def finish(self, settling: Settling) -> None:
        app, config = settling.production_app, settling.config
        if app and lifecycle.is_done(settling.run) and not config.apps[app].watcher:
            queue_upkeep(settling.session, config, app, settling.now)
