"""Merges templates into the apps that extend them, and remembers where each setting is written.

It works on the file's plain data, before any model sees it. A value of the wrong shape is passed
on as it is, so that the models report it.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from pydantic import ValidationError

from watcherd.config.problems import Fault, FaultsError, Where, no_such
from watcherd.config.sections.filters import FilterConfig
from watcherd.config.sections.privacy import PrivacyConfig
from watcherd.contract.privacy import with_copies
from watcherd.text.wording import did_you_mean, listed

MAX_LEVELS = 10

# Lists that add up, by how an item is named. Any other list replaces the inherited one.
_NAMING_KEYS = {"mapping": "name", "joins": "alias"}
_FILTERS = ("filters", "include_rows")
_COLUMNS = ("drop", "hash")  # in any letter case
_ADDED_UP = {*_NAMING_KEYS, *_FILTERS, *_COLUMNS, "tags", "exclude_columns"}
# Settings whose members are replaced whole, as a mix of two would mean what nobody wrote.
_OF_WHOLE_MEMBERS = {
    *(("segments",), ("metrics",), ("classifications",), ("connector", "mapping")),
    *(("connector", "schema", "fields"), ("connector", "profile", "include_rows")),
}
_WHOLE = {("audit", "source"), ("audit", "breakdowns")}
_NOT_INHERITED = ("extends", "without")


@dataclass(frozen=True)
class Written:
    """Holds a value with the keys that lead to it in the file. Its members are `Written` too."""

    value: Any
    where: Where

    @classmethod
    def at(cls, where: Where, value: Any) -> "Written":
        if isinstance(value, dict):
            value = {key: cls.at((*where, key), inner) for key, inner in value.items()}
        elif isinstance(value, list):
            value = [cls.at((*where, index), item) for index, item in enumerate(value)]
        return cls(value, where)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: inner.plain() for key, inner in self.value.items()}
        return [one.plain() for one in self.value] if isinstance(self.value, list) else self.value

    def sources(self) -> list[str]:
        """Names the templates and the app that wrote this value, or none if only the app did."""
        places = dict.fromkeys(self._leaves())
        is_inherited = any(section == "templates" for section, _ in places)
        return [str(name) for _, name in places] if is_inherited else []

    def _leaves(self) -> Iterator[Where]:
        members = self.value.values() if isinstance(self.value, dict) else self.value
        if self.value and isinstance(self.value, dict | list):
            yield from (place for member in members for place in member._leaves())
        else:
            yield self.where[:2]

    def origin(self, keys: Where) -> Where:
        """Says where in the file the setting at those keys is written."""
        if not keys:
            return self.where
        members = dict(enumerate(self.value)) if isinstance(self.value, list) else self.value
        for key, inner in members.items() if isinstance(members, dict) else ():
            if _folded(key) == _folded(keys[0]):
                return tuple(inner.origin(keys[1:]))
        return self.origin(keys[1:])  # pydantic adds parts that are not in the file


class Templates:
    """Resolves the apps and templates of one config file. It raises `FaultsError`."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = data
        self._templates = {str(name): one for name, one in entries(data, "templates").items()}

    def resolve_all(self) -> dict[tuple[str, str], Written]:
        """Resolves each template, and each app that extends one, by section and name."""
        resolved, faults = {}, list[Fault]()
        for section in ("templates", "apps"):
            for name, own in entries(self._data, section).items():
                if section == "templates" and not isinstance(own, dict | None):
                    faults.append(((section, name), "expected `key: value` settings here."))
                elif section == "templates" or any(key in _settings(own) for key in _NOT_INHERITED):
                    try:
                        resolved[section, name] = self.resolve((section, name), own)
                    except FaultsError as error:
                        faults += error.faults
        if faults:
            raise FaultsError(faults)
        return resolved

    def resolve(self, where: Where, own: Any) -> Written:
        """Merges an app's or a template's own settings over those that it inherits."""
        inherited = self.inherited(where, own)
        for index, path in enumerate(_names((*where, "without"), _settings(own))):
            try:
                inherited = _without(inherited, path, ())
            except ValueError as error:
                raise FaultsError([((*where, "without", index), f"{path}: {error}")]) from None
        return _layered(inherited, Written.at(where, _settings(own)))

    def inherited(self, where: Where, own: Any) -> Written:
        """Merges the templates that an entry extends, each after those that it extends itself.

        A template's `without` applies only to the templates that it extends.
        """
        layers: dict[str, Written] = {}
        for name in self.ancestors(where, own):
            at, settings = ("templates", name), _settings(self._templates[name])
            for path in _names((*at, "without"), settings):
                for ancestor in self.ancestors(at, settings):
                    with suppress(ValueError):  # this one does not have it
                        layers[ancestor] = _without(layers[ancestor], path, ())
            shared = {key: one for key, one in settings.items() if key not in _NOT_INHERITED}
            layers[name] = Written.at(at, shared)
        return reduce(_layered, layers.values(), Written({}, where))

    def heirs(self, template: str) -> list[str]:
        """Lists the apps that extend a template, directly or not."""
        apps = entries(self._data, "apps").items()
        return [str(name) for name, own in apps if template in self.ancestors(("apps", name), own)]

    def ancestors(self, where: Where, own: Any) -> list[str]:
        """Lists the templates that an entry extends, directly or not, the weakest first."""
        found: list[str] = []

        def visit(at: Where, settings: Any, trail: tuple[str, ...]) -> None:
            for name in _names(key := (*at, "extends"), _settings(settings)):
                if name not in self._templates:
                    raise FaultsError([(key, no_such("template", name, self._templates))])
                if name in trail:
                    raise _cycle(trail[trail.index(name) :])
                if len(trail) >= MAX_LEVELS:
                    raise FaultsError([(key, f"templates go at most {MAX_LEVELS} levels deep.")])
                if name not in found:
                    visit(("templates", name), self._templates[name], (*trail, name))
                    found.append(name)

        visit(where, own, ())
        return found


