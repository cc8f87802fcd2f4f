"""Runs the daemon: its HTTP server and its loops, config reloads, and reports to systemd."""

import asyncio
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from watcherd.clock import utc_now
from watcherd.config.file.loading import load_config
from watcherd.config.model import EditedConfig
from watcherd.daemon.classifying import LOOK_SECONDS, Classifying
from watcherd.daemon.edits import Edits
from watcherd.daemon.health import Health
from watcherd.daemon.pollers import Pollers
from watcherd.errors import ConfigError, WatcherdError
from watcherd.notify.outbox import Courier
from watcherd.operations.apps.deploying import follow_config
from watcherd.operations.workspace import Workspace
from watcherd.runs.execute.runner import Runner
from watcherd.runs.queue.cron import cron_is_due, queue_cron_jobs
from watcherd.state.database import StateError
from watcherd.state.retention import forget_before
from watcherd.watching.ledger import refuse_changed_identities
from watcherd.web.server import serving


def notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(message.encode(), address.replace("@", "\0", address.startswith("@")))


TICK_SECONDS = 1
TIDY_SECONDS = 6 * 3600

log = structlog.get_logger(__name__)


class Service:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._health = Health(workspace.state)
        self._runner = Runner(workspace.state, workspace.config, patient=True)
        self._pollers = Pollers(workspace)
        self._courier = Courier(workspace.state)
        self._edits = Edits(workspace.config)
        self._reload_wanted = False

    async def run(self) -> None:
        """Runs the daemon until it is cancelled. If one of its loops crashes, all of it stops."""
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._want_reload)
        config = self._workspace.config
        async with serving(self._workspace, self._health.fault):
            log.info("started", watchers=len(config.watchers), http=config.http.listen)
            notify_systemd("READY=1")
            try:
                async with asyncio.TaskGroup() as loops:
                    loops.create_task(_forever(self._supervise), name="main")
                    # Under `deploy: auto`, no run may start before the edits are deployed.
                    await _follow(self._workspace)
                    self._pollers.follow_config()
                    loops.create_task(_forever(self._reload_if_wanted), name="config")
                    loops.create_task(_forever(self._run_queue), name="queue")
                    looking = _forever(Classifying(self._workspace).tick, LOOK_SECONDS)
                    loops.create_task(looking, name="classifications")
                    loops.create_task(_forever(self._send), name="outbox")
                    loops.create_task(_forever(self._tidy, TIDY_SECONDS), name="retention")
            # Before Python 3.11.4, `except*` wraps what its block raises in a new group.
            except ExceptionGroup as refusals:
                if not all(isinstance(error, WatcherdError) for error in refusals.exceptions):
                    raise
                raise refusals.exceptions[0] from None
            finally:
                notify_systemd("STOPPING=1")
                await self._pollers.stop()
                await self._courier.stop()
                await self._runner.stop()
                log.info("stopped")

    async def _supervise(self) -> None:
        notify_systemd("WATCHDOG=1")
        await self._health.beat(self._pollers.follow_config)
        await self._pollers.serve_requests()
        state, config = self._workspace.state, self._workspace.config
        if bool(config.jobs) and await state.read(cron_is_due, config, utc_now()):
            await state.write(queue_cron_jobs, config, utc_now())

    async def _run_queue(self) -> None:
        is_edited = await self._edits.read()
        # Saving a new app, a watcher or a job in the console puts it into the workspace's config.
        is_saved = self._workspace.config is not self._runner.config
        if is_edited or is_saved:
            self._use(self._edits.added_to(self._workspace.config))
        if is_saved:
            self._pollers.follow_config()
            await self._workspace.state.write(queue_cron_jobs, self._workspace.config, utc_now())
        await self._runner.tick()

    def _use(self, config: EditedConfig) -> None:
        self._workspace.config = self._runner.config = config
        self._runner.edited = self._edits.config

    async def _send(self) -> None:
        if self._runner.lock.held:
            await self._courier.tick(self._workspace.config)

    async def _tidy(self) -> None:
        cutoff = utc_now() - self._workspace.config.keep_runs
        await asyncio.to_thread(forget_before, self._workspace.state, cutoff)

    def _want_reload(self) -> None:
        self._reload_wanted = True

    async def _reload_if_wanted(self) -> None:
        if not self._reload_wanted:
            return
        self._reload_wanted = False
        notify_systemd("RELOADING=1")
        try:
            config = await asyncio.to_thread(load_config, self._workspace.config.path)
            _refuse_what_needs_a_restart(self._workspace.config, config)
            await self._workspace.state.read(refuse_changed_identities, config)
            await _follow(Workspace(config, self._workspace.state))
        except WatcherdError as error:
            log.error("config refused; the old one stays", cause=str(error))
        else:
            self._edits = Edits(config)
            self._use(config)
            self._pollers.follow_config()
            log.info("config reloaded", watchers=len(config.watchers))
        notify_systemd("READY=1")


async def _follow(workspace: Workspace) -> None:
    await follow_config(workspace)
    # This also forgets removed cron schedules, which would otherwise catch up if they were put
    # back.
    await workspace.state.write(queue_cron_jobs, workspace.config, utc_now())


async def _forever(step: Callable[[], Awaitable[None]], seconds: float = TICK_SECONDS) -> None:
    """Repeats a step with a pause between.

    An unusable state is logged and does not end the loop: it shows in /health, and may recover.
    """
    last_fault = None
    while True:
        try:
            await step()
            last_fault = None
        except StateError as error:
            if str(error) != last_fault:
                log.error("state unusable", cause=(last_fault := str(error)))
        await asyncio.sleep(seconds)


def _refuse_what_needs_a_restart(old: EditedConfig, new: EditedConfig) -> None:
    if (old.state_dir, old.http.listen) != (new.state_dir, new.http.listen):
        raise ConfigError("state_dir and http.listen change only with a restart.")
