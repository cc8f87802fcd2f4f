"""Checks an app's segments and calculated metrics."""

from watcherd.config.model import Config
from watcherd.definitions.resolving import resolve_all
from watcherd.errors import WatcherdError
from watcherd.operations.check.parts import Verdict
from watcherd.operations.reports.asking import report_names, trials_of
from watcherd.text.wording import counted, listed


async def check_definitions(config: Config, app: str, *, offline: bool = False) -> Verdict:
    found = await resolve_all(config, app, offline=offline)
    faults, doubts = list(found.faults), ["The names in them are not checked offline."]
    if not offline:
        try:
            unusable = (await report_names(config, app, trials_of(found, ("page",)))).faults
            faults, doubts = [*faults, *(f"{name}: {why}" for name, why in unusable.items())], []
        except WatcherdError as error:
            doubts = [f"The names in them are not checked. {error}"]
    if faults:
        return Verdict("failed", counted(len(faults), "unusable definition"), faults)
    counts = f"{counted(len(found.segments), 'segment')}, {counted(len(found.metrics), 'metric')}"
    if found.unchecked:
        return Verdict("warning", f"{counts}. Not checked offline: {listed(found.unchecked)}.")
    return Verdict("ok", counts, doubts)
