"""Keeps lookups in the store by content hash, so that each content is parsed once."""

import hashlib
from codecs import BOM_UTF8
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.spec import FeedSpec
from watcherd_jobs.hits.stored import lookup_path
from watcherd_jobs.lake import Lake
from watcherd_jobs.loader.files.archives import Member, read_whole
from watcherd_jobs.loader.files.header import HEADER_FILE

_MAX_FIELDS = 100  # mobile_attributes.tsv has 50


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@dataclass
class LookupKeeper:
    lake: Lake
    prefix: str
    feed: FeedSpec
    hashes: dict[str, str] = field(default_factory=dict)  # by lookup name
    header: bytes | None = None  # the content of the first column_headers.tsv that was offered

    def offer(self, member: Member) -> None:
        file_name = member.name.lower()
        name = file_name.removesuffix(".tsv")
        if file_name == HEADER_FILE:
            self.header = read_whole(member) if self.header is None else self.header
        elif name != file_name and self._is_wanted(name):
            content = read_whole(member)
            self.hashes[name] = content_hash(content)
            path = lookup_path(self.prefix, self.hashes[name])
            if not self.lake.exists(path):
                self.lake.write_parquet(path, parse_lookup(content))

    def _is_wanted(self, name: str) -> bool:
        return self.feed.lookup_files is None or any(
            fnmatchcase(name, wanted.lower().removesuffix(".tsv"))
            for wanted in self.feed.lookup_files
        )


def parse_lookup(content: bytes) -> pa.Table:
    """Parses a lookup file. Adobe's are UTF-8 whatever the suite's encoding, and have no escapes.

    Where an id repeats, its first row counts, so that no join multiplies hits.
    """
    text = content.removeprefix(BOM_UTF8).decode("utf-8", "backslashreplace")
    lines = pc.split_pattern(pa.array([text.replace("\r\n", "\n")], pa.string()), "\n").flatten()
    rows = pc.split_pattern(lines.filter(pc.not_equal(lines, "")), "\t")
    ids = pc.list_element(rows, 0)
    distinct = pc.unique(ids)
    if len(distinct) < len(ids):
        rows = rows.take(pc.index_in(distinct, ids))
    width = min(max(pc.max(pc.list_value_length(rows)).as_py() or 0, 2), _MAX_FIELDS)
    padded = pc.list_slice(rows, 0, width, return_fixed_size_list=True)
    names = ["id", "name", *(f"field{number}" for number in range(3, width + 1))]
    fields = (pc.list_element(padded, index) for index in range(width))
    return pa.table([pc.if_else(pc.equal(f, ""), None, f) for f in fields], names=names)
