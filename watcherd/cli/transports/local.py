"""Calls the API's endpoints in this process, on the state itself, so no daemon is needed."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from watcherd.cli.terminal import StoppedError, run_until_stopped
from watcherd.cli.transports.base import OnProgress, Transport
from watcherd.config.model import EditedConfig
from watcherd.operations.runs.control import RunInfo
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments, refuse_unknown_names
from watcherd.web.api.endpoints import Endpoint, LocalWorkspace

Opening = Callable[[EditedConfig], Workspace]


class Local(Transport):
    def __init__(
        self, config: EditedConfig, opening: Opening, output: Callable[[bytes], object]
    ) -> None:
        self._config, self._opening, self._output = config, opening, output

    @cached_property
    def _workspace(self) -> LocalWorkspace:
        """Opens the state, which a request that is wrong in itself never does."""
        return LocalWorkspace(self._config, self._opening(self._config).state, self._output)

    @property
    def daemon_is_up(self) -> bool:
        return self._workspace.daemon_is_up

    def _call(self, endpoint: Endpoint, given: Arguments) -> Any:
        refuse_unknown_names(
            self._config, {name: getattr(given, name) for name in endpoint.in_path}
        )
        try:
            return run_until_stopped(endpoint.call(self._workspace, given))
        except StoppedError:
            raise StoppedError("Stopped.") from None

    def wait_for_runs(
        self, run_ids: Sequence[int], on_progress: OnProgress, *, start_runs: bool = True
    ) -> list[RunInfo]:
        from watcherd.operations.runs.waiting import wait_for_runs

        waiting = wait_for_runs(self._workspace, run_ids, on_progress, start_runs=start_runs)
        return run_until_stopped(waiting)
