"""Winds up a submit, and describes how it ended."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

from watcherd.config.model import Config
from watcherd.connections.base import SourceError, Storage
from watcherd.connections.stores import open_store
from watcherd.contract.result import Result, StepStatus
from watcherd.contract.spec import Spec
from watcherd.errors import WatcherdError
from watcherd.runs.spark.log_file import log_end
from watcherd.runs.spark.submit import Submit
from watcherd.runs.steps.hooks import Prepared
from watcherd.runs.steps.table import hooks_of
from watcherd.runs.store.inventories import ask_inventory

_INVENTORY_LIMIT = timedelta(seconds=15)  # a daemon that is stopping waits for it


@dataclass(frozen=True)
class Ending:
    """All that is known of a submit that has ended.

    If it has no `fault`, it was stopped from outside, and its unfinished steps are queued again.
    """

    prepared: Prepared = field(default_factory=Prepared)
    spec: Spec | None = None
    result: Result | None = None
    fault: str | None = None  # why the first unfinished step failed
    retryable: bool = True
    is_stopped: bool = False  # by its store, which has an incident of its own
    log_end: str = ""
    left_running: bool = False  # the cluster may still run its application
    seconds: float | None = None  # how long it worked; unknown if the daemon died meanwhile


async def wind_up(config: Config, submit: Submit, ending: Ending) -> Ending:
    """Ends the submit's processes, and returns `ending` with the result and log's end added.

    It also notes whether an application may still be running on a cluster.
    """
    left_running = await submit.end() is not None
    spec, result, fault = ending.spec, ending.result, ending.fault
    if spec and (app := config.apps.get(spec.app.name)):
        try:
            async with open_store(config, app.store) as store:
                result = await submit.result(store, spec.app)
                await _clean_up(store, spec, result)
        except WatcherdError as error:
            fault = fault and f"The run's result could not be read. {error}"
        result = result and await _with_inventory(config, spec, result)
    last_lines = log_end(submit.folder)
    return replace(
        ending, result=result, fault=fault, left_running=left_running, log_end=last_lines
    )


async def _clean_up(store: Storage, spec: Spec, result: Result | None) -> None:
    for step in result.steps if result else ():
        if step.status == StepStatus.SUCCEEDED:
            with suppress(SourceError):
                await hooks_of(step.name).clean_up(store, spec.app)


async def _with_inventory(config: Config, spec: Spec, result: Result) -> Result:
    """Adds an inventory of the store to a result whose submit ended before it took one.

    If the store cannot be asked, the result is returned unchanged.
    """
    if spec.submit and not result.inventory:
        with suppress(WatcherdError):  # the next poll asks again
            inventory = await ask_inventory(config, spec.app, spec.known_months, _INVENTORY_LIMIT)
            return result.model_copy(update={"inventory": inventory})
    return result
