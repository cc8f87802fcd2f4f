"""Commits the files that tasks have written to a Delta table, and closes deltalake's gaps.

- Its retry lets two writers both fill one empty partition. So that retry is off, and ours opens
  the table again.
- Its table handle is stale after its own commit, so no handle is kept.
- A commit with an older schema would drop newer columns, so the union of the schemas is passed.
- It accepts missing files, and files outside the replaced partitions. Both are refused here.
- It cannot know that a step's source rows have changed, so the step's guard is asked first.
- It syncs nothing to disk, so the files are synced before the commit, and the log after it.
"""

import json
import random
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import pyarrow as pa
from deltalake import CommitProperties, PostCommitHookProperties, Schema
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from watcherd.contract.places import log_folder
from watcherd.text.wording import listed
from watcherd_jobs.errors import JobError, RetryableError
from watcherd_jobs.lake.builds import Built, save_builds
from watcherd_jobs.lake.files import HIT_DATE, DataFile, Partition, within
from watcherd_jobs.lake.table import FORMAT_VERSION, RUN_KEY, Table, TableInfo, with_info

if TYPE_CHECKING:
    from watcherd_jobs.lake.store import Lake

_ATTEMPTS = 10
_CHECKPOINT_EVERY = 20
# Listing the whole log would slow every commit; maintenance does it.
_AFTER_COMMIT = PostCommitHookProperties(cleanup_expired_logs=False)


@dataclass(frozen=True)
class Replacement:
    table: str
    schema: pa.Schema
    info: TableInfo
    partition_by: Sequence[str]
    partitions: Collection[Partition]
    files: Collection[DataFile]
    built: Mapping[date, Built] | None = None


def replace(lake: "Lake", change: Replacement) -> None:
    if stray := set(_paths(change.files)) - set(_paths(within(change.files, change.partitions))):
        raise ValueError(f"Files outside the replaced partitions: {listed(sorted(stray))}")
    _require_files(lake, change.files)

    def attempt() -> None:
        table = lake.table(change.table)
        if lake.guard:
            lake.guard.allow_commit(lake, change.table, table)
        if table:
            _replace_in(lake, table, change)
        else:
            _create(lake, change)

    _until_committed(change.table, attempt)


def swap(lake: "Lake", table: Table, old: Collection[DataFile], new: Collection[DataFile]) -> None:
    _require_files(lake, new)
    if old and lake.guard:
        lake.guard.allow_commit(lake, table.name, lake.table(table.name))
    save_builds(lake, table.name, table, old, new, {})
    _append(lake, table, old, new, data_change=False)


def repartition(
    lake: "Lake",
    table: Table,
    schema: pa.Schema,
    partition_by: Sequence[str],
    files: Collection[DataFile],
    built: Mapping[date, Built],
) -> None:
    assert table.info
    _require_files(lake, files)
    if lake.guard:
        lake.guard.allow_commit(lake, table.name, lake.table(table.name))
    save_builds(lake, table.name, table, table.files(), files, built)
    uri, options = lake.delta_location(table.name)
    create_table_with_add_actions(
        uri,
        Schema.from_arrow(with_info(schema, table.info, partition_by, FORMAT_VERSION)),
        [_add(file, data_change=False) for file in files],
        mode="overwrite",
        partition_by=list(partition_by),
        name=table.name,
        configuration=table.delta.metadata().configuration,
        storage_options=options,
        commit_properties=_properties(lake),
        post_commithook_properties=_AFTER_COMMIT,
    )
    _committed(lake, table.name, table.version + 1)


def _until_committed(name: str, attempt: Callable[[], None]) -> None:
    for number in range(_ATTEMPTS):
        try:
            return attempt()
        except CommitFailedError:
            time.sleep(random.uniform(0, 0.05 * (number + 1)))
    raise RetryableError(f"Another writer kept changing table {name}, so nothing was committed.")


def _create(lake: "Lake", change: Replacement) -> None:
    uri, options = lake.delta_location(change.table)
    statistics = {"delta.dataSkippingNumIndexedCols": "0"}
    if HIT_DATE in change.schema.names and HIT_DATE not in change.partition_by:
        statistics = {"delta.dataSkippingStatsColumns": HIT_DATE}
    lake.make_folder(change.table)
    save_builds(lake, change.table, None, (), change.files, change.built or {})
    schema = with_info(change.schema, change.info, change.partition_by, FORMAT_VERSION)
    try:
        create_table_with_add_actions(
            uri,
            Schema.from_arrow(schema),
            [_add(file) for file in change.files],
            partition_by=list(change.partition_by),
            name=change.table,
            configuration={"delta.checkpointInterval": str(_CHECKPOINT_EVERY), **statistics},
            storage_options=options,
            commit_properties=_properties(lake),
            post_commithook_properties=_AFTER_COMMIT,
        )
    except DeltaError as error:
        if lake.table(change.table):
            raise CommitFailedError("Another writer created the table first.") from error
        raise
    _committed(lake, change.table, 0)


