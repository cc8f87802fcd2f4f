"""Turns one part's blocks into rows of tb_raw and rejects, and counts them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.spec import FeedSpec
from watcherd.feeds.delivery import Delivery
from watcherd.text.wording import counted
from watcherd_jobs.hits.clock import DATE_TIME, EPOCH_COLUMNS, read_date_time, wall_clock
from watcherd_jobs.hits.erased import ecids_of, visitors_of
from watcherd_jobs.hits.screen import Screen
from watcherd_jobs.lake.files import HIT_DATE
from watcherd_jobs.loader.files.chunks import ChunkWriter
from watcherd_jobs.loader.files.header import Header
from watcherd_jobs.loader.files.resaved import refuse_resaved
from watcherd_jobs.loader.files.rows import Positions, Reject, RowParser, Rows


@dataclass
class Counts:
    rows: int = 0
    rejects: int = 0
    erased: int = 0
    # Of the erased hits. Plain ids stay in memory.
    erased_visitors: set[str] = field(default_factory=set, repr=False)
    erased_ecids: set[str] = field(default_factory=set, repr=False)
    undecodable_values: int = 0
    hours: set[datetime] = field(default_factory=set)  # those with hits, on the wall clock
    first_reject: str | None = None  # `row 7: ...`

    @property
    def records(self) -> int:
        return self.rows + self.rejects + self.erased


class HitSorter:
    def __init__(
        self,
        header: Header,
        feed: FeedSpec,
        delivery: Delivery,
        writer: ChunkWriter,
        screen: Screen,
        *,
        has_md5: bool,
    ) -> None:
        self.header = header
        self.counts = Counts()
        # A row with no value can be a hit only without date_time, but a manifest counts it.
        blank_tabs = DATE_TIME in header.columns and delivery.records is None
        self.parser = RowParser(
            len(header.columns), feed.encoding, spare_tab=header.ends_in_tab, blank_tabs=blank_tabs
        )
        self._feed = feed
        self._period = delivery.period
        self._writer = writer
        self._screen = screen
        self._has_md5 = has_md5

    def add(self, rows: Rows) -> None:
        columns = {self.header.columns[position]: array for position, array in rows.columns.items()}
        if not self._has_md5:  # an MD5 already shows whether the file is as Adobe sent it
            refuse_resaved(columns)
        times = self._times(columns, rows.sound.size)
        undated = rows.sound[times.is_null().to_numpy(zero_copy_only=False)]
        is_kept = times.is_valid()
        if self._screen.erased:
            is_erased = self._screen.erased.hits(columns, len(times))
            undated = np.setdiff1d(undated, rows.sound[is_erased])
            is_kept = pc.and_(is_kept, pa.array(~is_erased))
            self.counts.erased += int(is_erased.sum())
            if is_erased.any():
                self.counts.erased_visitors |= visitors_of(columns, is_erased)
                self.counts.erased_ecids |= ecids_of(columns, is_erased)
        if is_kept.false_count:
            columns = {name: array.filter(is_kept) for name, array in columns.items()}
            times = times.filter(is_kept)
        columns = self._screen.scrubbed(columns)

        self._writer.add_rejects(self._rejects(rows, undated))
        offsets = 4 * len(columns) * len(times)  # one for each value, even null
        size = len(rows.block) + offsets
        self._writer.add_rows({HIT_DATE: times.cast(pa.date32()), **columns}, size)
        self.counts.rows += len(times)
        self.counts.undecodable_values += rows.undecodable_values
        self.counts.hours.update(pc.unique(pc.floor_temporal(times, unit="hour")).to_pylist())

    def _times(self, columns: dict[str, pa.Array], count: int) -> pa.Array:
        nulls = pa.nulls(count, pa.string())
        if DATE_TIME in self.header.columns:
            return read_date_time(columns.get(DATE_TIME, nulls))
        epochs = pa.table({name: columns.get(name, nulls) for name in EPOCH_COLUMNS})
        return wall_clock(epochs, self._period, self._feed.timezone)

    def _rejects(self, rows: Rows, undated: Positions) -> Iterator[Reject]:
        width = len(self.header.columns)
        is_undated = set(undated.tolist())
        for line in np.union1d(rows.misshapen, undated).tolist():
            if line in is_undated:
                reason = "date_time is not a time of the form YYYY-MM-DD HH:MM:SS"
            else:
                reason = f"{counted(int(rows.widths[line]), 'value')}, but the header has {width:,}"
            reject = rows.reject(line, reason)
            if self._screen.erased and self._screen.erased.is_in_reject(reject.text):
                self.counts.erased += 1
                continue
            self.counts.rejects += 1
            self.counts.first_reject = self.counts.first_reject or f"row {reject.row:,}: {reason}"
            yield replace(reject, text=self._screen.reject_text(reject.text))
