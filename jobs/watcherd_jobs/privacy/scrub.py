"""The scrub process: drops and hashes an app's private columns in rows that were loaded earlier.

It rewrites tb_raw, tb_rejects and tb_classification, empties tb_audit_items and development's built
tables, and deletes the files of old versions. Production's built tables become stale, and other
steps rebuild them.
"""

import secrets
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from watcherd.contract.privacy import PrivacyFigures
from watcherd.contract.processes import CLASSIFICATION
from watcherd.contract.spec import Spec
from watcherd_jobs.building.output import WHOLE_TABLE
from watcherd_jobs.classify.tables import Classifications
from watcherd_jobs.hits.screen import Screen
from watcherd_jobs.hits.stored import LAST_SCRUB, Record, own_path
from watcherd_jobs.hits.values import whole
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.files import PERIOD
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.privacy.audited_items import has_items
from watcherd_jobs.privacy.holdings import Holding, holdings
from watcherd_jobs.privacy.purge import purge
from watcherd_jobs.privacy.rewriting import (
    Change,
    records_of,
    replace_partitions,
    rewrite_files,
    rewrite_raw,
    stale_dates,
)
from watcherd_jobs.spark.tasks import Progress

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def run(
    spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress, step: str
) -> PrivacyFigures:
    assert spec.share
    screen = Screen.of(lake, spec.app)
    # Targets follow this. It is written first, so that no crash leaves a scrub unmarked.
    lake.write_bytes(own_path(spec.app.prefix, LAST_SCRUB), secrets.token_hex(8).encode())
    # An abandoned app's tables are not this app's to change.
    for holding in holdings(lake, spec.share.model_copy(update={"adopts": False})):
        if holding.is_raw:
            _scrub_raw(spark, holding, screen)
        elif holding.is_rejects:
            files = [file for file in holding.slices if not file.is_of_xdm]
            rewrite_files(
                spark,
                spec.app,
                holding,
                {f.address: partial(_scrubbed_rejects, screen) for f in files},
            )
        elif holding.name == spec.app.table(CLASSIFICATION):
            classifications = Classifications(lake, spec.app)
            classifications.protect()
            classifications.commit()
        elif holding.is_development or has_items(holding):  # no step would build these again
            replace_partitions(holding.lake, holding.table, WHOLE_TABLE, [])
    dates = stale_dates(Lineage(lake, spec.app))
    return PrivacyFigures(dates=dates, files_removed=purge(lake, spec))


def _scrub_raw(spark: "SparkSession", raw: Holding, screen: Screen) -> None:
    """Drops and hashes the private columns of tb_raw.

    Each delivery's record lists what is already dropped or hashed, so nothing is hashed twice.
    """
    changes: dict[str, Change] = {}
    records = []
    for record in records_of(raw, raw.table.partition_values(PERIOD)):
        if (due := screen.still_due(record.reading)).changes_values:
            change = partial(_scrubbed_rows, due)
            changes |= {file.path: change for file in raw.table.files(period=[record.period])}
            records.append(_after(record, screen))
    rewrite_raw(spark, raw, changes, records)


def _after(record: Record, screen: Screen) -> Record:
    done = record.reading
    dropped = screen.dropped.union(done.dropped_columns)
    hashed = screen.hashed.union(done.hashed_columns) - dropped
    dropped_evars = screen.dropped_on_products.union(done.dropped_on_products)
    hashed_evars = screen.hashed_on_products.union(done.hashed_on_products) - dropped_evars
    now = {
        "dropped_columns": tuple(sorted(dropped)),
        "hashed_columns": tuple(sorted(hashed)),
        "dropped_on_products": tuple(sorted(dropped_evars)),
        "hashed_on_products": tuple(sorted(hashed_evars)),
    }
    return record.model_copy(update={"reading": done.model_copy(update=now)})


def _scrubbed_rows(screen: Screen, rows: pa.Table) -> pa.Table:
    return pa.table(screen.scrubbed({name: whole(rows[name]) for name in rows.column_names}))


def _scrubbed_rejects(screen: Screen, rows: pa.Table) -> pa.Table:
    texts = pa.array(map(screen.reject_text, rows["row_text"].to_pylist()), pa.string())
    return rows.set_column(rows.column_names.index("row_text"), "row_text", texts)
