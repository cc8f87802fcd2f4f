"""Reads the config file, and reports each fault with its line."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from watcherd.config.file.templates import Templates, Written
from watcherd.config.model import Config, EditedConfig
from watcherd.config.problems import Fault, FaultsError, Where
from watcherd.config.rules.references import broken_references
from watcherd.config.sections.apps import AppConfig
from watcherd.config.values import UnknownKeyError
from watcherd.config.yaml_text import ODD_SPACES, parse_yaml, yaml_reader
from watcherd.contract.publish import Engine
from watcherd.errors import ConfigError
from watcherd.text.wording import did_you_mean, listed

MAX_BYTES = 2_000_000
MAX_FAULTS_SHOWN = 20

OnPath = Callable[[Path], object]  # is told each local path in the config, before it is read

_ODD, _KEY = f"[{ODD_SPACES}]", r"[\w.-]{1,100}"
# Matches a no-break space in a line's indentation, or around one of its keys. One inside a value
# may be intended.
_PASTED_SPACE = re.compile(
    rf"^(?:[ -]{{0,200}}|[^#'\"\n]{{0,500}}[{{,] ?(?={_ODD}?{_KEY}{_ODD}?:))"
    rf"(?:{_ODD}|{_KEY}(?: ?{_ODD}+ ?:|:{_ODD}|: +{_ODD}[ {ODD_SPACES}]*(?:#|$)))",
    re.MULTILINE,
)
_SETTINGS = "expected `key: value` settings here."
# Our wording for pydantic's errors, by their type.
_EXPECTED = {
    **dict.fromkeys(("model_type", "dict_type", "model_attributes_type"), _SETTINGS),
    **dict.fromkeys(("bool_type", "bool_parsing"), "expected true or false."),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "expected a whole number."),
    **dict.fromkeys(("float_type", "float_parsing"), "expected a number, such as 0.5."),
    **dict.fromkeys(("list_type", "tuple_type"), "expected a list, such as [a, b]."),
    "string_type": "expected text. Put quotes around it.",
}
# Advice for a list that is given in place of one value, by section and key.
_ONE_EACH = {
    ("apps", "watcher"): "An app loads one watcher: add an app for each, with its own prefix.",
    ("apps", "store"): "An app writes to one store: add an app for each, or `publish` its tables.",
    ("watchers", "report_suite"): "A watcher follows one report suite: add a watcher for each.",
    ("watchers", "path"): "A watcher polls one folder, with its sub-folders: name their parent.",
}


def load_config(path: Path, on_path: OnPath | None = None) -> EditedConfig:
    text = read_config_file(path).decode("utf-8-sig")
    return parse_config(re.sub(r"\r\n?", "\n", text), path, on_path=on_path)


def read_config_file(path: Path) -> bytes:
    """Reads the file's bytes, which are known to be UTF-8."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is larger than {MAX_BYTES:,} bytes. Is it the config file?")
        content = path.read_bytes()
        content.decode()
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return content


def parse_config(
    text: str, path: Path, data: dict[str, Any] | None = None, on_path: OnPath | None = None
) -> EditedConfig:
    """Parses and checks a config's text. `data` is its YAML, if that is parsed already.

    `path` is where the text is, or will be, saved: relative paths start at its folder.
    """
    try:
        return checked_config(data or parse_yaml(text, path), path, text, on_path)
    except ConfigError as error:
        if not (space := _PASTED_SPACE.search(text)):
            raise
        line = text.count("\n", 0, space.end()) + 1
        # The YAML parser fails only on a later line, so its own message would mislead.
        others = "" if "not valid YAML" in str(error) else f"\n{error}"
        raise ConfigError(
            f"{path}:{line}: a no-break space, as in text copied from a web page, is no space to"
            f" YAML. Type plain ones in their place.{others}"
        ) from None


def checked_config(
    data: dict[str, Any], path: Path, text: str | None = None, on_path: OnPath | None = None
) -> EditedConfig:
    """Resolves templates, and checks the settings.

    Given the file's text, it raises `ConfigError` with each fault's line. Otherwise it raises
    `FaultsError`, with the faults' keys in the resolved settings.
    """
    context = {"folder": path.absolute().parent, "path": path.absolute(), "check_path": on_path}
    resolved: dict[tuple[str, str], Written] = {}
    try:
        resolved = Templates(data).resolve_all()
        whole = dict(data)
        for (section, name), entry in resolved.items():
            whole[section] = whole[section] | {name: entry.plain()}
        config = Config.model_validate(whole, context=context)
        if not (faults := broken_references(config) or list(_template_faults(config, context))):
            return EditedConfig(config)
    except ValidationError as error:
        faults = faults_in(error)
    except FaultsError as error:
        faults = error.faults
    if text is None:
        raise FaultsError(faults)
    raise _located(_as_written(faults, resolved), text, path)


