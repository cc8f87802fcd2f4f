"""Says in words what a deploy or a rollback does to each of an app's tables.

The store tells how the columns change. All else comes from comparing the two versions' settings.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from watcherd.config.model import Config
from watcherd.config.sections.apps import AppConfig
from watcherd.contract.connector import PROFILE, ConnectorSpec
from watcherd.contract.enrich import DEFAULT_FILTERS, EnrichSpec, FilterSpec, MappingSpec
from watcherd.contract.impact import Impact, TableImpact
from watcherd.contract.processes import traits_of
from watcherd.contract.spec import AppSpec
from watcherd.runs.spark.specs import app_spec
from watcherd.text.wording import counted, listed

_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Effect:
    table: str
    dates: int | None  # how many it holds now; None where that was not asked
    changes: tuple[str, ...]  # each follows the table's name, as in "adds tier"


@dataclass(frozen=True)
class _Version:
    app: AppConfig
    spec: AppSpec

    @classmethod
    def of(cls, config: Config, app: str) -> "_Version":
        return cls(config.apps[app], app_spec(config, app))

    @property
    def tables(self) -> dict[tuple[str, int], str]:
        """Gives its tables by process and position there, which outlast a change of name."""
        pairs = self.app.tables()
        return {
            (process, [own for writer, own in pairs if writer == process].index(table)): table
            for process, table in pairs
        } | {("", 0): self.app.table_names[-1]}

    def targets_of(self, table: str) -> dict[str, object]:
        app = self.app
        return {
            name: (target.model_dump(exclude={"tables"}), app.partition_scheme)
            for name, target in app.publish.items()
            if table in target.chosen(app.table_names, app.prefix)
        }


def effects(before: Config | None, after: Config, app: str, impact: Impact) -> list[Effect]:
    """Lists the built tables, and every other table that changes, comes or goes.

    Without the version `before`, only what the store shows can be told.
    """
    stored = {one.table: one for one in impact.tables}
    if before is None:
        return [Effect(name, len(one.dates), tuple(_columns(one))) for name, one in stored.items()]
    old, new = _Version.of(before, app), _Version.of(after, app)
    found = []
    for (process, position), table in new.tables.items():
        earlier, in_store = old.tables.get((process, position)), stored.get(table)
        changes = [
            *_arrival(old, new, earlier, table, in_store),
            *(_columns(in_store) if in_store and in_store.exists else ()),
            *(_contents(old, new, process, table, stored) if earlier else ()),
            *_upkeep(old, new, earlier, table),
        ]
        if changes or in_store:
            found.append(Effect(table, len(in_store.dates) if in_store else None, tuple(changes)))
    retired = [table for key, table in old.tables.items() if key not in new.tables]
    return found + [
        Effect(table, None, ("is no longer built, and keeps its rows",)) for table in retired
    ]


def _arrival(
    old: _Version, new: _Version, earlier: str | None, table: str, in_store: TableImpact | None
) -> Iterator[str]:
    has_moved = old.spec.store != new.spec.store
    if earlier and (earlier != table or has_moved):
        where = f" in store {old.app.store}" if has_moved else ""
        yield f"replaces {earlier}{where}, which is no longer built and keeps its rows"
    elif in_store and in_store.exists:
        yield from () if earlier else ["is built again"]
    elif not earlier:
        yield "is a new table"


def _columns(table: TableImpact) -> Iterator[str]:
    if not table.exists:
        yield "is a new table"
    retyped = [f"{column} ({old} to {new})" for column, (old, new) in table.retyped.items()]
    yield from _phrases({"adds": table.added, "stops filling": table.removed, "retypes": retyped})
    if table.to_drop_in:
        yield (
            f"keeps the old type in {listed(table.to_drop_in)}, so publishing there can fail until"
            " you drop that copy, which is then sent again"
        )


def _contents(
    old: _Version, new: _Version, process: str, table: str, stored: Mapping[str, TableImpact]
) -> Iterator[str]:
    """Tells how a table that both versions have gets other rows, values or names."""
    told = {*stored[table].added, *stored[table].removed} if table in stored else set()
    before, after = old.spec.settings_of(process), new.spec.settings_of(process)
    if isinstance(before, EnrichSpec) and isinstance(after, EnrichSpec):
        yield from _rows(before, after, told)
        yield from _output(before, after)
    elif isinstance(before, ConnectorSpec) and isinstance(after, ConnectorSpec):
        yield from _connector(before, after, told, is_profile=table.endswith(PROFILE))
    elif process == "loader":
        yield from _loading(old, new)
    elif process == "audit" and old.app.audit and new.app.audit:
        settings = (one.audit.model_dump(by_alias=True) for one in (old.app, new.app) if one.audit)
        yield from _phrases({"changes the audit's": _differing(*settings)})
    if process in new.spec.enrich and old.app.week_start != new.app.week_start:
        yield f"starts its weeks on {new.app.week_start.capitalize()}"
    source = traits_of(process).reads
    if source and new.app.watcher and _has_other_rows(old, new, source, stored):
        yield f"follows the changes in {new.tables[source, 0]}"


def _has_other_rows(
    old: _Version, new: _Version, process: str, stored: Mapping[str, TableImpact]
) -> bool:
    """Says whether a process's table gets other rows or values. A new column is neither."""
    if any(_loading(old, new)):
        return True
    before, after = old.spec.enrich.get(process), new.spec.enrich.get(process)
    if before is None or after is None:
        return False
    added = stored[after.table].added if after.table in stored else ()
    return any(_rows(before, after, set(added)))