def entries(data: Mapping[str, Any], section: str) -> dict[Any, Any]:
    """Gives a top-level section's entries by name, or none if it is absent or malformed."""
    return _settings(data.get(section))


def _settings(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def _names(where: Where, settings: Mapping[Any, Any]) -> list[str]:
    value = settings.get(where[-1])
    names = value if isinstance(value, list) else [] if value is None else [value]
    if not all(isinstance(name, str | int | float) for name in names):
        raise FaultsError([(where, "expected a name, or a list such as [a, b].")])
    return [str(name).strip() for name in names]


def _cycle(names: tuple[str, ...]) -> FaultsError:
    start = names.index(min(names))  # so that it is told once, whichever template led to it
    chain = " -> ".join([*names[start:], *names[: start + 1]])
    return FaultsError([(("templates", min(names), "extends"), f"a cycle: {chain}.")])


def _layered(inherited: Written, own: Written) -> Written:
    merged = _merged(inherited, own, ())
    if "privacy" not in inherited.value or "privacy" not in own.value:
        return merged
    privacy = _strictest(inherited.value["privacy"], merged.value["privacy"], own.value["privacy"])
    return replace(merged, value=merged.value | {"privacy": privacy})


def _merged(inherited: Written, own: Written, path: Where) -> Written:
    if own.value is None:  # a key with nothing under it
        return inherited
    if _is_process(path):
        inherited, own = _spelled_out(inherited), _spelled_out(own)
    elif own.value is True and path in (("connector",), ("connector", "profile")):
        return inherited if isinstance(inherited.value, dict) else own
    if path in _WHOLE or path[:-1] in _OF_WHOLE_MEMBERS or path[-2:-1] == ("filters",):
        return own
    ours, theirs = _members(own, path), _members(inherited, path)
    if ours is None or theirs is None or isinstance(own.value, dict) != _is_section(inherited):
        return own
    members = list(theirs)
    places = {name: index for index, (name, _, _) in enumerate(theirs)}
    for name, key, value in ours:
        # A name is matched once, so that one which the app repeats is still reported.
        if (index := places.pop(name, None)) is None:
            members.append((name, key, value))
        else:
            members[index] = name, key, _merged(theirs[index][2], value, (*path, name))
    return _holding(own, members)


_Member = tuple[str, Any, Written]  # its name for matching, its key as written, its value


def _members(holder: Written, path: Where) -> list[_Member] | None:
    """Lists the members of a section, or of a list that adds up. Any other value has none."""
    if isinstance(holder.value, dict):
        prefix = "tb_" if path == ("retention",) else ""
        return [(_folded(k).removeprefix(prefix), k, one) for k, one in holder.value.items()]
    if not path or path[-1] not in _ADDED_UP or not isinstance(holder.value, list | str):
        return None
    items = holder.value if isinstance(holder.value, list) else [holder]
    return [(_name_of(item.plain(), path), None, item) for item in items]


def _holding(holder: Written, members: list[_Member]) -> Written:
    if _is_section(holder):
        return replace(holder, value={key: value for _, key, value in members})
    return replace(holder, value=[value for _, _, value in members])


def _name_of(item: Any, path: Where) -> str:
    """Names a list's item. A filter with no name goes by its SQL, in which letter case counts."""
    kind = str(path[-1])
    if kind in _FILTERS:
        with suppress(ValidationError):
            found = FilterConfig.model_validate(item)
            return _folded(found.name) if found.name else found.reason
    key = "target" if path == ("connector", "mapping") else _NAMING_KEYS.get(kind, "name")
    if (name := _settings(item).get(key)) is not None:
        return _folded(name)
    return _folded(item) if kind in _COLUMNS else str(item).strip()


def _without(inherited: Written, dotted: str, path: Where) -> Written:
    """Removes the setting or item at a path such as `event.mapping.cust_field2`."""
    if not path and _folded(dotted).partition(".")[0] == "privacy":
        raise ValueError("privacy cannot be left out. Extend a template that does not have it.")
    inherited = _spelled_out(inherited) if _is_process(path) else inherited
    members = _members(inherited, path) or []
    names = [str(name if key is None else key) for name, key, _ in members]
    for index, name in enumerate(names):
        if _folded(dotted) == _folded(name):
            return _holding(inherited, members[:index] + members[index + 1 :])
    for index, name in enumerate(names):
        if dotted.lower().startswith(f"{name.lower()}."):
            folded, key, value = members[index]
            members[index] = folded, key, _without(value, dotted[len(name) + 1 :], (*path, name))
            return _holding(inherited, members)
    hint = did_you_mean(dotted.partition(".")[0], names)
    advice = f"{hint} If not, remove" if hint else " Remove"
    raise ValueError(
        f"no template that it extends has '{dotted}' there.{advice} it from `without`."
    )


def _strictest(inherited: Written, merged: Written, own: Written) -> Written:
    """Lets a drop replace an inherited hash, and refuses a hash that would undo a drop."""
    if not (_is_section(inherited) and _is_section(merged) and _is_section(own)):
        return merged
    dropped = {copy for name, _, _ in _columns(own, "drop") for copy in with_copies(name)}
    hashes = [
        one
        for one in _columns(merged, "hash")
        if one[0] not in dropped or one in _columns(own, "hash")
    ]
    if hashes != _columns(merged, "hash"):
        kept = _holding(merged.value["hash"], hashes)
        merged = replace(merged, value=merged.value | {"hash": kept})
    with suppress(ValidationError):  # the app's own check reports that
        hashed = {name for name, _, _ in _columns(own, "hash")}
        before = _dropped(inherited)
        if exposed := sorted(before & hashed or before - _dropped(merged)):
            text = f"a template drops {listed(exposed)}, and a hash would keep more. Remove it."
            raise FaultsError([((*own.where, "hash"), text)])
    return merged


def _columns(privacy: Written, key: str) -> list[_Member]:
    return _members(privacy.value.get(key, Written([], ())), ("privacy", key)) or []


def _dropped(privacy: Written) -> set[str]:
    # A template may leave the key to its apps.
    settings = PrivacyConfig.model_validate(privacy.plain() | {"key": "${KEY}"})
    return set(settings.dropped_columns)


def _spelled_out(process: Written) -> Written:
    if isinstance(process.value, bool):
        return replace(process, value={"enabled": process})
    return process


def _is_process(path: Where) -> bool:
    return path in (("event",), ("product",), ("session",), ("visitor",))


def _is_section(one: Written) -> bool:
    return isinstance(one.value, dict)


def _folded(key: object) -> str:
    return str(key).strip().lower()
