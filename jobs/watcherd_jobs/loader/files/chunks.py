"""Writes one part's rows and rejects as Parquet files of bounded size."""

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from math import ceil

import pyarrow as pa

from watcherd_jobs.hits.rejects import write_rejects
from watcherd_jobs.hits.stored import RAW, raw_tag
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.lake.files import HIT_DATE, PERIOD
from watcherd_jobs.loader.files.rows import Reject

# A task of any process holds a whole file, and the loader two: one filling, one being written.
CHUNK_ROWS = 50_000
CHUNK_BYTES = 160 << 20
_REJECT_BYTES = 16 << 20


@dataclass(frozen=True)
class LoadAddress:
    lake: Lake
    prefix: str
    period: str
    load_id: str

    def write_raw(self, rows: pa.Table, part: int, chunk: int) -> DataFile:
        tag = raw_tag(self.load_id, part, chunk)
        return self.lake.write(f"{self.prefix}_{RAW}", {PERIOD: self.period}, rows, tag=tag)

    def write_rejects(self, rows: pa.Table) -> DataFile:
        return write_rejects(self.lake, self.prefix, self.period, rows)

    def write_placeholder(self) -> DataFile:
        """Writes an empty file to tb_raw, which a period with no rows needs to name its record."""
        return self.write_raw(pa.table({HIT_DATE: pa.array([], pa.date32())}), 0, 0)


class ChunkWriter:
    """Collects one part's rows and rejects, and writes a file whenever it has enough.

    It encodes in a second thread, so that one large part keeps two cores busy.
    """

    def __init__(self, address: LoadAddress, part: int, file_name: str) -> None:
        self._target = address
        self._part = part
        self._file_name = file_name
        self._thread = ThreadPoolExecutor(1)
        self._writes: list[Future[DataFile]] = []
        self._blocks: list[dict[str, pa.Array]] = []
        self._rows = self._bytes = 0
        self._rejects: list[Reject] = []
        self._reject_bytes = 0

    def add_rows(self, columns: dict[str, pa.Array], size: int) -> None:
        """Adds a block of rows. `columns` must have `hit_date`, and may lack empty columns."""
        self._blocks.append(columns)
        self._rows += len(columns[HIT_DATE])
        self._bytes += size
        if self._rows >= CHUNK_ROWS or self._bytes >= CHUNK_BYTES:
            self._write_rows()

    def add_rejects(self, rejects: Iterable[Reject]) -> None:
        for reject in rejects:
            self._rejects.append(reject)
            self._reject_bytes += len(reject.text)
            if len(self._rejects) >= CHUNK_ROWS or self._reject_bytes >= _REJECT_BYTES:
                self._write_rejects()

    def finish(self) -> list[DataFile]:
        self._write_rows()
        self._write_rejects()
        self._thread.shutdown()
        return [write.result() for write in self._writes]

    def abandon(self) -> None:
        self._thread.shutdown()
        self._target.lake.discard(w.result() for w in self._writes if not w.exception())

    def _write_rows(self) -> None:
        if self._rows:
            rows = _joined(self._blocks)
            # One block of a narrow feed can hold the rows of several files.
            each = ceil(self._rows / max(1, round(self._rows / CHUNK_ROWS)))
            for start in range(0, self._rows, each):
                self._wait()
                chunk = rows.slice(start, each), self._part, len(self._writes)
                self._writes.append(self._thread.submit(self._target.write_raw, *chunk))
        self._blocks, self._rows, self._bytes = [], 0, 0

    def _write_rejects(self) -> None:
        if self._rejects:
            records = [
                {
                    "file": self._file_name,
                    "row_number": r.row,
                    "reason": r.reason,
                    "row_text": r.text,
                }
                for r in self._rejects
            ]
            rows = pa.Table.from_pylist(records)
            self._wait()
            self._writes.append(self._thread.submit(self._target.write_rejects, rows))
        self._rejects, self._reject_bytes = [], 0

    def _wait(self) -> None:
        if self._writes:
            self._writes[-1].result()


def _joined(blocks: list[dict[str, pa.Array]]) -> pa.Table:
    chunks: dict[str, list[pa.Array]] = defaultdict(list)
    names = dict.fromkeys(name for block in blocks for name in block)
    for block in blocks:
        nulls = pa.nulls(len(block[HIT_DATE]), pa.string())
        for name in names:
            chunks[name].append(block.get(name, nulls))
    return pa.table({name: pa.chunked_array(arrays) for name, arrays in chunks.items()})
