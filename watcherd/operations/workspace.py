"""Pairs a config with its state, which is what most operations work on."""

import weakref
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Self

from sqlalchemy import select

from watcherd.config.model import DeployedConfig, EditedConfig
from watcherd.runs.deployments import production
from watcherd.state.database import State
from watcherd.state.locks import Lock
from watcherd.state.tables import HeartbeatRow, RunRow, WatcherRow


@dataclass
class Workspace:
    config: EditedConfig  # the daemon replaces it on a reload
    state: State

    @classmethod
    def open(cls, config: EditedConfig) -> Self:
        return cls(config, State(config.state_dir))

    @classmethod
    def find(cls, config: EditedConfig) -> Self:
        """Opens the state without making one. If there is none, an empty one stands in for it."""
        if cls.has_state(config):
            return cls.open(config)
        blank = State(Path(mkdtemp(prefix="watcherd-")))
        weakref.finalize(blank, rmtree, blank.folder, ignore_errors=True)
        return cls(config, blank)

    @staticmethod
    def has_state(config: EditedConfig) -> bool:
        return (config.state_dir / "watcherd.db").exists()

    @property
    def is_used(self) -> bool:
        """Says whether a daemon, or a `poll` or `run` in its place, has worked on this state."""
        signs = (HeartbeatRow.at, WatcherRow.polled_at, RunRow.id)
        with self.state.reading() as session:
            found = (session.scalar(select(one).where(one.is_not(None)).limit(1)) for one in signs)
            return any(found) or self.daemon_is_up

    def production(self) -> DeployedConfig:
        """Returns the config with each app as it is deployed."""
        with self.state.reading() as session:
            return production(session, self.config)

    @property
    def daemon_is_up(self) -> bool:
        return Lock(self.state.folder, "daemon").is_taken()
