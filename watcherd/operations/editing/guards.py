"""Turns a proposed definition into a valid config, or refuses what the console may not change.

An app is judged as it is resolved, so a change of `extends` counts as all that it brings.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from watcherd.config.file.loading import MAX_BYTES, checked_config, faults_in
from watcherd.config.model import Config, EditedConfig
from watcherd.config.problems import Fault, FaultsError, Where
from watcherd.config.rules.locations import resolved_location, source_folder
from watcherd.config.sections.apps import AppConfig
from watcherd.config.sections.privacy import days_by_table
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.config.values import Name
from watcherd.operations.editing.entries import Entry, Settings
from watcherd.operations.editing.files import AllowedFiles, ForeignFileError, texts_in
from watcherd.operations.editing.refusals import (
    ForbiddenEditError,
    SettingFault,
    WrongDefinitionError,
)
from watcherd.runs.store.ownership import protection_of
from watcherd.text.wording import listed

# A new app takes these from its templates. `keep_versions` is the retention of replaced files, and
# `partition_scheme` is the targets' layout.
INHERITED_ONLY = ("privacy", "retention", "keep_versions", "publish", "partition_scheme", "deploy")
FIXED = ("store", "prefix", *INHERITED_ONLY)


@dataclass(frozen=True)
class Edit:
    old: Entry
    new: Entry
    before: EditedConfig
    after: EditedConfig

    @property
    def is_new(self) -> bool:
        return self.old.own is None


def config_with_app(path: Path, app: str, definition: Settings) -> EditedConfig:
    """Returns the config with an app's unsaved definition, under the same rules as a save."""
    return guarded(Entry.read(path, "app", app), definition).after


def guarded(old: Entry, definition: Settings) -> Edit:
    """Checks a definition. A file that it names is read only once it is known to be allowed."""
    if len(to_json(definition)) > MAX_BYTES:
        text = f"The definition is larger than a config file may be: {MAX_BYTES:,} bytes."
        raise WrongDefinitionError([SettingFault((), text)])
    before, new = old.file.config(), old.redefined(definition)
    _check_name(new)
    try:
        new.resolved  # noqa: B018
    except FaultsError as error:
        faults = (SettingFault(where[2:], message) for where, message in error.faults)
        raise WrongDefinitionError(faults) from None
    forbid_new_references(old, new)
    if new.kind == "app":
        _guard_app(before, old, new)
    elif new.kind == "job" and any("script" in (one.own or {}) for one in (old, new)):
        _forbid(new, [(("script",), "a job with a script is changed only in the config file.")])
    try:
        after = checked_config(old.file.data_with(new.keys, new.own), before.path)
    except FaultsError as error:
        raise WrongDefinitionError(new.pointed(error.faults)) from None
    _forbid(new, _new_exposures(before, after, new))
    if new.kind == "app":
        _forbid(new, _revealing_joins(before, after, new.name))
        # With such an app moved away, nothing would hold a new app on its feed to the same rules.
        saved = before.apps.get(new.name)
        if saved and _protects(saved) and saved.watcher != after.apps[new.name].watcher:
            _forbid(new, [(("watcher",), "an app with privacy or retention keeps its watcher.")])
    elif new.kind == "watcher" and old.own is not None:
        _forbid(new, _moves(before, after, new.name))
    return Edit(old, new, before, after)


def forbid_new_references(old: Entry, new: Entry) -> None:
    _forbid(new, _new_references(old, new))


def fixed_settings(config: Config, watcher: str) -> list[Where]:
    """Lists the settings that say where a feed is, if an app on it has privacy or retention.

    With such a watcher moved away, nothing would hold a new app on its old folder to those rules.
    """
    if not any(map(_protects, config.apps_of(watcher).values())):
        return []
    fixed: list[Where] = [("connection",), ("path",), ("report_suite",)]
    if config.watchers[watcher].history:
        fixed += [("history", "connection"), ("history", "path")]
    return fixed


def _check_name(entry: Entry) -> None:
    try:
        TypeAdapter(Name).validate_python(entry.name)
    except ValidationError as error:
        raise WrongDefinitionError([SettingFault((), faults_in(error)[0][1])]) from None


def _forbid(entry: Entry, faults: Iterable[Fault]) -> None:
    if found := entry.pointed(((*entry.keys, *where), message) for where, message in faults):
        raise ForbiddenEditError(found)


def _new_references(old: Entry, new: Entry) -> Iterator[Fault]:
    """Yields a fault for each `${...}` that is not already in that very setting."""

    def place(where: Where) -> Where:
        return tuple(part for part in where if isinstance(part, str))

    saved = (*texts_in(old.resolved.plain()), *texts_in(new.inherited))
    known = {(place(where), text) for where, text in saved}
    for where, text in texts_in(new.own):
        if "${" in text and (place(where), text) not in known:
            yield where, "${...} can be written only in the config file."


