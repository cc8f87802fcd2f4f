"""Finds the faults of connectors, and warnings about them, that the config alone shows."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from watcherd.config.model import Config
from watcherd.config.problems import Fault
from watcherd.config.sections.connector import ConnectorConfig
from watcherd.contract.xdm import (
    IDENTITY_MAP,
    OWN_COLUMNS,
    PRODUCTS,
    field_of,
    is_within,
    standard_leaves,
    with_branches,
)
from watcherd.text.wording import did_you_mean

_UNDER_A_TENANT = re.compile(r"_(?!experience\.)[^.\[]+\.[^\[]+", re.IGNORECASE)
_REQUIRED = ("_id", "timestamp", f"{PRODUCTS}.SKU")


def connector_faults(config: Config) -> Iterator[Fault]:
    suites: dict[tuple[object, str], str] = {}
    declared: dict[tuple[object, str], tuple[str, str]] = {}
    for name, app in config.apps.items():
        if not (app.connector and app.watcher in config.watchers and app.store in config.stores):
            continue
        where, store = ("apps", name, "connector"), config.stores[app.store]
        yield from (((*where, *inner), text) for inner, text in _own_faults(app.connector))
        source = app.connector.custom.dataset
        if source and all(
            source not in (t.dataset, t.profile_dataset) for t in app.publish.values()
        ):
            yield (*where, "schema"), f"no target of this app has the dataset '{source}'."
        suite = config.watchers[app.watcher].feed_spec(app.watcher).report_suite
        if (first := suites.setdefault((store, suite), name)) != name:
            text = (
                f"app '{first}' already has a connector for report suite '{suite}' in this store."
            )
            yield where, f"{text} Keep one, or use another store."
        for leaf, field in app.connector.custom.fields.items():
            kind = f"an array of {field.type}" if leaf.endswith("[]") else field.type
            other, its_kind = declared.setdefault((store, leaf.removesuffix("[]")), (name, kind))
            if its_kind != kind and other != name:
                text = f"{leaf} is {kind} here and {its_kind} in app '{other}'."
                yield (*where, "schema"), f"{text} One view unites them, so share a schema."


def connector_warnings(connector: ConnectorConfig) -> Iterator[str]:
    if connector.custom.profile and not connector.is_dataset_in_profile:
        yield (
            "The schema is enabled for profile and the dataset is not, so tb_profile is not built."
            " Add `profile: {enabled: true}` to the connector."
        )
    if connector.custom.profile is False and connector.is_dataset_in_profile:
        yield (
            "The dataset is enabled for profile and the schema is not, so tb_profile is not built."
            " Set `profile: true` in the schema."
        )
    declared = connector.declared_fields
    for entry in connector.mapping:
        if declared and entry.target not in declared:
            yield (
                f"The target {entry.target} is unknown to the schema, so it takes its expression's"
                f" type.{did_you_mean(entry.target, declared)}"
            )


def _own_faults(connector: ConnectorConfig) -> Iterator[Fault]:
    declared, targets = connector.declared_fields, [one.target for one in connector.mapping]
    shape = _PathsInUse(_standard())
    for leaf, field in connector.custom.fields.items():
        if text := shape.add(leaf):
            yield ("schema", "fields", leaf), text
        elif isinstance(field.required, str) and not is_within(leaf, field.required):
            yield ("schema", "fields", leaf), f"`required` names a branch that {leaf} is not in."
        elif field.required is True and field_of(leaf) not in targets:
            yield ("mapping",), f"the schema requires {leaf}, so every event would be rejected."
    for index, target in enumerate(targets):
        text = None if target in declared else shape.add(target) or _unknown(target, declared)
        if text := text or (f"{target} is filled twice." if target in targets[:index] else None):
            yield ("mapping", index, "target"), text
    yield from _identity_faults(connector, {*declared, *targets})
    for index, path in enumerate(connector.profile.exclude_columns if connector.profile else ()):
        if text := _exclusion_fault(connector, path.replace("[]", ""), shape):
            yield ("profile", "exclude_columns", index), text


def _unknown(target: str, declared: Iterable[str]) -> str | None:
    if _UNDER_A_TENANT.fullmatch(target):
        return None
    hint = did_you_mean(target, declared) or " Declare it, or put it under a tenant: _acme.code."
    return f"unknown target {target}.{hint}"


def _identity_faults(connector: ConnectorConfig, custom: set[str]) -> Iterator[Fault]:
    spellings: dict[str, str] = {}
    for path, namespace in connector.custom.identities.items():
        where, field = ("schema", "identities", path), connector.custom.fields.get(path)
        if path not in custom and not field:
            yield where, f"there is no custom field {path}.{did_you_mean(path, custom)}"
        elif "[]." in path or (field and field.type not in ("string", "integer")):
            yield where, "an identity is a string or an integer, or an array of those."
        elif (first := spellings.setdefault(namespace.lower(), namespace)) != namespace:
            yield where, f"the namespace {namespace} is spelled {first} elsewhere."


def _exclusion_fault(connector: ConnectorConfig, path: str, shape: "_PathsInUse") -> str | None:
    if shape.paths.get(path.lower()) != path and not is_within(path, IDENTITY_MAP):
        return f"there is no field or branch {path}.{did_you_mean(path, shape.paths.values())}"
    identities = [field_of(one) for one in connector.custom.identities]
    if is_within(path, IDENTITY_MAP) or any(is_within(one, path) for one in identities):
        return f"{path} is or holds an identity, which cannot be excluded."
    is_required = path in (*_REQUIRED, *OWN_COLUMNS) or (
        path.endswith(".value") and standard_leaves().get(path) == "number"
    )
    for leaf, field in connector.custom.fields.items():
        # A field that only its branch requires may leave together with that branch.
        with_it = isinstance(field.required, str) and is_within(field_of(field.required), path)
        is_required |= (
            bool(field.required) and not with_it and is_within(leaf.replace("[]", ""), path)
        )
    return (
        f"{path} is or holds a required field, which cannot be excluded." if is_required else None
    )


class _PathsInUse:
    """Tracks the XDM paths in use, to find those that clash.

    Delta and SQL ignore letter case, so two paths may not differ only in it.
    """

    def __init__(self, standard: "_PathsInUse | None" = None) -> None:
        self._standard = standard
        self.paths: dict[str, str] = dict(standard.paths) if standard else {}
        self._steps: dict[str, tuple[str, bool]] = dict(standard._steps) if standard else {}

    def add(self, leaf: str) -> str | None:
        """Adds a field's path, or returns the reason why it clashes with one in use."""
        names = leaf.split(".")
        for count in range(1, len(names) + 1):
            step, is_last = ".".join(names[:count]), count == len(names)
            key = step.replace("[]", "").lower()
            is_standard = bool(self._standard and key in self._standard._steps)
            is_closed = is_standard and (step.endswith("[]") or step == IDENTITY_MAP)
            known = self._steps.setdefault(key, (step, is_last))
            if is_standard and (is_closed or is_last or known != (step, False)):
                return (
                    f"{leaf} clashes with the standard field {known[0]}, which the connector fills."
                    " Use a field under your tenant: _acme.code."
                )
            if known != (step, is_last):
                kind = "field" if known[1] else "branch"
                return f"{leaf} clashes with the custom {kind} {known[0]}."
        self.paths |= with_branches([leaf])
        return None


@cache
def _standard() -> _PathsInUse:
    shape = _PathsInUse()
    for leaf in (*standard_leaves(), *OWN_COLUMNS):
        shape.add(leaf)
    return shape
