"""Drops the dates that are older than their table's retention."""

import logging
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from watcherd.contract.spec import AppSpec
from watcherd.feeds.period import Period
from watcherd_jobs.hits.stored import RAW, Expired, Stored
from watcherd_jobs.lake import Lake, Table
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.lineage.inventory import stored_days
from watcherd_jobs.privacy.rewriting import replace_partitions

log = logging.getLogger(__name__)

# "Today" advances by at most this much a run, so a clock that jumps ahead cannot drop every date.
_LONGEST_STEP = timedelta(days=2)


def drop_old_dates(lake: Lake, app: AppSpec) -> dict[str, int]:
    """Drops each table's dates that are past its retention, and returns how many, by table.

    A date stays in tb_raw and tb_event while a table downstream has yet to be built from it.
    """
    if not app.retention:
        return {}
    expired, lost = Expired.read(lake, app.prefix), {}
    today = _trusted_today(app, Stored(lake, app.prefix), expired)
    expired = expired.model_copy(update={"today": today})
    expired.save(lake, app.prefix)
    for name, days in app.retention.items():
        if not (table := own_table(lake, app, name)):
            continue
        lineage = Lineage(lake, app)
        column, needed = table.partition_by[0], _still_needed(lineage, name)
        old = [
            value
            for value in table.partition_values(column)
            if (today - _day_of(value)).days > days and value not in needed
        ]
        if old:
            if name == app.table(RAW):
                records = filter(None, map(lineage.stored.record, old))
                rows = {record.period: record.delivered_rows for record in records}
                expired = expired.model_copy(update={"raw_rows": expired.raw_rows | rows})
                expired.save(lake, app.prefix)
            is_built = name in lineage.processes
            built = lineage.records_after_drop(name, set(map(_day_of, old))) if is_built else None
            replace_partitions(lake, table, [{column: value} for value in old], [], built)
            lost[name] = len(set(map(_day_of, old)))
            log.info("maintain: dates dropped from %s: %s", name, lost[name])
    return lost


def own_table(lake: Lake, app: AppSpec, name: str) -> Table | None:
    """Opens a table, if it exists, and refuses one of another report suite.

    The app's own audit table is exempt, since it may be of a virtual suite.
    """
    table = lake.table(name)
    if table and not (table.info and (table.info.app, table.info.process) == (app.name, "audit")):
        table.refuse_other_suite(app.feed.report_suite)
    return table


def _day_of(partition_value: str) -> date:
    return Period.from_key(partition_value).day


def _trusted_today(app: AppSpec, stored: Stored, expired: Expired) -> date:
    today = datetime.now(ZoneInfo(app.feed.timezone) if app.feed.timezone else UTC).date()
    known = [*map(_day_of, stored.periods()[-1:]), *filter(None, [expired.today])]
    return min(today, max(known, default=today) + _LONGEST_STEP)


def _still_needed(lineage: Lineage, name: str) -> set[str]:
    """Returns the partition values of table `name` that retention may not drop yet.

    A table downstream has still to be built from them.
    """
    is_raw = name == lineage.app.table(RAW)
    if not (is_raw or lineage.processes.get(name) == "event"):
        return set()
    dates = [day for day, stored in stored_days(lineage).items() if stored.behind]
    if is_raw:
        return {period for day in dates for period in lineage.loads.get(day, ())}
    return set(map(str, dates))