def _guard_app(config: EditedConfig, old: Entry, new: Entry) -> None:
    files, settings = AllowedFiles(config, old.file.data), new.resolved.plain()
    context = {"folder": config.path.parent, "check_path": files.check}
    is_new = old.own is None
    fixed, saved = (INHERITED_ONLY, new.inherited) if is_new else (FIXED, old.resolved.plain())
    _forbid(new, _changed_settings(fixed, saved, settings, is_new=is_new))
    if is_new and config.templates and not new.inherited:
        text = (
            f"a new app starts from a template. Choose from: {listed(list(config.templates), 20)}."
        )
        raise ForbiddenEditError([SettingFault(("extends",), text)])
    try:
        app = AppConfig.model_validate(settings, context=context)
    except ValidationError as error:
        causes = ((one["loc"], one.get("ctx", {}).get("error")) for one in error.errors())
        _forbid(new, [(at, str(why)) for at, why in causes if isinstance(why, ForeignFileError)])
        raise WrongDefinitionError(new.pointed(faults_in(error, new.keys))) from None
    _forbid(new, [*files.remote_faults(app), *_table_faults(config, new.name, app)])


def _protects(app: AppConfig) -> bool:
    return bool(app.privacy.drop or app.privacy.hash or app.retention)


def _changed_settings(
    keys: Iterable[str], saved: Settings, proposed: Settings, *, is_new: bool
) -> Iterator[Fault]:
    for key in keys:
        if saved.get(key) != proposed.get(key) and _meaning(key, saved) != _meaning(key, proposed):
            rule = "a new app takes `{}` from its template." if is_new else "`{}` is fixed here."
            where = (key,) if key in proposed else ("extends",)
            yield where, f"{rule.format(key)} It is changed only in the config file."


def _meaning(key: str, settings: Settings) -> object:
    """Gives a setting's value, whatever its spelling. One that is not valid equals no other."""
    field = AppConfig.model_fields[key]
    adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation())
    given = settings.get(key)
    try:
        value = adapter.validate_python(
            field.get_default(call_default_factory=True) if given is None else given
        )
    except ValidationError:
        return object()
    if key == "privacy":
        return value.dropped_columns, value.hashed_columns, value.key
    return adapter.dump_python(value)


def _table_faults(config: Config, name: str, app: AppConfig) -> Iterator[Fault]:
    """Refuses a table's name that would do what a change of prefix, retention or targets does."""
    old, foreign = config.apps.get(name), _neighbours(config, app)
    saved, policies = _tables(old) if old else {}, _policies(old) if old else {}
    for role, table in _tables(app).items():
        process, own_part = role[0], table.removeprefix(f"{app.prefix}_")
        where = ("audit", "table") if process == "audit" else (process, "output", "table")
        if table == saved.get(role):
            continue
        owners = [
            other
            for other, one in foreign.items()
            if table in one.table_names
            or (table.startswith(f"{one.prefix}_") and len(one.prefix) > len(app.prefix))
        ]
        if owners or "_tb_" in own_part or "_vw_" in own_part:
            whose = f"app '{owners[0]}'" if owners else "another prefix"
            yield where, f"the name {table} is among those of {whose}. Choose another."
        elif role in policies and policies[role] != _policies(app)[role]:
            yield (
                where,
                f"under the name {table}, the table has another retention or other targets.",
            )


def _neighbours(config: Config, app: AppConfig) -> dict[str, AppConfig]:
    """Finds the apps whose tables are in the same place, under another prefix."""
    here = resolved_location(config, app.store) if app.store in config.stores else None
    others = {name: one for name, one in config.apps.items() if one.prefix != app.prefix}
    return {n: one for n, one in others.items() if resolved_location(config, one.store) == here}


_Role = tuple[str, int]  # a process, and which of its tables


def _tables(app: AppConfig) -> dict[_Role, str]:
    tables: dict[_Role, str] = {}
    for process, table in app.tables():
        tables[process, sum(role[0] == process for role in tables)] = table
    return tables


def _policies(app: AppConfig) -> dict[_Role, tuple[int | None, list[str]]]:
    """Gives the days that each table is kept for, and the targets that it goes to."""
    days = days_by_table(app.retention, app.table_names, app.prefix)
    targets = {n: one.chosen(app.table_names, app.prefix) for n, one in app.publish.items()}
    return {
        role: (days.get(table), [name for name, tables in targets.items() if table in tables])
        for role, table in _tables(app).items()
    }


