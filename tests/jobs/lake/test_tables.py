import json
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from pydantic import TypeAdapter

from watcherd.contract.access import Credentials
from watcherd.contract.places import Place
from watcherd_jobs.dictionaries import ENCODED
from watcherd_jobs.errors import JobError, RetryableError
from watcherd_jobs.lake import Lake, TableInfo, table
from watcherd_jobs.lake.guard import Guard

INFO = TableInfo(app="web", report_suite="shop", process="event")
KEYS = [("day", pa.date32()), ("period", pa.string())]
FIRST, SECOND = "2026-03-01", "2026-03-02"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "a store é"


@pytest.fixture
def lake(root):
    return Lake(Place(uri=f"file://{root}"), Credentials(), run_id=7)


def commit(lake, contents, *, partitions=None, info=INFO):
    """`contents` is {(day, period): {column: values}}."""
    tables = {key: pa.table(columns) for key, columns in contents.items()}
    files = [lake.write("t", {"day": d, "period": p}, rows) for (d, p), rows in tables.items()]
    lake.replace(
        "t",
        schema=pa.unify_schemas([pa.schema(KEYS), *(rows.schema for rows in tables.values())]),
        info=info,
        partition_by=["day", "period"],
        partitions=[file.partition for file in files] if partitions is None else partitions,
        files=files,
    )
    return files


def values(lake, column):
    return sorted(pl.read_delta(lake.delta_location("t")[0])[column].to_list(), key=str)


def test_a_store_starts_empty(lake):
    assert lake.table_names() == []
    assert lake.table("t") is None


def test_only_the_named_partitions_are_replaced(lake):
    commit(lake, {(d, p): {"n": [f"{d[-1]}{p}"]} for d in (FIRST, SECOND) for p in "ab"})
    commit(lake, {(FIRST, "a"): {"n": ["x"]}, (SECOND, "b"): {"n": ["y"]}})
    assert values(lake, "n") == ["1b", "2a", "x", "y"]
    assert lake.table("t").version == 1

    commit(lake, {}, partitions=[{"period": "a"}])
    assert values(lake, "n") == ["1b", "y"]
    assert lake.table_names() == ["t"]


def test_a_new_column_comes_with_scattered_partitions(lake):
    commit(lake, {(d, p): {"n": [f"{d[-1]}{p}"]} for d in (FIRST, SECOND) for p in "ab"})
    commit(lake, {(FIRST, "a"): {"m": [1]}, (SECOND, "b"): {"m": [2]}})
    assert values(lake, "n") == ["1b", "2a", None, None]
    assert values(lake, "m") == [1, 2, None, None]


def test_an_older_schema_drops_no_column_while_old_files_stay(lake):
    commit(lake, {(FIRST, "a"): {"old": ["o"], "new": ["n"]}})
    commit(lake, {(SECOND, "a"): {"old": ["p"]}})
    assert values(lake, "new") == [None, "n"]

    commit(lake, {(SECOND, "a"): {"old": [1]}}, partitions=[{}])
    assert lake.table("t").schema == pa.schema([*KEYS, ("old", pa.int64())])


@pytest.mark.parametrize("columns", [{"n": [1]}, {"N": ["x"]}])
def test_a_column_cannot_change_under_old_files(lake, columns):
    commit(lake, {(FIRST, "a"): {"n": ["x"]}})
    with pytest.raises(JobError, match="type or spelling of n"):
        commit(lake, {(SECOND, "a"): columns})


def test_racing_writers_leave_one_file_in_a_partition(lake):
    def write(number):
        commit(lake, {(FIRST, "a"): {"n": [number]}})
        commit(lake, {(SECOND, "a"): {"n": [number]}})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert [file.partition["day"] for file in lake.table("t").files()] == [FIRST, SECOND]


def test_missing_and_stray_files_are_refused(lake):
    with pytest.raises(ValueError, match="outside the replaced partitions"):
        commit(lake, {(FIRST, "a"): {"n": [1]}}, partitions=[{"period": "b"}])

    file = lake.write("t", {"period": "a"}, pa.table({"n": [1]}))
    lake.discard([file])
    schema = pa.schema([("period", pa.string()), ("n", pa.int64())])
    with pytest.raises(JobError, match="cannot see"):
        lake.replace(
            "t", schema=schema, info=INFO, partition_by=["period"], partitions=[{}], files=[file]
        )
    assert lake.table("t") is None