def _replace_in(lake: "Lake", table: Table, change: Replacement) -> None:
    table.refuse_other_suite(change.info.report_suite)
    if table.partition_by != tuple(change.partition_by):
        raise JobError(
            f"Table {table.name} is partitioned by {listed(table.partition_by)}, not by "
            f"{listed(change.partition_by)}: another process made it. Choose another table name."
        )
    box = _bounding_box(change.partitions, table.partition_by)
    in_box = table.files(**box)
    old = within(in_box, change.partitions)
    schema = change.schema if len(old) == table.file_count else table.schema_with(change.schema)
    # An older format stays until the table's records come, as its new one promises them.
    version = table.format_version if change.built is None else FORMAT_VERSION
    annotated = Schema.from_arrow(with_info(schema, change.info, table.partition_by, version))
    save_builds(lake, table.name, table, old, change.files, change.built or {})

    if pa.schema(annotated.to_arrow()).equals(table.annotated_schema, check_metadata=True):
        _append(lake, table, old, change.files)
    elif len(old) == len(in_box) and set(_paths(old)).isdisjoint(_paths(change.files)):
        _overwrite(lake, table, annotated, box, change.files)
    else:
        # Only an overwrite carries a schema, and it can only remove a whole box of partitions.
        # It would both add and remove a file that stays, which other readers may take as gone.
        # New columns are null in every file, so no reader sees the rows change twice.
        _overwrite(lake, table, annotated, {table.partition_by[-1]: []}, [])
        raise CommitFailedError("The schema is in place; the files follow.")


def _bounding_box(
    partitions: Collection[Partition], columns: Sequence[str]
) -> dict[str, list[str]]:
    return {
        column: sorted({partition[column] for partition in partitions})
        for column in columns
        if all(column in partition for partition in partitions)
    }


def _overwrite(
    lake: "Lake",
    table: Table,
    schema: Schema,
    box: dict[str, list[str]],
    files: Collection[DataFile],
) -> None:
    table.delta.create_write_transaction(
        [_add(file) for file in files],
        "overwrite",
        schema,
        list(table.partition_by),
        [(column, "in", values) for column, values in box.items()] or None,
        commit_properties=_properties(lake),
        post_commithook_properties=_AFTER_COMMIT,
    )
    _committed(lake, table.name, table.version + 1)


def _append(
    lake: "Lake",
    table: Table,
    old: Collection[DataFile],
    new: Collection[DataFile],
    data_change: bool = True,
) -> None:
    kept = set(_paths(old)) & set(_paths(new))
    actions: list[AddAction | RemoveAction] = [
        RemoveAction(file.path, data_change, _now(), file.size, dict(file.partition))
        for file in old
        if file.path not in kept
    ]
    actions += [_add(file, data_change) for file in new if file.path not in kept]
    if actions:
        table.delta.create_write_transaction(
            actions,
            "append",
            table.delta.schema(),
            list(table.partition_by),
            commit_properties=_properties(lake),
            post_commithook_properties=_AFTER_COMMIT,
        )
        _committed(lake, table.name, table.version + 1)


def _committed(lake: "Lake", table: str, version: int) -> None:
    if lake.guard:
        lake.guard.note_commit(lake, table, version)
    names = (f"{version:020}.json", f"{version:020}.checkpoint.parquet", "_last_checkpoint")
    lake.sync(f"{log_folder(table)}/{name}" for name in names)


def _add(file: DataFile, data_change: bool = True) -> AddAction:
    statistics: dict[str, object] = {"numRecords": file.rows}
    if file.hit_dates:
        first, last = file.hit_dates
        statistics["minValues"] = {HIT_DATE: first.isoformat()}
        statistics["maxValues"] = {HIT_DATE: last.isoformat()}
    return AddAction(
        file.path, file.size, dict(file.partition), _now(), data_change, json.dumps(statistics)
    )


def _require_files(lake: "Lake", files: Collection[DataFile]) -> None:
    if missing := _paths(lake.missing(files)):
        raise JobError(
            f"Tasks wrote files that the driver cannot see: {listed(missing, 3)}. "
            "On a cluster, the store must be a bucket or a folder that every machine shares."
        )
    lake.sync(f"{file.table}/{file.path}" for file in files)


def _properties(lake: "Lake") -> CommitProperties:
    return CommitProperties(custom_metadata={RUN_KEY: lake.run_id}, max_commit_retries=0)


def _paths(files: Collection[DataFile]) -> list[str]:
    return [file.path for file in files]


def _now() -> int:
    return time.time_ns() // 1_000_000
