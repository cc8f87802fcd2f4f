"""Writes hits as a delivery, in any shape that Adobe sends. Equal input gives equal bytes."""

import gzip
import hashlib
import io
import os
import tarfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, get_args

from watcherd.feeds.period import Period

Shape = Literal["gzip", "zip", "tsv.zip", "tar.gz", "plain", "single-tar.gz", "single-zip"]
Marker = Literal["manifest", "fin", "none"]
SHAPES: tuple[Shape, ...] = get_args(Shape)

# Values by column, or a whole row, which is written as it is.
Row = Mapping[str, str | bytes] | bytes
# By file name, such as "browser.tsv": the fields of each id, or the whole file.
Lookups = Mapping[str, Mapping[str, str | tuple[str, ...]] | bytes]

PART_SUFFIXES = {
    "gzip": ".tsv.gz",
    "zip": ".zip",
    "tsv.zip": ".tsv.zip",
    "tar.gz": ".tar.gz",
    "plain": ".tsv",
}
ZIP_SHAPES = ("zip", "tsv.zip", "single-zip")
FAST_COMPRESSION = 3


@dataclass(frozen=True)
class WrittenDelivery:
    data_files: tuple[Path, ...]
    lookup_file: Path | None
    marker: Path | None

    @property
    def files(self) -> tuple[Path, ...]:
        """Lists the delivery's files in the order in which Adobe sends them."""
        return tuple(path for path in (self.lookup_file, *self.data_files, self.marker) if path)


def write_delivery(
    folder: Path,
    suite: str,
    period: Period,
    hits: Iterable[Row],
    *,
    columns: Sequence[str] | None = None,
    lookups: Lookups | None = None,
    shape: Shape = "gzip",
    parts: int = 1,
    marker: Marker = "manifest",
    encoding: str = "utf-8",
    send_lookups: bool = True,
    lookup_folder: Path | None = None,
    sent_at: datetime | None = None,
) -> WrittenDelivery:
    """Writes hits as one period's delivery, and returns its files.

    `columns` defaults to those that the hits name. With no hits, only a manifest of zero counts is
    written. The header travels with the lookups, so `send_lookups=False` leaves both out. Lookups
    that go to `lookup_folder` are not listed in the manifest. `sent_at` dates the files.
    """
    if columns is None:
        hits = list(hits)
        columns = list({name: None for hit in hits if not isinstance(hit, bytes) for name in hit})
    rows = encode_rows(hits, columns, encoding)
    stem = delivery_stem(suite, period)
    members = _lookup_members(columns, lookups or {}) if send_lookups else {}

    lookup_file = None
    records: dict[Path, int] = {}
    if rows or marker != "manifest":
        is_single = shape.startswith("single-")
        if members and (lookup_folder or not is_single):
            name = f"{stem}-lookup_data.{'zip' if shape in ZIP_SHAPES else 'tar.gz'}"
            lookup_file = _save((lookup_folder or folder) / name, _pack(name, members))
            members = {}
        if is_single:
            name = f"{stem}.{shape.removeprefix('single-')}"
            content = _pack(name, {"hit_data.tsv": b"".join(rows), **members})
            records = {_save(folder / name, content): len(rows)}
        else:
            records = _write_parts(folder, stem, PART_SUFFIXES[shape], rows, parts)

    marker_file = None
    if marker == "manifest":
        listed_lookups = [lookup_file] if lookup_file and not lookup_folder else []
        marker_file = _save(folder / f"{stem}.txt", _manifest(listed_lookups, records))
    elif marker == "fin":
        marker_file = _save(folder / f"{stem}.fin", b"")

    written = WrittenDelivery(tuple(records), lookup_file, marker_file)
    if sent_at:
        for path in written.files:
            os.utime(path, (sent_at.timestamp(), sent_at.timestamp()))
    return written


def delivery_stem(suite: str, period: Period) -> str:
    if period.hour is None:
        return f"{suite}_{period.day}"
    return f"{suite}_{period.day:%Y%m%d}-{period.start:%H%M%S}"


