"""Writes a table's rows as the JSON lines that Platform ingests, to digest or to upload them.

Stores and batches hold digests of these lines, so writing a value in another way would send
everything again. Fields go in the order of their names, and those that are null are left out.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from hashlib import blake2b
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd.clients.platform import Platform, PlatformError
from watcherd.contract.access import PlatformAccess
from watcherd.contract.platform import PROFILE_EVENT_BYTES
from watcherd.contract.xdm import OWN_COLUMNS
from watcherd_jobs.errors import JobError, RetryableError
from watcherd_jobs.hits.hits import UPLOADED_FOR
from watcherd_jobs.hits.values import whole
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.lake.files import PERIOD

FILE_BYTES = 128_000_000  # one request may carry 256 MB
_ROWS_AT_ONCE = 5_000
_NOT_SENT = {*OWN_COLUMNS, UPLOADED_FOR}


class Measure(NamedTuple):
    """Sums up some events. The measures of parts add up to that of the whole, in any order."""

    digest: int = 0
    events: int = 0  # those that can be sent
    too_large: int = 0
    size: int = 0

    @property
    def key(self) -> str:
        return f"{self.digest:016x}"


def total(measures: Iterable[Measure]) -> Measure:
    summed = Measure(*map(sum, zip(*measures, strict=True)))
    return summed._replace(digest=summed.digest % 2**64)


@contextmanager
def session(access: PlatformAccess) -> Iterator[Platform]:
    """Opens a client, and turns its errors into the jobs' own."""
    try:
        with closing(Platform(access)) as platform:
            yield platform
    except PlatformError as error:
        raise (RetryableError if error.retryable else JobError)(str(error)) from None


@dataclass(frozen=True)
class Events:
    """Reads the events that one dataset takes. Tasks can carry it."""

    lake: Lake
    connection: str
    dataset: str
    is_profile: bool

    @property
    def access(self) -> PlatformAccess:
        access = self.lake.credentials.targets[self.connection]
        assert isinstance(access, PlatformAccess)
        return access

    def measure(self, file: DataFile) -> dict[str, Measure]:
        """Measures a file's events, by period."""
        found: dict[str, Measure] = {}
        for period, lines in self._lines(file):
            digest = sum(int.from_bytes(blake2b(line, digest_size=8).digest()) for line in lines)
            sizes = [len(line) + 1 for line in lines if self._fits(line)]
            own = Measure(digest, len(sizes), len(lines) - len(sizes), sum(sizes))
            found[period] = total([found.get(period, Measure()), own])
        return found

    def upload(
        self, batch: str, periods: Collection[str], share: tuple[int, Sequence[DataFile]]
    ) -> int:
        """Uploads the events that a numbered share of files has in `periods`, and counts them.

        The names follow from the share's number, so a task that runs twice adds nothing.
        """
        number, files = share
        count = uploads = 0
        with session(self.access) as platform, TemporaryFile() as draft:

            def send() -> None:
                nonlocal uploads
                draft.flush()
                platform.upload(batch, self.dataset, f"part-{number}-{uploads}.json", draft)
                uploads += 1
                draft.seek(0)
                draft.truncate()

            parts = (lines for file in files for _, lines in self._lines(file, periods))
            for line in (line for lines in parts for line in lines if self._fits(line)):
                if draft.tell() and draft.tell() + len(line) >= FILE_BYTES:
                    send()
                draft.write(line + b"\n")
                count += 1
            if draft.tell():  # Platform fails a batch that has an empty file
                send()
        return count

    def _fits(self, line: bytes) -> bool:
        return not self.is_profile or len(line) <= PROFILE_EVENT_BYTES

    def _lines(
        self, file: DataFile, periods: Collection[str] | None = None
    ) -> Iterator[tuple[str, list[bytes]]]:
        rows = self.lake.read(file)
        if PERIOD in file.partition:
            by_period = {file.partition[PERIOD]: rows}
        else:
            held = pc.unique(rows[PERIOD]).to_pylist()
            by_period = {one: rows.filter(pc.equal(rows[PERIOD], one)) for one in held}
        for period, own in by_period.items():
            if periods is None or period in periods:
                for start in range(0, own.num_rows, _ROWS_AT_ONCE):
                    yield period, json_lines(own.slice(start, _ROWS_AT_ONCE))


def json_lines(rows: pa.Table) -> list[bytes]:
    columns = {name: whole(rows[name]) for name in rows.column_names if name not in _NOT_SENT}
    return list(_object(columns, rows.num_rows).cast(pa.binary()).to_pylist())


def _json(values: pa.Array) -> pa.Array:
    """Returns each value as JSON text, or null where there is nothing to send."""
    kind = values.type
    if pa.types.is_struct(kind):
        return _object(dict(zip(kind.names, values.flatten(), strict=True)), len(values))
    if pa.types.is_map(kind):
        entries = values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        keys, items = entries.flatten().flatten()
        pairs = _joined(_json(keys.cast(pa.string())), ":", _json(items))
        return _joined("{", _items(entries, pairs), "}")
    if pa.types.is_list(kind):
        return _joined("[", _items(values, _json(values.flatten())), "]")
    if pa.types.is_timestamp(kind):
        instants = values.cast(pa.timestamp(kind.unit)).cast(pa.timestamp("ms"), safe=False)
        return _joined('"', pc.replace_substring(instants.cast(pa.string()), " ", "T"), 'Z"')
    if pa.types.is_floating(kind):  # JSON has no NaN and no infinity
        return pc.if_else(pc.is_finite(values), values.cast(pa.string()), None)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind):
        return values.cast(pa.string())
    if pa.types.is_binary(kind):
        texts = [one and one.decode("utf-8", "backslashreplace") for one in values.to_pylist()]
        values = pa.array(texts, pa.string())
    return _quoted(values.cast(pa.string()))


def _object(fields: dict[str, pa.Array], count: int) -> pa.Array:
    members = [
        _joined(f",{json.dumps(name)}:", _json(values))
        for name, values in sorted(fields.items())
        if values.null_count < count
    ]
    if not members:
        return pa.nulls(count, pa.string())
    text = pc.binary_join_element_wise(*members, "", null_handling="replace")
    opened = pc.binary_replace_slice(text, start=0, stop=1, replacement="{")
    return pc.if_else(pc.equal(text, ""), None, _joined(opened, "}"))


def _items(lists: pa.Array, texts: pa.Array) -> pa.Array:
    """Joins with commas the texts of each list's items. A list that has none gives null."""
    sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
    rows = np.repeat(np.arange(len(lists)), sizes)[texts.is_valid().to_numpy(False)]
    kept = np.bincount(rows, minlength=len(lists))
    offsets = pa.array(np.concatenate([[0], np.cumsum(kept)]), pa.int32())
    grouped = pa.ListArray.from_arrays(offsets, texts.drop_null(), mask=pa.array(kept == 0))
    return pc.binary_join(grouped, ",")


def _quoted(texts: pa.Array) -> pa.Array:
    quoted = _joined('"', texts, '"')
    needs_escapes = pc.match_substring_regex(texts, r'["\\\x00-\x1f]').fill_null(False)
    if not needs_escapes.true_count:
        return quoted
    few = [json.dumps(one, ensure_ascii=False) for one in texts.filter(needs_escapes).to_pylist()]
    return pc.replace_with_mask(quoted, needs_escapes, pa.array(few, pa.string()))


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
