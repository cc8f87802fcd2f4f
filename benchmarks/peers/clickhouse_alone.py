"""Loads a feed to zstd Parquet with ClickHouse, on every core. Arguments: feed, output.

It reads escapes rightly, but checks no MD5 or count, keeps no lookups and commits nothing. One
damaged row stops it, and an empty value stays empty text.
"""

import sys
import tarfile
from pathlib import Path

import chdb

# Together, these save about a tenth of its CPU. watcherd writes no such filter or index either.
SETTINGS = """
    input_format_parallel_parsing = 0,  -- there is a part for each core
    output_format_parquet_compression_method = 'zstd',
    output_format_compression_level = 1,
    output_format_parquet_write_bloom_filter = 0,
    output_format_parquet_write_page_index = 0
"""


def main(feed: Path, output: Path) -> None:
    with tarfile.open(next(feed.glob("*-lookup_data.tar.gz"))) as archive:
        archive.extract("column_headers.tsv", output)
    names = (output / "column_headers.tsv").read_text().rstrip("\n").split("\t")
    columns = ", ".join(f"`{name}` String" for name in names)
    chdb.query(
        f"INSERT INTO FUNCTION file('{output}/raw/hits.parquet', Parquet)"
        f" SELECT * FROM file('{feed}/*.tsv.gz', TSV, '{columns}') SETTINGS {SETTINGS}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
