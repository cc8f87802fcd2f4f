"""Reads a delivery's first hits, without Spark and within fixed limits."""

import asyncio
import csv
import gzip
import io
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import aclosing, suppress
from typing import IO, cast

from watcherd.connections.base import Connection
from watcherd.feeds.delivery import DeliveredFile, Delivery
from watcherd.feeds.file_names import HEADER_FILE, base_name

Hit = dict[str, str]

_TEXT_BYTES = 512 * 1024
_ARCHIVE_BYTES = 32 * 1024 * 1024
_UNPACKED_BYTES = 1024 * 1024 * 1024
_HITS = "hits"


async def first_hits(connection: Connection, delivery: Delivery) -> list[Hit]:
    """Reads the first hits of a delivery, each as its values by column.

    There are none if the hits or their header are damaged, or lie beyond the limits on reading.
    """
    if not delivery.data_files:
        return []
    texts = await _texts(connection, delivery.data_files[0], {_HITS, HEADER_FILE})
    for file in delivery.lookup_files:
        may_hold_header = file.packing != "plain" or base_name(file.path) == HEADER_FILE
        if HEADER_FILE not in texts and may_hold_header:
            texts |= await _texts(connection, file, {HEADER_FILE})
    rows = _rows(texts.get(_HITS, b""))
    # With no header file, the first row may be the header.
    header = next(_rows(texts[HEADER_FILE]) if HEADER_FILE in texts else rows, [])
    columns = [column.strip().lower() for column in header]
    return [dict(zip(columns, row, strict=False)) for row in rows]


async def _texts(connection: Connection, file: DeliveredFile, wanted: set[str]) -> dict[str, bytes]:
    most = _ARCHIVE_BYTES if file.packing in ("zip", "tar.gz") else _TEXT_BYTES
    with tempfile.TemporaryFile() as copy:
        await _copy(connection, file.path, copy, 0, most)
        if file.packing == "zip" and file.size > most:  # its index is at the end
            await _copy(connection, file.path, copy, max(most, file.size - most), most)
        copy.seek(0)
        return await asyncio.to_thread(_starts_of_members, copy, file, wanted)


async def _copy(connection: Connection, path: str, copy: IO[bytes], start: int, most: int) -> None:
    copy.seek(start)
    async with aclosing(connection.read(path, start)) as chunks:
        async for chunk in chunks:
            copy.write(chunk)
            if copy.tell() >= start + most:
                return


def _starts_of_members(copy: IO[bytes], file: DeliveredFile, wanted: set[str]) -> dict[str, bytes]:
    texts: dict[str, bytes] = {}
    # The copy may be cut off anywhere, and reporting damage is the loader's work.
    with suppress(
        OSError, EOFError, RuntimeError, zlib.error, tarfile.TarError, zipfile.BadZipFile
    ):
        for name, member in _members(copy, file):
            if (kind := _kind(name, file)) in wanted - set(texts):
                texts[kind] = member.read(_TEXT_BYTES)
            if wanted == set(texts):
                break
    return texts


def _members(copy: IO[bytes], file: DeliveredFile) -> Iterator[tuple[str, IO[bytes]]]:
    if file.packing == "zip":
        with zipfile.ZipFile(copy) as zipped:
            yield from ((base_name(name), zipped.open(name)) for name in zipped.namelist())
    elif file.packing == "tar.gz":
        with tarfile.open(fileobj=copy, mode="r|gz") as tarred:
            for member in tarred:
                if member.isfile() and (content := tarred.extractfile(member)):
                    yield base_name(member.name), content
                if member.offset_data + member.size > _UNPACKED_BYTES:
                    return
    else:
        content = cast(IO[bytes], gzip.GzipFile(fileobj=copy, mode="rb"))
        yield base_name(file.path), content if file.packing == "gzip" else copy


def _kind(member: str, file: DeliveredFile) -> str:
    if member.removesuffix(".gz") == HEADER_FILE:
        return HEADER_FILE
    stem = base_name(file.path).partition(".")[0]
    return _HITS if member.startswith(("hit_data.", stem)) else member


def _rows(text: bytes) -> Iterator[list[str]]:
    if len(text) == _TEXT_BYTES:
        text = text.rpartition(b"\n")[0]
    lines = io.StringIO(text.decode("utf-8-sig", "replace").replace("\r", ""))
    with suppress(csv.Error):
        yield from filter(
            None, csv.reader(lines, delimiter="\t", escapechar="\\", quoting=csv.QUOTE_NONE)
        )
