"""Loads a feed with pyarrow and no Spark, a process for each core. Arguments: feed, output.

It reads escapes rightly, but checks no MD5 or count, keeps no lookups and commits nothing. One
damaged row or invalid byte stops it, and it drops a backslash that Adobe did not escape.
"""

import sys
import tarfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip
from pyarrow import csv

BLOCK_SIZE = 4 << 20
GROUP_ROWS = 50_000


def load(names: list[str], output: Path, part: Path) -> None:
    with igzip.open(part) as text:  # type: ignore[no-untyped-call]
        reader = csv.open_csv(
            text,
            csv.ReadOptions(column_names=names, block_size=BLOCK_SIZE, use_threads=False),
            csv.ParseOptions(
                delimiter="\t", quote_char=False, escape_char="\\", newlines_in_values=True
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        path = output / f"{part.name}.parquet"
        with pq.ParquetWriter(path, reader.schema, compression="zstd") as writer:
            group: list[pa.RecordBatch] = []
            for batch in reader:
                group.append(batch)
                if sum(map(len, group)) >= GROUP_ROWS:
                    writer.write_table(pa.Table.from_batches(group))
                    group = []
            if group:
                writer.write_table(pa.Table.from_batches(group))


def main(feed: Path, output: Path) -> None:
    with tarfile.open(next(feed.glob("*-lookup_data.tar.gz"))) as archive:
        archive.extract("column_headers.tsv", output)
    names = (output / "column_headers.tsv").read_text().rstrip("\n").split("\t")
    (output / "raw").mkdir()
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(load, names, output / "raw"), sorted(feed.glob("*.tsv.gz"))))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