def test_metadata_changes_with_the_files(lake):
    commit(lake, {(FIRST, "a"): {"n": [1]}})
    info = replace(INFO, view="v", labels={"n": 'Größe "x"', "day": "Day"}, details={"k": "v"})
    commit(lake, {(SECOND, "a"): {"n": [2]}}, info=info)
    assert (lake.table("t").info, lake.table("t").version) == (info, 1)

    commit(lake, {}, info=replace(info, display_name="Events"))
    assert lake.table("t").info.display_name == "Events"
    assert values(lake, "n") == [1, 2]


def test_a_file_that_stays_is_not_removed_when_the_metadata_changes(lake, root):
    [kept] = commit(lake, {(FIRST, "a"): {"n": [1]}})
    lake.replace(
        "t",
        schema=lake.table("t").schema,
        info=replace(INFO, app="renamed"),
        partition_by=["day", "period"],
        partitions=[kept.partition],
        files=[kept, lake.write("t", kept.partition, pa.table({"n": [2]}))],
    )
    assert (values(lake, "n"), lake.table("t").info.app) == ([1, 2], "renamed")
    assert not any('{"remove"' in log.read_text() for log in root.glob("t/_delta_log/*.json"))


def test_another_suite_cannot_write(lake):
    commit(lake, {(FIRST, "a"): {"n": [1]}})
    with pytest.raises(JobError, match="holds report suite 'shop' for app 'web'"):
        commit(lake, {(FIRST, "a"): {"n": [2]}}, info=replace(INFO, report_suite="shop_eu"))
    assert values(lake, "n") == [1]


