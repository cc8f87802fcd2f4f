"""Writes the config's JSON Schema and reference page, and the API's OpenAPI file, from the models.

Run it after changing a setting or an endpoint: `.venv/bin/python scripts/reference.py`.
"""

import copy
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from watcherd.config.model import Config
from watcherd.web.api.openapi import document
from watcherd.web.api_routes import ENDPOINTS

ROOT = Path(__file__).parents[1]
Schema = dict[str, Any]

INTRODUCTION = """\
# Configuration

<!-- Generated from the models by scripts/reference.py. -->

The config is one YAML file, named by `--config` or `WATCHERD_CONFIG`.
[etc/watcherd.yaml](../etc/watcherd.yaml) is a commented example, and
[etc/watcherd.schema.json](../etc/watcherd.schema.json) gives editors completion.

- Relative paths start at the file's folder.
- An unknown key is an error that suggests the nearest name, with the file and line.
- Durations read `90s`, `30m`, `2h`, `7d` or `1h30m`.
- Text stays as it is typed, with or without quotes: `01` is not `1`, nor `1.10` `1.1`.
- In connections, stores, channels, logins and Spark properties, `${NAME}` is an environment
  variable and `${file:PATH}` a file's content. Both are looked up each time that they are used.
  Other paths refuse them.
- The file is UTF-8, of at most 2 MB, 60 levels and 500,000 values.
"""


def generated_files() -> dict[Path, str]:
    schema = Config.model_json_schema()
    return {
        ROOT / "etc" / "watcherd.schema.json": json.dumps(_for_editors(schema), indent=2) + "\n",
        ROOT / "docs" / "openapi.json": json.dumps(document(ENDPOINTS), indent=1) + "\n",
        ROOT / "docs" / "configuration.md": "\n".join([INTRODUCTION, *_sections(schema)]),
    }


def _for_editors(schema: Schema) -> Schema:
    """Gives templates an app's keys, and requires no key that an app may inherit."""
    schema = copy.deepcopy(schema)
    schema["properties"]["templates"]["additionalProperties"] = {"$ref": "#/$defs/AppConfig"}
    for name in ("AppConfig", "AuditConfig", "JoinConfig"):
        del schema["$defs"][name]["required"]
    return schema


def _sections(root: Schema) -> Iterator[str]:
    """One for each model, under every key that leads to it."""
    places: dict[str, list[str]] = {}

    def visit(model: Schema, path: str) -> None:
        for key, field in model.get("properties", {}).items():
            for name, suffix in _models_in(field):
                is_new = name not in places
                places.setdefault(name, []).append(f"{path}{key}{suffix}")
                if is_new:
                    visit(root["$defs"][name], f"{path}{key}{suffix}.")

    visit(root, "")
    yield _table("The top level", root)
    for name, paths in places.items():
        model = root["$defs"][name]
        kind = model.get("properties", {}).get("type", {}).get("const")
        title = ", ".join(f"`{path}`" for path in dict.fromkeys(paths))
        yield _table(f"{title} of type `{kind}`" if kind else title, model)


def _parts(field: Schema) -> list[Schema]:
    return field.get("anyOf") or field.get("oneOf") or []


def _entry(field: Schema) -> Schema | None:
    """The schema of the values of a mapping by name."""
    entries = [*field.get("patternProperties", {}).values(), field.get("additionalProperties")]
    return next((entry for entry in entries if isinstance(entry, dict)), None)


def _models_in(field: Schema, suffix: str = "") -> Iterator[tuple[str, str]]:
    if "$ref" in field:
        yield field["$ref"].rpartition("/")[2], suffix
    for part in _parts(field):
        yield from _models_in(part, suffix)
    if "items" in field:
        yield from _models_in(field["items"], f"{suffix}[]")
    if entry := _entry(field):
        yield from _models_in(entry, f"{suffix}.NAME")


def _table(title: str, model: Schema) -> str:
    rows = [
        f"| `{key}` | {_kind(field)} | {_default(field, key in model.get('required', ()))}"
        f" | {field.get('description', '').replace('|', '&#124;')} |"
        for key, field in model.get("properties", {}).items()
        if "const" not in field
    ]
    heading = [
        f"## {title}",
        "",
        "| key | value | default | meaning |",
        "| --- | --- | --- | --- |",
    ]
    return "\n".join([*heading, *rows, ""])


def _kind(field: Schema) -> str:
    if "enum" in field or "const" in field:
        return ", ".join(f"`{value}`" for value in field.get("enum", [field.get("const")]))
    if "$ref" in field:
        return "section"
    if parts := [part for part in _parts(field) if part.get("type") != "null"]:
        return " or ".join(dict.fromkeys(map(_kind, parts)))
    if field.get("format") in ("date", "path", "span"):
        return str(field["format"]).replace("span", "duration")
    words = {"string": "text", "array": "list", "object": "by name", "boolean": "true or false"}
    return words.get(field.get("type", ""), str(field.get("type", "any")))


def _default(field: Schema, is_required: bool) -> str:
    default = field.get("default")
    if is_required:
        return "required"
    if default is None or default in ("", [], {}):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
