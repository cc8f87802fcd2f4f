"""Deletes the files that no kept version of a table needs."""

import math
from datetime import timedelta
from urllib.parse import unquote

from watcherd_jobs.lake.files import is_own_path
from watcherd_jobs.lake.store import Lake
from watcherd_jobs.lake.table import Table

_DELTA_KEEPS_HOURS = {
    "delta.deletedFileRetentionDuration": 7 * 24,
    "delta.logRetentionDuration": 720,
}


def vacuum(table: Table, keep: timedelta) -> int:
    """Deletes the files that no table version within the time `keep` holds. Returns how many.

    It also trims the log, and lengthens Delta's own retention settings if `keep` needs that.
    Files that other engines keep in the table's folder, such as `metadata/`, stay.
    """
    hours = math.ceil(keep / timedelta(hours=1))
    # Delta must remember a removal for as long, or its file would pass for an orphan.
    settings = table.delta.metadata().configuration
    longer = {
        key: f"interval {max(hours, default)} hours"
        for key, default in _DELTA_KEEPS_HOURS.items()
        if hours > default or key in settings
    }
    if not longer.items() <= settings.items():
        table.delta.alter.set_table_properties(longer)
    unused = _unused(table, hours, full=True)
    removed = {*filter(is_own_path, unused), *unused & _unused(table, hours, full=False)}
    table.lake.each(table.lake.delete, (f"{table.name}/{path}" for path in removed))
    table.delta.cleanup_metadata()
    if table.lake.guard:  # new settings are a commit
        table.lake.guard.forget(table.lake, table.name)
    return len(removed)


def unheld(lake: Lake, name: str) -> list[str]:
    """Lists a table's data files that its current version does not hold, however new they are.

    The paths start at the store's root. The table need not have had its first commit.
    """
    table = lake.table(name)
    if table and table.info is None:
        return []
    present = {path.removeprefix(f"{name}/") for path in lake.files_under(name)}
    unused = set(filter(is_own_path, present))
    if table:
        unused |= present & _unused(table, 0, full=False)
        unused -= {file.path for file in table.files()}
    return [f"{name}/{path}" for path in unused]


def _unused(table: Table, hours: int, *, full: bool) -> set[str]:
    """Returns the files that a commit removed from the table over `hours` ago.

    With `full`, it adds all old files that the log never named, those of other engines too.
    """
    paths = table.delta.vacuum(hours, dry_run=True, enforce_retention_duration=False, full=full)
    return set(map(unquote, paths))
