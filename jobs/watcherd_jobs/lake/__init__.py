"""The data plane's only way to a store: all its reads and writes go through this package.

`Lake` opens a store, `Table` is a snapshot of one Delta table, and `DataFile` is one of a table's
Parquet files.
"""

from watcherd_jobs.lake.files import DataFile, Partition
from watcherd_jobs.lake.store import Lake
from watcherd_jobs.lake.table import Table, TableInfo

__all__ = ["DataFile", "Lake", "Partition", "Table", "TableInfo"]