def test_a_newer_format_is_refused(lake, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr("watcherd_jobs.lake.commit.FORMAT_VERSION", table.FORMAT_VERSION + 1)
        commit(lake, {(FIRST, "a"): {"n": [1]}})
    with pytest.raises(JobError, match="Upgrade watcherd"):
        lake.table("t")


def test_columns_are_read_by_their_own_names_and_absent_ones_are_null(lake):
    money = pa.array([Decimal("1.50")], pa.decimal128(18, 2))
    empty = pa.nulls(1, pa.int32())
    columns = {"a": ["x"], "a.b": ["y"], "old (c-d)": money, "empty": empty, "list": [["p", "q"]]}
    commit(lake, {(FIRST, "a"): columns})
    snapshot = lake.table("t")
    (file,) = snapshot.files(day=[FIRST])
    lake = pickle.loads(pickle.dumps(lake))

    assert (file.rows, file.run_id) == (1, 7)
    assert "empty" not in lake.read(file).column_names
    assert lake.read(file, ["a.b", "no"]).to_pylist() == [{"a.b": "y", "no": None}]
    assert lake.read(file, ["no"]).num_rows == 1
    whole = lake.read(file, snapshot.schema)
    assert whole.schema == snapshot.schema
    assert whole.to_pylist() == pl.read_delta(lake.delta_location("t")[0]).to_dicts()
    assert whole.to_pylist() == snapshot.delta.to_pyarrow_dataset().to_table().to_pylist()
    assert whole["day"].to_pylist() == [date(2026, 3, 1)]


def test_the_log_holds_dates_but_no_ids(lake, root):
    days = [date(2026, 3, 1), date(2026, 3, 3)]
    commit(lake, {(FIRST, "a"): {"visitor": ["secret", "secret"], "hit_date": days}})
    log = (root / "t/_delta_log/00000000000000000000.json").read_text()
    (added,) = (json.loads(line)["add"] for line in log.splitlines() if line.startswith('{"add"'))

    assert "secret" not in log
    assert json.loads(added["stats"])["maxValues"] == {"hit_date": "2026-03-03"}
    assert [file.hit_dates for file in lake.table("t").files()] == [tuple(days)]


def test_the_log_is_checkpointed(lake, root):
    for number in range(21):
        commit(lake, {(FIRST, "a"): {"n": [number], "hit_date": [date(2026, 3, 1)]}})
    commit(lake, {(SECOND, "a"): {"n": [0]}})
    assert list(root.glob("t/_delta_log/*.checkpoint.parquet"))
    assert lake.table("t").files(day=[FIRST])[0].hit_dates == (date(2026, 3, 1),) * 2


def test_a_path_that_deltalake_would_misread_is_refused(tmp_path):
    with pytest.raises(JobError, match="another location"):
        Lake(Place(uri=f"file://{tmp_path}/my%20lake"), Credentials()).table("t")


@pytest.mark.parametrize("changed", ["t", "source"])
def test_a_commit_fails_if_what_its_step_read_has_changed(lake, changed):
    def touch(writer, name):
        file = writer.write(name, {"period": "a"}, pa.table({"n": [1]}))
        schema = pa.schema({"period": pa.string(), "n": pa.int64()})
        writer.replace(
            name, schema=schema, info=INFO, partition_by=["period"], partitions=[{}], files=[file]
        )

    step = replace(lake, guard=Guard(lake, "aa", frozenset({"source"}), None))
    touch(lake, "source")
    step.table("source")
    touch(step, "t")
    touch(step, "t")  # its own commits are no change
    touch(lake, changed)
    version = lake.table("t").version
    with pytest.raises(RetryableError, match=f"another writer changed {changed} "):
        touch(step, "t")
    assert lake.table("t").version == version


def test_a_table_that_was_opened_before_shows_what_others_have_done_since(lake, root):
    other = pickle.loads(pickle.dumps(lake))
    commit(lake, {(FIRST, "a"): {"n": ["x"]}})
    snapshot = lake.table("t")
    assert lake.table("t").handle is snapshot.handle
    commit(other, {(FIRST, "b"): {"n": ["y"]}})
    commit(lake, {(FIRST, "c"): {"n": ["z"]}})
    assert (snapshot.file_count, lake.table("t").file_count) == (1, 3)
    assert replace(lake, place=lake.place / "elsewhere").table("t") is None

    shutil.rmtree(root)
    assert lake.table("t") is None
    for period in "def":  # the same version, of another table
        commit(other, {(SECOND, period): {"n": ["x"]}})
    assert lake.table("t").partition_values("period") == ["d", "e", "f"]


def test_encoded_text_is_stored_as_text_without_the_values_that_no_row_has(lake, root):
    chunks = [["kept", "filtered-out", None], ["other", "kept", "filtered-out"]]
    pages = pa.chunked_array([pa.array(chunk).dictionary_encode() for chunk in chunks])
    rows = pa.table({"a.page": pages, "n": range(6)}).take([0, 2, 3, 4])
    file = lake.write("t", {"day": FIRST}, rows, compression="none")

    assert b"filtered-out" not in (root / "t" / file.path).read_bytes()
    assert lake.read(file).schema == pa.schema({"a.page": pa.string(), "n": pa.int64()})
    schema = pa.schema(dict.fromkeys(["a.page", "n", "day", "absent"], ENCODED))
    read = lake.read(file, schema)
    assert read.schema == schema
    assert read.to_pydict() == {
        "a.page": ["kept", None, "other", "kept"],
        "n": ["0", "2", "3", "4"],
        "day": [FIRST] * 4,
        "absent": [None] * 4,
    }


def test_records_are_parsed_once_and_yet_every_change_is_seen(lake, root):
    adapter, path = TypeAdapter(dict[str, int]), root / "month.json"
    lake.write_bytes(path.name, b'{"a": 1}')
    first, before = lake.read_mapping(path.name, adapter), path.stat()
    assert first == {"a": 1}
    assert lake.read_mapping(path.name, adapter) is first

    path.write_bytes(b'{"a": 2}')  # by another writer, with the same size and time
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert lake.read_mapping(path.name, adapter) == {"a": 2}
    path.write_bytes(b'{"a": ')
    assert lake.read_mapping(path.name, adapter) == {}
    path.unlink()
    assert lake.read_mapping(path.name, adapter) == {}
