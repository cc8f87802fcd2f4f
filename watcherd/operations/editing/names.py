"""Shows how an unsaved watcher reads the newest names in its folder, while someone types."""

import asyncio
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from heapq import nlargest

from pydantic import ValidationError

from watcherd.clock import utc_now
from watcherd.config.file.loading import faults_in
from watcherd.config.model import Config
from watcherd.config.problems import Where
from watcherd.config.sections.connections import SourceConfig
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.kinds.tree import Tree
from watcherd.connections.opening import open_connection
from watcherd.errors import WatcherdError
from watcherd.feeds.delivery import ListedFile
from watcherd.operations.editing.entries import Entry, Settings
from watcherd.operations.editing.guards import forbid_new_references
from watcherd.operations.editing.refusals import SettingFault, WrongDefinitionError
from watcherd.operations.watchers.name_preview import NameReport, Siblings, sort_names
from watcherd.operations.workspace import Workspace
from watcherd.state.sightings import former_files

MOST_FILES = 2000  # of a listing: the newest are kept
LISTING_SECONDS = 20
REGEX_SECONDS = 2
_LISTINGS_KEPT, _KEPT_FOR = 8, timedelta(minutes=10)
_NAMES_SHOWN = 5
# A fault in any other setting does not hold up the preview.
_DECIDING = ("connection", "path", "report_suite", "frequency", "naming")
_TYPICAL_NAME = "01-examplecorpglobalproduction_20260301-130000.tsv.gz"
_TRY_REGEX = """\
import json, re, sys
regex, paths = json.load(sys.stdin)
for path in paths:
    re.search(regex, path.rpartition("/")[2]) or re.search(regex, path)
"""


@dataclass(frozen=True)
class NamePreview:
    names: NameReport  # of the newest files only
    file_count: int  # of all that were listed
    read_count: int  # of the newest
    is_whole: bool  # false if the listing ran out of time
    listed_at: datetime


@dataclass(frozen=True)
class _Listing:
    newest: list[ListedFile]
    count: int
    is_whole: bool


@dataclass(frozen=True)
class _Kept:
    source: SourceConfig
    folder: str
    listed_at: datetime
    task: asyncio.Task[_Listing]


_kept: list[_Kept] = []


async def preview(
    workspace: Workspace, name: str, definition: Settings, *, of_history: bool, list_again: bool
) -> NamePreview:
    """Sorts the names in a watcher's folder, or in that of its history. No file is opened."""
    config = workspace.config
    watcher = await asyncio.to_thread(_watcher, config, name, definition)
    if of_history and not watcher.history:
        raise WrongDefinitionError([SettingFault(("history",), "the watcher has no history.")])
    reader = (of_history and watcher.history_watcher) or watcher
    kept = _listing_of(config.source(reader.connection), reader.path, list_again=list_again)
    listing = await asyncio.shield(kept.task)
    await refuse_slow_regexes(watcher, [file.path for file in listing.newest])
    others = {key: one for key, one in config.watchers.items() if key != name}
    siblings = Siblings(config.model_copy(update={"watchers": others}), reader)
    former, saved = set[ListedFile](), config.watchers.get(name)
    # A frequency that is only being tried must show which files it would refuse.
    if saved and saved.frequency == watcher.frequency and not of_history:
        former = await workspace.state.read(former_files, name, watcher.frequency)
    names = await asyncio.to_thread(
        sort_names, listing.newest, reader, _NAMES_SHOWN, siblings, former
    )
    return NamePreview(names, listing.count, len(listing.newest), listing.is_whole, kept.listed_at)


def _watcher(config: Config, name: str, definition: Settings) -> WatcherConfig:
    """Makes a watcher from a form that may be half filled in. It need not have a suite yet."""
    old = Entry.read(config.path, "watcher", name)
    new = old.redefined({k: v for k, v in definition.items() if k in (*_DECIDING, "history")})
    forbid_new_references(old, new)
    suite = new.own.get("report_suite")
    try:
        watcher = WatcherConfig.model_validate(
            new.own | {"timezone": "UTC", "report_suite": suite or "unknown"}
        )
    except ValidationError as error:
        raise WrongDefinitionError(new.pointed(faults_in(error, new.keys))) from None
    return watcher if suite else watcher.model_copy(update={"report_suite": None})


def _listing_of(source: SourceConfig, folder: str, *, list_again: bool) -> _Kept:
    """Finds a recent listing, or starts one.

    A failed one is kept too, or each key would try a wrong password again.
    """
    now = utc_now()
    for kept in list(_kept):
        is_wanted = (kept.source, kept.folder) == (source, folder)
        is_stale = now - kept.listed_at > _KEPT_FOR or (is_wanted and list_again)
        if is_stale and kept.task.done():
            _kept.remove(kept)
        elif is_wanted:
            return kept
    _kept.append(_Kept(source, folder, now, asyncio.create_task(_list(source, folder))))
    del _kept[:-_LISTINGS_KEPT]
    return _kept[-1]


async def _list(source: SourceConfig, folder: str) -> _Listing:
    files, count, is_whole = list[ListedFile](), 0, False
    async with open_connection(source) as connection:
        if isinstance(connection, Tree):
            connection.stays_in_root = True
        with suppress(TimeoutError):
            async with asyncio.timeout(LISTING_SECONDS):
                async for file in connection.list(folder):
                    files.append(file)
                    count += 1
                    if len(files) > 10 * MOST_FILES:
                        files = _newest(files)
                is_whole = True
    if not (is_whole or count):
        raise WatcherdError(f"The server has listed nothing in {LISTING_SECONDS} seconds.")
    return _Listing(_newest(files), count, is_whole)


def _newest(files: list[ListedFile]) -> list[ListedFile]:
    return nlargest(MOST_FILES, files, key=lambda file: (file.modified, file.path))


async def refuse_slow_regexes(watcher: WatcherConfig, paths: Sequence[str] = ()) -> None:
    """Refuses a regex that backtracks without end, on these paths or on a typical name."""
    regexes: dict[Where, str | None] = {("naming", "regex"): watcher.naming.regex}
    if watcher.history and watcher.history.naming:
        regexes["history", "naming", "regex"] = watcher.history.naming.regex
    for where, regex in regexes.items():
        if regex and not await _ends_in_time(regex, [_TYPICAL_NAME, *paths]):
            text = "it takes too long to match. Avoid a repeat inside a repeat, as in (.*)*."
            raise WrongDefinitionError([SettingFault(where, text)])


async def _ends_in_time(regex: str, paths: list[str]) -> bool:
    """Tries a regex in a process of its own, since a match would hold up every thread here."""
    trial = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-S", "-c", _TRY_REGEX, stdin=asyncio.subprocess.PIPE
    )
    try:
        async with asyncio.timeout(REGEX_SECONDS):
            await trial.communicate(json.dumps([regex, paths]).encode())
    except TimeoutError:
        return False
    finally:
        if trial.returncode is None:
            trial.kill()
            await trial.wait()
    return True
