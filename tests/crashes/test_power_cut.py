"""What the harness's short tables do not reach: a power cut while a checkpoint is written."""

import os

import pyarrow as pa
import pytest

from watcherd.contract.access import Credentials
from watcherd.contract.places import Place
from watcherd_jobs.lake import Lake, TableInfo


@pytest.mark.parametrize("cut", ["*.checkpoint.parquet", "_last_checkpoint", "*checkpoint*"])
def test_a_table_opens_though_its_checkpoint_is_empty(tmp_path, cut):
    lake = Lake(Place(uri=f"file://{tmp_path}"), Credentials())
    rows = pa.table({"period": ["1"], "page": ["home"]})
    for period in ({"period": "1"}, {"period": "2"}):
        lake.replace(
            "hits",
            schema=rows.schema,
            info=TableInfo("web", "shop", "loader"),
            partition_by=["period"],
            partitions=[period],
            files=[lake.write("hits", period, rows)],
        )
    lake.table("hits").delta.create_checkpoint()
    emptied = [os.truncate(path, 0) for path in (tmp_path / "hits/_delta_log").glob(cut)]

    assert emptied
    assert [file.rows for file in lake.table("hits").files()] == [1, 1]
