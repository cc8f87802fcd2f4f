"""The only code that touches a store."""

from watcherd_jobs.lake.files import DataFile, Partition
from watcherd_jobs.lake.store import Lake
from watcherd_jobs.lake.table import Table, TableInfo

__all__ = ["DataFile", "Lake", "Partition", "Table", "TableInfo"]