def encode_rows(hits: Iterable[Row], columns: Sequence[str], encoding: str) -> list[bytes]:
    """Encodes hits as feed rows.

    Values outside `columns` are left out, and absent ones are empty.
    """
    positions = {name: position for position, name in enumerate(columns)}

    def encode(hit: Mapping[str, str | bytes]) -> bytes:
        fields = [b""] * len(columns)
        for name, value in hit.items():
            if name in positions:
                raw = value.encode(encoding) if isinstance(value, str) else value
                fields[positions[name]] = _escape(raw)
        return b"\t".join(fields) + b"\n"

    return [hit if isinstance(hit, bytes) else encode(hit) for hit in hits]


def _escape(value: bytes) -> bytes:
    """Escapes a value as Adobe does: with a backslash before the real tab, newline or backslash."""
    return value.replace(b"\\", b"\\\\").replace(b"\t", b"\\\t").replace(b"\n", b"\\\n")


def _lookup_members(columns: Sequence[str], lookups: Lookups) -> dict[str, bytes]:
    members = {"column_headers.tsv": ("\t".join(columns) + "\n").encode()}
    for name, entries in lookups.items():
        members[name] = entries if isinstance(entries, bytes) else _lookup_text(entries).encode()
    return members


def _lookup_text(entries: Mapping[str, str | tuple[str, ...]]) -> str:
    return "".join(
        "\t".join((key, value) if isinstance(value, str) else (key, *value)) + "\n"
        for key, value in entries.items()
    )


def _write_parts(
    folder: Path, stem: str, suffix: str, rows: Sequence[bytes], parts: int
) -> dict[Path, int]:
    records = {}
    for index in range(parts):
        share = rows[len(rows) * index // parts : len(rows) * (index + 1) // parts]
        part = f"{index + 1:02}-{stem}"
        content = _pack(part + suffix, {f"{part}.tsv": b"".join(share)})
        records[_save(folder / (part + suffix), content)] = len(share)
    return records


def _pack(name: str, members: Mapping[str, bytes]) -> bytes:
    """Packs files in the format that the name's suffix gives, with fixed timestamps."""
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as zipped:
            for member, content in members.items():
                entry = zipfile.ZipInfo(member)
                zipped.writestr(entry, content, zipfile.ZIP_DEFLATED, FAST_COMPRESSION)
    elif name.endswith(".tar.gz"):
        with tarfile.open(fileobj=buffer, mode="w") as tarred:
            for member, content in members.items():
                header = tarfile.TarInfo(member)
                header.size = len(content)
                tarred.addfile(header, io.BytesIO(content))
    else:
        buffer.writelines(members.values())
    packed = buffer.getvalue()
    return gzip.compress(packed, FAST_COMPRESSION, mtime=0) if name.endswith(".gz") else packed


def _manifest(lookup_files: Sequence[Path], records: Mapping[Path, int]) -> bytes:
    heading = (
        "Datafeed-Manifest-Version: 1.0\n"
        f"Lookup-Files: {len(lookup_files)}\n"
        f"Data-Files: {len(records)}\n"
        f"Total-Records: {sum(records.values())}"
    )
    lookup_blocks = [f"Lookup-File: {_describe(path)}" for path in lookup_files]
    data_blocks = [
        f"Data-File: {_describe(path)}\nRecord-Count: {count}" for path, count in records.items()
    ]
    return "\n\n".join([heading, *lookup_blocks, *data_blocks]).encode()


def _describe(path: Path) -> str:
    content = path.read_bytes()
    digest = hashlib.md5(content, usedforsecurity=False).hexdigest()
    return f"{path.name}\nMD5-Digest: {digest}\nFile-Size: {len(content)}"


def _save(path: Path, content: bytes) -> Path:
    """Writes a file under a `.part` name and renames it, as Adobe does, so it appears whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    upload = path.with_name(f"{path.name}.part")
    upload.write_bytes(content)
    return upload.replace(path)