def faults_in(error: ValidationError, where: Where = ()) -> list[Fault]:
    """Puts a model's errors in our own words. `where` leads to the model."""
    return [_fault({**one, "loc": (*where, *one["loc"])}) for one in error.errors()]


def _template_faults(config: Config, context: Mapping[str, object]) -> Iterator[Fault]:
    """Checks templates' keys and single values, which no app may inherit yet.

    A rule that spans settings is left to the apps, since a template is only part of one.
    """
    for name, settings in config.templates.items():
        try:
            AppConfig.model_validate(settings, context=context)
        except ValidationError as error:
            for details, fault in zip(
                error.errors(), faults_in(error, ("templates", name)), strict=True
            ):
                is_unknown = isinstance(details.get("ctx", {}).get("error"), UnknownKeyError)
                spans = isinstance(details["input"], dict) or "thresholds" in details["loc"]
                if is_unknown or not spans:
                    yield fault


def _as_written(
    faults: Iterable[Fault], resolved: Mapping[tuple[str, str], Written]
) -> Iterator[Fault]:
    """Moves each fault to where its setting is written. One in a template is told once."""
    by_keys: dict[Where, Written] = {
        (section, str(name)): one for (section, name), one in resolved.items()
    }
    heirs: dict[Fault, list[str]] = {}
    for where, message in faults:
        keys = tuple(map(str, where[:2]))
        origin = by_keys[keys].origin(where[2:]) if keys in by_keys else where
        names = heirs.setdefault((origin, message), [])
        if keys[:1] == ("apps",) and origin[:1] == ("templates",):
            names.append(keys[1])
    for (where, message), names in heirs.items():
        yield where, message + (f" Inherited by {listed(names)}." if names else "")


def _fault(details: ErrorDetails) -> Fault:
    where, cause = details["loc"], details.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        return (*where, str(cause.key)), str(cause)
    if details["type"] == "missing":
        return where[:-1], f"'{where[-1]}' is required."
    if details["type"] == "union_tag_not_found":
        return where, "'type' is required."
    if details["type"] == "union_tag_invalid":
        return (*where, "type"), _unknown_type(
            details["ctx"]["tag"], details["ctx"]["expected_tags"]
        )
    if details["type"] in ("string_type", "int_type", "path_type", "literal_error"):
        if isinstance(details["input"], list):
            advice = _ONE_EACH.get(
                (str(where[0]), str(where[-1])), "Put quotes around text with [."
            )
            return where, f"expected one value, not a list. {advice}"
        if isinstance(details["input"], dict):
            return where, "expected one value, not settings. Put quotes around text with : or {."
        if details["input"] is None:
            return where, "it has no value. Give it one, or remove the key."
    if details["type"] == "literal_error":
        return where, f"expected {details['ctx']['expected']}."
    return where, str(cause or _EXPECTED.get(details["type"], details["msg"]))


def _unknown_type(given: str, expected: str) -> str:
    known = re.findall(r"\w+", expected)
    hint = did_you_mean(given, known)
    if given in get_args(Engine):
        hint = (
            f" It reads the tables in place, with no connection: watcherctl ddl APP --for {given}."
        )
    return f"there is no type '{given}'.{hint} The types are: {', '.join(known)}."


def _located(faults: Iterable[Fault], text: str, path: Path) -> ConfigError:
    root = yaml_reader().compose(text)
    lines = []
    for where, message in faults:
        line, keys = _find(root, where)
        lines.append(f"{path}:{line}: {'.'.join(keys)}{': ' if keys else ''}{message}")
    return ConfigError("\n".join(list(dict.fromkeys(lines))[:MAX_FAULTS_SHOWN]))


def _find(node: Node, where: Where) -> tuple[int, list[str]]:
    """Follows a fault's path through the YAML, and returns the last line and the keys found.

    Parts that are not in the file, such as those that pydantic adds, are skipped.
    """
    line, keys = 1, []
    for part in where:
        children = {}
        if isinstance(node, MappingNode):
            children = {str(key.value): (key, value) for key, value in node.value}
        elif isinstance(node, SequenceNode):
            children = {str(index): (item, item) for index, item in enumerate(node.value)}
        if str(part) in children:
            start, node = children[str(part)]
            line = start.start_mark.line + 1
            keys.append(str(part))
    return line, keys
