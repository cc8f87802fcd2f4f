"""Shows how a watcher reads the names of the files in its folder."""

from dataclasses import dataclass
from heapq import nlargest

from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.base import Connection
from watcherd.feeds.catalogue import Catalogue
from watcherd.feeds.delivery import ListedFile
from watcherd.feeds.file_names import BadNameError, FileName, base_name, parse_name
from watcherd.text.wording import did_you_mean

_ROLES = {"manifest": "manifest", "fin": "finish file", "data": "hits", "lookup": "lookups"}


@dataclass(frozen=True)
class NameReading:
    path: str
    meaning: str  # how it parses, or why it does not


@dataclass(frozen=True)
class NameReport:
    """Sorts a folder's names into parsed, refused and ignored.

    Each tuple holds the newest few, and each count covers the whole folder.
    """

    parsed: tuple[NameReading, ...]
    parsed_count: int
    refused: tuple[NameReading, ...]  # the feed's files, which will never be loaded
    refused_count: int
    ignored: tuple[NameReading, ...]  # other suites' files, and anything else
    ignored_count: int


async def read_names(connection: Connection, watcher: WatcherConfig, most: int = 6) -> NameReport:
    catalogue = watcher.new_catalogue()
    kinds: dict[str, list[tuple[ListedFile, str]]] = {"parsed": [], "refused": [], "ignored": []}
    async for file in connection.list(watcher.path):
        if not catalogue.is_neighbours(file.path):
            kind, meaning = _read(catalogue, file.path)
            kinds[kind].append((file, meaning))

    def newest(kind: str) -> tuple[NameReading, ...]:
        readings = nlargest(most, kinds[kind], key=lambda pair: (pair[0].modified, pair[0].path))
        return tuple(
            NameReading(file.path, meaning or _why_ignored(catalogue, base_name(file.path)))
            for file, meaning in readings
        )

    return NameReport(
        parsed=newest("parsed"),
        parsed_count=len(kinds["parsed"]),
        refused=newest("refused"),
        refused_count=len(kinds["refused"]),
        ignored=newest("ignored"),
        ignored_count=len(kinds["ignored"]),
    )


def _read(catalogue: Catalogue, path: str) -> tuple[str, str]:
    try:
        name = catalogue.parse(path)
    except BadNameError as error:
        return "refused", str(error)
    if name is None:
        is_lookup = catalogue.naming.is_lookup(base_name(path))
        return ("parsed", "lookups for any period") if is_lookup else ("ignored", "")
    if refusal := catalogue.refusal(name):
        return "refused", refusal
    return "parsed", _meaning(name)


def _meaning(name: FileName) -> str:
    details = [f"{_ROLES[name.role]} for {name.period}"]
    if name.part is not None:
        details.append(f"part {name.part}")
    if not name.is_marker:
        details.append(name.packing)
    if name.is_uploading:
        details.append("being uploaded")
    return ", ".join(details)


def _why_ignored(catalogue: Catalogue, name: str) -> str:
    if catalogue.naming.renames_sources:
        return "It matches none of the patterns under `naming`."
    try:
        other = parse_name(name)
    except BadNameError as error:
        return str(error)
    if other and other.suite and (suite := catalogue.naming.suite):
        hint = did_you_mean(suite, [other.suite])
        return f"It is of report suite '{other.suite}', not '{suite}'.{hint}"
    return "It is not named as Adobe names files. For renamed files, see the `naming` settings."
