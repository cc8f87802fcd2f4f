"""Decides which files belong to a watcher, and the role of each."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from watcherd.feeds import file_names
from watcherd.feeds.delivery import Packing
from watcherd.feeds.extraction import Extraction
from watcherd.feeds.file_names import BadNameError, FileName, Role
from watcherd.feeds.period import Period


@dataclass(frozen=True)
class Naming:
    """Holds a watcher's rules for file names. Where it has no pattern, Adobe's names apply."""

    suite: str | None
    extraction: Extraction
    manifest_pattern: str | None = None
    source_pattern: str | None = None
    lookup_pattern: str | None = None
    packing: Packing | None = None  # of source files, whatever their names end in

    @property
    def renames_sources(self) -> bool:
        found = self.extraction
        return bool(self.source_pattern or found.regex or found.date_span or found.date_pattern)

    def parse(self, path: str) -> FileName | None:
        """Parses a path below the feed's folder. Returns None for a file that is of no delivery."""
        finished = file_names.without_temporary_mark(path)
        parsed = self._parse_finished(finished)
        # Text around the name is stripped only if the patterns refuse the name as it is. They may
        # accept one such as hits.tsv.001, which is then no upload.
        if parsed is None and (unwrapped := file_names.finished_name(path)) != finished:
            finished = unwrapped
            with suppress(BadNameError):
                parsed = self._parse_finished(finished)
        if parsed is None or (finished == path and not parsed.is_uploading):
            return parsed
        if parsed.is_marker and file_names.without_temporary_mark(path) == path:
            return None  # a marker renamed to `.txt.processed` or the like is no upload
        return replace(parsed, is_uploading=True)

    def _parse_finished(self, path: str) -> FileName | None:
        name = file_names.base_name(path)
        if name.startswith("."):
            return None
        role = self._role_by_pattern(name)
        parsed = None if role else self._as_adobe_names_it(name)
        if parsed is None and (role := role or self._role_among_sources(path)):
            parsed = self._as_renamed(path, role)
        return parsed.in_quarters() if parsed and self.extraction.frequency == "15m" else parsed

    def is_lookup(self, name: str) -> bool:
        """Says whether a file with no period in its name is a lookup for any delivery."""
        if name.startswith(".") or file_names.without_temporary_mark(name) != name:
            return False
        if self.lookup_pattern:
            return _matches(name, self.lookup_pattern)
        name = name.lower()
        is_archive = name.startswith("lookup_data.") and file_names.finished_name(name) == name
        return is_archive or name.removesuffix(".gz") in file_names.LOOKUP_NAMES

    def is_another_suites(self, name: str) -> bool:
        """Says whether a name that did not parse is another suite's, and so can be forgotten.

        With renamed files it never is, since a manifest may still list Adobe's names.
        """
        if self.renames_sources or self.manifest_pattern or self.lookup_pattern:
            return False
        return file_names.is_adobes(name)

    def packing_of_source(self, name: str) -> Packing:
        return self.packing or file_names.packing_of(name)

    def _role_by_pattern(self, name: str) -> Role | None:
        if _matches(name, self.manifest_pattern):
            return "fin" if name.lower().endswith(".fin") else "manifest"
        # A wide pattern for loose lookups, such as *.tsv, must not take the hits.
        is_source = _matches(name, self.source_pattern) and "lookup" not in name.lower()
        return "lookup" if _matches(name, self.lookup_pattern) and not is_source else None

    def _as_adobe_names_it(self, name: str) -> FileName | None:
        parsed = file_names.parse_name(name, self.suite) if self.suite else None
        if parsed is None:
            return None
        if parsed.role == "data":
            if self.renames_sources:
                return None
            return replace(parsed, packing=self.packing) if self.packing else parsed
        if parsed.role == "manifest" and (self.manifest_pattern or self._has_text_sources):
            return None
        return parsed

    @property
    def _has_text_sources(self) -> bool:
        return (self.source_pattern or "").lower().endswith(".txt")

    def _role_among_sources(self, path: str) -> Role | None:
        """Gives the role of a file that matches the rule for source files, or None if it has none.

        A wide pattern like `clickstream_*` matches the markers and lookups too.
        """
        name = file_names.base_name(path).lower()
        if not self._is_source(path) or self.is_lookup(name):
            return None
        if "lookup_data" in name:
            return "lookup"
        if name.endswith(".fin"):
            return "fin"
        if name.endswith(".txt") and not self._has_text_sources:
            return None if self.manifest_pattern else "manifest"
        return "data"

    def _is_source(self, path: str) -> bool:
        name = file_names.base_name(path)
        if self.source_pattern:
            return _matches(name, self.source_pattern)
        if self.extraction.regex:
            return self.extraction.match(path) is not None
        suite_and_date = rf"(\d+-)?{re.escape(self.suite or '')}[-_]\d"
        return self.renames_sources and bool(re.match(suite_and_date, name, re.IGNORECASE))

    def _as_renamed(self, path: str, role: Role) -> FileName | None:
        name = file_names.base_name(path)
        try:
            period = self._period(path, role)
        except BadNameError:
            if role == "lookup":
                return None
            raise
        packing = self.packing_of_source(name) if role == "data" else file_names.packing_of(name)
        # A name that starts with the day of the month has no part number.
        part = file_names.split_part(name)[0] if re.match(r"\d{2,3}-\D", name) else None
        return FileName(role, period, packing, self.suite, part)

    def _period(self, path: str, role: Role) -> Period:
        try:
            return self.extraction.pick(path)
        except BadNameError:
            if role == "data":
                raise
        # The settings describe the data files. A marker or lookup may have its date elsewhere.
        return self.extraction.search(path)


def _matches(name: str, pattern: str | None) -> bool:
    return pattern is not None and fnmatchcase(name.lower(), pattern.lower())
