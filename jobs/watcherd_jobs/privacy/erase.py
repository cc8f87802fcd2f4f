"""The erase process: removes the visitors on the store's erasure list from an app's tables.

It needs neither the delivered files nor the app's mappings. Rows in other tables are found through
tb_raw, so tb_raw changes last, and a retry after a crash finds whatever is left. At the end it
deletes the files of the tables' old versions.
"""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from watcherd.contract.privacy import PeriodCounts, PrivacyFigures
from watcherd.contract.spec import Spec
from watcherd_jobs.hits.additions import files_of_list, note_applied
from watcherd_jobs.hits.erased import Erased
from watcherd_jobs.hits.rejects import rejects_by_period
from watcherd_jobs.hits.stored import ERASED_REJECTS, is_kept, own_path
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.builds import save_builds
from watcherd_jobs.lake.files import PERIOD, date_of
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.privacy.audited_items import add_audited_items
from watcherd_jobs.privacy.finding import Finding, Positions, Search
from watcherd_jobs.privacy.holdings import Holding, holdings
from watcherd_jobs.privacy.purge import purge
from watcherd_jobs.privacy.rewriting import (
    Changes,
    records_of,
    rewrite_files,
    rewrite_raw,
    stale_dates,
)
from watcherd_jobs.privacy.searching import Found, search
from watcherd_jobs.spark.tasks import Progress, run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)


def run(
    spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress, step: str
) -> PrivacyFigures:
    assert spec.share
    held = holdings(lake, spec.share)
    listed = files_of_list(lake)
    erased, in_tasks = Erased.read(lake), partial(_in_tasks, spark)
    found = search(erased, held, [spec.share], in_tasks, lake.credentials.hash_key)
    add_audited_items(found, erased, held)
    for erasure in found.additions:
        lake.write_bytes(erasure.path, erasure.content)
    progress(0.5)

    built = [one for one in held if one.process != "loader"]
    _note_edited(Lineage(lake, spec.app), built, found)
    for holding in sorted(built, key=lambda one: one.process == "event"):
        rewrite_files(spark, spec.app, holding, _removals(holding, found))
    for holding in (one for one in held if one.is_rejects):
        periods = [file.period for file, _ in found.files_in(holding)]
        if periods:
            noted = {"periods": sorted({*periods, *_with_erased_rejects(holding)})}
            path = own_path(holding.prefix, ERASED_REJECTS)
            holding.lake.write_bytes(path, json.dumps(noted).encode())
        rewrite_files(spark, spec.app, holding, _removals(holding, found))
    for holding in (one for one in held if one.is_raw):
        _erase_raw(spark, holding, found)

    note_applied(lake, spec.app.prefix, listed)

    removed = {name: sum(map(len, files.values())) for name, files in found.rows.items()}
    for name, rows in removed.items():
        log.info("erase: rows removed from %s: %s", name, rows)
    lineage = Lineage(lake, spec.app)
    return PrivacyFigures(
        rows_removed=removed,
        periods=_counts(lineage),
        dates=stale_dates(lineage),
        files_removed=purge(lake, spec),
    )


def _in_tasks(spark: "SparkSession", erased: Erased, searches: Sequence[Search]) -> list[Finding]:
    return run_tasks(spark, lambda one: one.run(erased), searches, size=lambda one: one.file.size)


def _removals(holding: Holding, found: Found) -> Changes:
    found_rows = found.rows.get(holding.name, {})
    return {address: partial(_without, rows) for address, rows in found_rows.items()}


def _without(positions: Positions, rows: pa.Table) -> pa.Table:
    return rows.take(np.delete(np.arange(rows.num_rows), positions))


def _note_edited(lineage: Lineage, built: Sequence[Holding], found: Found) -> None:
    """Marks the dates that lose rows as edited, in each table that is built from tb_event.

    The run's later steps then rebuild those dates, as if the visitor had never been loaded. The
    change to tb_raw would cause that too, but retention may have dropped those raw rows.
    """
    dates = {
        date_of(file)
        for holding in built
        if holding.name in lineage.processes
        for file, _ in found.files_in(holding)
    }
    for name in lineage.processes.keys() - {lineage.event_table} if dates else ():
        builds = lineage.builds(name)
        edited = {
            d: builds[d].model_copy(update={"is_edited": True}) for d in dates & builds.keys()
        }
        save_builds(lineage.lake, name, lineage.table(name), (), (), edited)


def _with_erased_rejects(holding: Holding) -> list[str]:
    noted = holding.lake.read_bytes(own_path(holding.prefix, ERASED_REJECTS))
    return list(json.loads(noted)["periods"]) if noted else []


def _erase_raw(spark: "SparkSession", raw: Holding, found: Found) -> None:
    rows: Counter[str] = Counter()
    for file, positions in found.files_in(raw):
        # A kept late hit is none of the rows that the delivery's manifest counts.
        rows[file.partition[PERIOD]] += 0 if is_kept(file) else len(positions)
    # By what tb_rejects holds now, so that a crash after its commit loses no count.
    stale = _with_erased_rejects(raw)
    rejects = rejects_by_period(raw.lake, raw.prefix, stale)
    records = []
    for record in records_of(raw, {*rows, *stale}):
        left = record.rejects
        if record.period in stale:
            left = min(left, rejects[record.period])
        erased = rows[record.period] + record.rejects - left
        if erased or record.period in rows:
            counts = {"rejects": left, "erased": record.erased + erased}
            records.append(record.model_copy(update=counts))
    rewrite_raw(spark, raw, _removals(raw, found), records)
    raw.lake.delete(own_path(raw.prefix, ERASED_REJECTS))


def _counts(lineage: Lineage) -> dict[str, PeriodCounts]:
    """Returns the raw, rejected, erased and kept row counts of each period that is now stale.

    That includes the periods that an earlier attempt changed before it died.
    """
    stale = set(lineage.stored.index)
    if lineage.processes:
        stale = set().union(*lineage.stale(lineage.event_table).values())
    return {
        record.period: PeriodCounts(
            raw_rows=record.rows - record.kept,
            rejects=record.rejects,
            erased=record.erased,
            kept=record.kept,
        )
        for record in filter(None, map(lineage.stored.record, stale))
    }