def _new_exposures(before: Config, after: Config, entry: Entry) -> Iterator[Fault]:
    """Refuses an edit by which an app would keep more of a feed than another app on it does.

    A second app, or a watcher that is pointed at another's folder, would be a way round privacy.
    """
    known = _exposures(before)
    for (app, other, setting), what in _exposures(after).items():
        if (app, other, setting) not in known and (entry.kind != "app" or entry.name == app):
            text = (
                f"app '{app}' would read the same feed as '{other}', and {what}."
                f" It needs a template with as strict a `{setting}`."
            )
            yield ("watcher" if entry.kind == "app" else "path",), text


def _moves(before: Config, after: Config, name: str) -> Iterator[Fault]:
    """Refuses to move a watcher off a feed that an app protects, or onto one.

    Its apps in the file do not settle the second: a deployed or earlier version may use it too.
    """
    old, new = before.watchers[name], after.watchers[name]
    reason = "an app on this feed has privacy or retention, so"
    fixed = fixed_settings(before, name)
    for where in fixed:
        if _value_at(old, where) != _value_at(new, where):
            yield where, f"{reason} this is changed only in the config file."
    pairs = ((old, new), (old.history_watcher, new.history_watcher)) if fixed else ()
    if any(one and other and _has_patterns(one) > _has_patterns(other) for one, other in pairs):
        yield ("naming",), f"{reason} its last pattern is removed only in the config file."
    for other, app in before.apps.items():
        if _protects(app) and app.watcher:
            did, does = (_may_share_files(one, name, app.watcher) for one in (before, after))
            if does and not did:
                text = f"it could then read the feed that app '{other}' protects."
                yield ("path",), f"{text} That is changed only in the config file."


def _value_at(watcher: WatcherConfig, where: Where) -> object:
    value: object = watcher
    for key in where:
        value = getattr(value, str(key), None)
    return value


def _revealing_joins(before: Config, after: Config, name: str) -> Iterator[Fault]:
    """Refuses a new join that would fetch, from another app on the feed, what this one protects."""
    app, known = after.apps[name], set(_joined_tables(before, name).values())
    for where, (store, table) in _joined_tables(after, name).items():
        for other, its in after.apps.items():
            if (
                (store, table) not in known
                and table in its.table_names
                and resolved_location(after, store) == resolved_location(after, its.store)
                and its.watcher
                and _may_share_files(after, app.watcher, its.watcher)
                and (columns := protection_of(after, name).given_up_by(protection_of(after, other)))
            ):
                yield where, f"app '{other}' keeps {listed(columns)}, which this one protects."


def _joined_tables(config: Config, name: str) -> dict[Where, tuple[str, str]]:
    app = config.apps.get(name)
    return {
        (process, "joins", index, "dataset"): (join.store or app.store, join.dataset.lower())
        for process, settings in (app.enrich.items() if app else ())
        for index, join in enumerate(settings.joins)
        if app
    }


def _exposures(config: Config) -> dict[tuple[str, str, str], str]:
    found = {}
    loading = {name: app for name, app in config.apps.items() if app.watcher}
    policies = {name: _policies(app) for name, app in loading.items()}
    for name, other in permutations(loading, 2):
        if not _protects(loading[other]):
            continue
        if not _may_share_files(config, loading[name].watcher, loading[other].watcher):
            continue
        if columns := protection_of(config, other).given_up_by(protection_of(config, name)):
            found[name, other, "privacy"] = f"not drop or hash {listed(columns)}"
        for role, (limit, _) in policies[other].items():
            if limit and role in policies[name] and (policies[name][role][0] or limit + 1) > limit:
                found[name, other, "retention"] = "keep its hits for longer"
    return found


def _may_share_files(config: Config, *names: str) -> bool:
    """Says whether two watchers have one suite, or may match the same files in one folder."""
    one, other = watchers = [config.watchers[name] for name in names]
    suites = {(w.report_suite or "").lower() for w in watchers}
    if one is other or (len(suites) == 1 and "" not in suites):
        return True
    ours, theirs = (filter(None, (w, w.history_watcher)) for w in watchers)
    return any(_may_match_alike(config, a, b) for a, b in product(ours, theirs))


def _may_match_alike(config: Config, *watchers: WatcherConfig) -> bool:
    if not any(map(_has_patterns, watchers)):
        return False  # each takes only the files that have its own suite's name
    ours, theirs = (
        [source_folder(config, w.connection, path) for path in _folders(w)] for w in watchers
    )
    return any(
        server == its_server and (one.is_relative_to(other) or other.is_relative_to(one))
        for (server, one), (its_server, other) in product(ours, theirs)
    )


def _has_patterns(watcher: WatcherConfig) -> bool:
    naming = watcher.naming
    return any(
        (naming.source_pattern, naming.regex, naming.manifest_pattern, naming.lookup_pattern)
    )


def _folders(watcher: WatcherConfig) -> list[str]:
    return [path for path in (watcher.path, watcher.naming.lookup_path) if path is not None]
