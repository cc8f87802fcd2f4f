"""Turns the config's text into data, within limits, and never quotes a line in a fault."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from watcherd.errors import ConfigError

MAX_VALUES = 500_000  # with aliases written out
MAX_DEPTH = 60
ODD_SPACES = "\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u3000"  # YAML takes them for letters


class _AsTyped(SafeConstructor):
    """Builds YAML values, keeping as text any number that would not read back as it was typed.

    That protects a folder `01`, a version `1.10` or a password `12e3`.
    """

    def number_or_text(self, node: ScalarNode) -> object:
        number = SafeConstructor.yaml_constructors[str(node.tag)](self, node)
        return number if str(number) == node.value else node.value

    def flatten_mapping(self, node: MappingNode) -> None:
        """Merges `<<` keys, and strips no-break spaces from the ends of unquoted values."""
        super().flatten_mapping(node)
        for _, value in node.value:
            for one in value.value if isinstance(value, SequenceNode) else [value]:
                if isinstance(one, ScalarNode) and not one.style:
                    one.value = one.value.strip(f" {ODD_SPACES}") or one.value


for _kind in ("int", "float"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_kind}", _AsTyped.number_or_text)


def yaml_reader(max_depth: int = MAX_DEPTH) -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.max_depth = _AsTyped, max_depth
    yaml.composer.warn_double_anchors = False  # its warning quotes the line, which may be secret
    return yaml


def parse_yaml(text: str, path: Path) -> Any:
    try:
        data = yaml_reader().load(text)
    except MarkedYAMLError as error:
        # The library's own text quotes the line, which may hold a password.
        mark = error.problem_mark or error.context_mark
        raise ConfigError(f"{path}:{mark.line + 1}: {_yaml_problem(error)}") from None
    except (YAMLError, ValueError) as error:
        raise ConfigError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    # Ruamel.yaml raises these on some bad input.
    except (LookupError, TypeError, AssertionError, AttributeError):
        raise ConfigError(
            f"{path}: not valid YAML. Quote text that starts with !!, % or {{{{."
        ) from None
    if not isinstance(data, dict):
        raise ConfigError(f"{path}:1: expected sections such as `watchers:`. Try watcherctl init.")
    if _too_many_values(data):
        raise ConfigError(f"{path}: its aliases expand to more than {MAX_VALUES:,} values.")
    return data


def _yaml_problem(error: MarkedYAMLError) -> str:
    problem = str(error.problem)
    if isinstance(error, DuplicateKeyError):
        return f"{problem.partition(' with value')[0]}. Keep one of the two."
    if "'\\t'" in problem:
        return "a tab is not allowed here. Indent with spaces."
    if isinstance(error, MaxDepthExceededError):
        return f"nested more than {MAX_DEPTH} levels deep."
    if "alias" in problem or "tag" in problem:
        return "text that starts with * or ! needs quotes around it."
    return f"not valid YAML: {problem}. Check the indentation, and quote text with : # {{ or *."


def _too_many_values(data: object) -> bool:
    unvisited, count = [data], 0
    while unvisited and count <= MAX_VALUES:
        value = unvisited.pop()
        if isinstance(value, dict | list):
            count += len(value)
            unvisited.extend(value.values() if isinstance(value, dict) else value)
    return count > MAX_VALUES
