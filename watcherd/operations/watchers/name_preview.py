"""Shows how a watcher reads the names of the files in its folder."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from heapq import nlargest
from pathlib import PurePosixPath

from watcherd.config.model import Config
from watcherd.config.rules.locations import source_folder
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
    ignored: tuple[NameReading, ...]  # the files of no watcher
    ignored_count: int
    others_count: int = 0  # the files of the config's other watchers


class Siblings:
    """Recognises the files of the watchers that list the same folder as one does, or part of it."""

    def __init__(self, config: Config, watcher: WatcherConfig) -> None:
        server, self._root = source_folder(config, watcher.connection, "")
        # By suite, so that a name is tried on few of them. Those with renamed files are under None.
        self._feeds: dict[str | None, list[tuple[PurePosixPath, str, Catalogue]]] = {}
        histories = (one.history_watcher for one in config.watchers.values())
        for other in (*config.watchers.values(), *filter(None, histories)):
            its_server, root = source_folder(config, other.connection, "")
            if its_server == server:
                suite = None if other.naming.model_fields_set else str(other.report_suite).lower()
                self._feeds.setdefault(suite, []).append((root, other.path, other.new_catalogue()))

    def own(self, path: str) -> bool:
        feeds, whole = self._feeds.get(None, []), self._root / path
        with suppress(BadNameError):
            if (name := parse_name(base_name(path))) and name.suite:
                feeds = [*self._feeds.get(name.suite.lower(), []), *feeds]
        return any(
            _read(catalogue, str(whole.relative_to(root)))[0] != "ignored"
            for root, folder, catalogue in feeds
            if whole.is_relative_to(root / folder)
        )


async def read_names(
    connection: Connection,
    watcher: WatcherConfig,
    most: int = 6,
    siblings: Siblings | None = None,
    former: Collection[ListedFile] = (),
) -> NameReport:
    files = [file async for file in connection.list(watcher.path)]
    return sort_names(files, watcher, most, siblings, former)


def sort_names(
    files: Iterable[ListedFile],
    watcher: WatcherConfig,
    most: int,
    siblings: Siblings | None,
    former: Collection[ListedFile] = (),
) -> NameReport:
    """Sorts files by their names. `former` are those that came before `frequency` was changed."""
    catalogue, others_count = watcher.new_catalogue(), 0
    kinds: dict[str, list[tuple[ListedFile, str]]] = {"parsed": [], "refused": [], "ignored": []}
    for file in files:
        if not catalogue.is_neighbours(file.path):
            kind, meaning = _read(catalogue, file.path)
            if file in former:
                kind, meaning = "parsed", "came before the frequency was changed"
            if kind == "ignored" and siblings and siblings.own(file.path):
                others_count += 1
            else:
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
        others_count=others_count,
    )


def _read(catalogue: Catalogue, path: str) -> tuple[str, str]:
    try:
        name = catalogue.parse(path)
    except BadNameError as error:
        return "refused", str(error)
    if name is None:
        is_lookup = catalogue.naming.is_lookup(base_name(path))
        return ("parsed", "lookups for any period") if is_lookup else ("ignored", "")
    if name.period.day < catalogue.start_date:
        return "parsed", f"{_meaning(name)}, before start_date"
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
    if other and other.suite:
        return f"It is of report suite '{other.suite}'."
    return "It is not named as Adobe names files. For renamed files, see the `naming` settings."
