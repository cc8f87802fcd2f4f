"""Parses Adobe's manifest, which lists a delivery's files with their sizes and digests."""

import re
from dataclasses import dataclass

from watcherd.text.wording import counted

MAX_MANIFEST_BYTES = 1024 * 1024  # some 7,000 parts
_TOTALS = ("Lookup-Files", "Data-Files", "Total-Records")
_OPENERS = ("Lookup-File", "Data-File")
_DETAILS = ("MD5-Digest", "File-Size", "Record-Count")
_KEYS = {key.lower(): key for key in (*_TOTALS, *_OPENERS, *_DETAILS)}
_BARE_NAME = re.compile(r"(?!\.\.?$)[^/\\\x00-\x1f\x7f]{1,255}")

_Block = dict[str, str]


class ManifestError(ValueError):
    """A manifest is invalid. The text completes a sentence that starts "The manifest"."""


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    size: int
    md5: str
    records: int | None = None


@dataclass(frozen=True, slots=True)
class Manifest:
    """Holds what a manifest says.

    Entries are sorted by name, so their order in the file is lost.
    """

    data_files: tuple[Entry, ...]
    lookup_files: tuple[Entry, ...]
    records: int


def check_size(size: int) -> None:
    if size > MAX_MANIFEST_BYTES:
        raise ManifestError(f"is larger than the limit of {MAX_MANIFEST_BYTES:,} bytes")


def parse_manifest(content: bytes) -> Manifest:
    """Parses a manifest, or raises ManifestError.

    One that was cut short is caught because it contradicts the totals in its first lines.
    """
    check_size(len(content))
    text = content.decode("utf-8-sig", "backslashreplace")
    totals, blocks = _blocks(text)
    if not totals:
        raise ManifestError("is empty" if not content.strip() else "has no Data-Files line")
    lookups = _entries(blocks, "Lookup-File", _number(totals, "Lookup-Files"))
    data = _entries(blocks, "Data-File", _number(totals, "Data-Files"))
    records = _number(totals, "Total-Records")
    uncounted = records - sum(entry.records or 0 for entry in data)
    if (not data and records) or _ends_inside_a_count(text, uncounted):
        raise ManifestError(
            f"gives Total-Records as {records:,},"
            f" but its data files add up to {records - uncounted:,}"
        )
    # A single archive with both hits and lookups may be listed as each.
    data_names = {entry.name for entry in data}
    return Manifest(data, tuple(e for e in lookups if e.name not in data_names), records)


def _ends_inside_a_count(text: str, uncounted: int) -> bool:
    """Says whether the manifest was cut off in the middle of its last Record-Count.

    Any other wrong count is left to the loader, which counts the rows and names the file.
    """
    last = re.search(r"(?i:Record-Count): *([0-9]{1,18})\Z", text)
    return bool(last and uncounted > 0 and str(int(last[1]) + uncounted).startswith(last[1]))


def _blocks(text: str) -> tuple[_Block, list[_Block]]:
    totals: _Block = {}
    blocks: list[_Block] = []
    for number, line in enumerate(text.splitlines(), start=1):
        label, _, value = line.partition(":")
        key = _KEYS.get(label.strip().lower())
        if key is None:
            continue
        if key in _OPENERS:
            blocks.append({})
        elif key in _DETAILS and not blocks:
            raise ManifestError(f"has {key} on line {number}, before any file")
        block = totals if key in _TOTALS else blocks[-1]
        if key in block:
            raise ManifestError(f"repeats {key} on line {number}")
        block[key] = value.strip()
    return totals, blocks


def _entries(blocks: list[_Block], opener: str, promised: int) -> tuple[Entry, ...]:
    entries = [_entry(block[opener], block) for block in blocks if opener in block]
    if len(entries) != promised:
        raise ManifestError(
            f"gives {opener}s as {promised:,}, but lists {counted(len(entries), 'such file')}"
        )
    if len({entry.name for entry in entries}) < len(entries):
        raise ManifestError(f"lists the same {opener} twice")
    return tuple(sorted(entries, key=lambda entry: entry.name))


def _entry(name: str, block: _Block) -> Entry:
    if not _BARE_NAME.fullmatch(name):
        raise ManifestError(f"lists {name[:80]!r}, which is not a file in the feed's folder")
    md5 = block.get("MD5-Digest", "").lower()
    # Adobe's own sample prints a digest as a number, without its leading zero.
    if not re.fullmatch(r"[0-9a-f]{24,32}", md5):
        raise ManifestError(f"has no MD5-Digest of 32 hex digits for {name}")
    records = _number(block, "Record-Count", f" for {name}") if "Record-Count" in block else None
    return Entry(name, _number(block, "File-Size", f" for {name}"), md5.zfill(32), records)


def _number(block: _Block, key: str, whose: str = "") -> int:
    if key not in block:
        raise ManifestError(f"has no {key} line{whose}")
    if not re.fullmatch(r"[0-9]{1,18}", block[key]):
        raise ManifestError(f"gives {key}{whose} as {block[key][:40]!r}, which is not a number")
    return int(block[key])