def _loading(old: _Version, new: _Version) -> Iterator[str]:
    if old.app.watcher != new.app.watcher:
        yield f"loads the deliveries of {new.app.watcher}"
    before, after = old.app.privacy, new.app.privacy
    yield from _compared(
        dict.fromkeys(before.drop), dict.fromkeys(after.drop), "drops", "stops dropping"
    )
    yield from _compared(
        dict.fromkeys(before.hash), dict.fromkeys(after.hash), "hashes", "stops hashing"
    )
    if before.hash and after.hash and before.key != after.key:
        yield "hashes with another key"


def _rows(old: EnrichSpec, new: EnrichSpec, told: set[str]) -> Iterator[str]:
    """Tells of the joins, functions and filters. Columns in `told` are known to come or go."""
    before, after = ({join.alias: join for join in one.joins} for one in (old, new))
    yield from _compared(before, after, "adds the join", "removes the join", "changes the join")
    functions = (_by_name(one, lambda entry: entry.function) for one in (old, new))
    changed = [name for name in _differing(*functions) if name not in told]
    yield from _phrases({"changes the function of": changed})
    yield from _filters(_all_filters(old), _all_filters(new))
    if old.use_unprocessed_columns != new.use_unprocessed_columns:
        yield f"{'starts' if new.use_unprocessed_columns else 'stops'} using unprocessed columns"


def _all_filters(spec: EnrichSpec) -> list[FilterSpec]:
    on = (name for name in DEFAULT_FILTERS if name not in spec.default_filters_off)
    return [*(FilterSpec(name=name, condition="") for name in on), *spec.filters]


def _filters(old: Sequence[FilterSpec], new: Sequence[FilterSpec]) -> Iterator[str]:
    before, after = ({f'"{one.name}"': one.condition for one in own} for own in (old, new))
    return _compared(before, after, "adds the filter", "removes the filter", "changes the filter")


def _output(old: EnrichSpec, new: EnrichSpec) -> Iterator[str]:
    before, after = (_by_name(one, lambda entry: entry.label) for one in (old, new))
    changed = _differing(before, after)
    settings = (
        one.model_dump(include={"alias", "display_name", "compression"}) for one in (old, new)
    )
    return _phrases(
        {
            "labels": [f'{name} as "{after[name]}"' for name in changed if name in after],
            "removes the label of": [name for name in changed if name not in after],
            "changes its": _differing(*settings),
        }
    )


def _by_name(spec: EnrichSpec, part: Callable[[MappingSpec], str | None]) -> dict[str, str]:
    return {entry.name: text for entry in spec.mapping if (text := part(entry))}


def _connector(
    old: ConnectorSpec, new: ConnectorSpec, told: set[str], *, is_profile: bool
) -> Iterator[str]:
    mappings = ({entry.target: entry for entry in one.mapping} for one in (old, new))
    changed = [field for field in _differing(*mappings) if field not in told]
    settings = (one.model_dump(include={"evars", "delimiters", "identities"}) for one in (old, new))
    yield from _phrases(
        {
            "changes the mapping of": changed,
            "changes the schema of": [
                f for f in _differing(old.leaves, new.leaves) if f not in told
            ],
            "changes its": _differing(*settings),
        }
    )
    if is_profile and old.profile and new.profile:
        yield from _filters(old.rules, new.rules)
        before, after = (dict.fromkeys(one.exclude_columns) for one in (old.profile, new.profile))
        yield from _compared(before, after, "excludes", "stops excluding")


def _upkeep(old: _Version, new: _Version, earlier: str | None, table: str) -> Iterator[str]:
    """Tells how long a table's rows stay, and where they are published."""
    if (days := new.spec.retention.get(table)) != old.spec.retention.get(earlier or ""):
        yield (
            f"keeps {counted(days, 'day')}, and deletes older dates" if days else "keeps every date"
        )
    if old.app.keep_versions != new.app.keep_versions:
        longer = new.app.keep_versions > old.app.keep_versions
        yield f"keeps replaced files for a {'longer' if longer else 'shorter'} time"
    targets = old.targets_of(earlier or ""), new.targets_of(table)
    yield from _compared(
        *targets, "is published to", "is no longer published to", "is published differently to"
    )


def _compared(
    old: Mapping[str, object],
    new: Mapping[str, object],
    added: str,
    removed: str,
    changed: str = "",
) -> Iterator[str]:
    """Words what has come, gone and changed between two collections of named things."""
    return _phrases(
        {
            added: [name for name in new if name not in old],
            removed: [name for name in old if name not in new],
            changed: [name for name in new if name in old and new[name] != old[name]],
        }
    )


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def _phrases(names_by_verb: Mapping[str, Sequence[str]]) -> Iterator[str]:
    return (
        f"{verb} {listed(names, _NAMES_SHOWN)}" for verb, names in names_by_verb.items() if names
    )
