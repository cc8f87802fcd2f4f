"""Converts a field group, in the JSON Schema that Platform exports, to a schema's `fields`."""

from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]

MAX_DEPTH = 30
MAX_FIELDS = 10_000

_LIMITS = {"enum": "enum", "pattern": "pattern", "minimum": "minimum", "maximum": "maximum"}
_LIMITS |= {"minLength": "min_length", "maxLength": "max_length"}
_STANDARD = "https://ns.adobe.com/xdm/", "https://ns.adobe.com/experience/"


def fields_in(export: Any) -> dict[str, Node]:
    """Returns the fields that an export declares, by path.

    An export is one field group, or a list of groups and the data types that they use.
    """
    documents = export if isinstance(export, list) else [export]
    try:
        reader = _Reader({one.get("$id", ""): one for one in documents})
        fields: dict[str, Node] = {}
        for one in documents:
            if one.get("meta:resourceType") not in ("datatypes", "descriptors"):
                fields |= reader.leaves(one, one, "", True, 0)
    except (AttributeError, TypeError):
        raise ValueError("it is not a JSON Schema. Export the field group again.") from None
    if not fields:
        raise ValueError("it declares no field. Expected `properties`, `definitions` or `allOf`.")
    return fields


class _Reader:
    def __init__(self, documents: dict[str, Node]) -> None:
        self._documents = documents
        self._visits = 0

    def leaves(
        self, node: Node, home: Node, path: str, required: bool | str, depth: int
    ) -> Iterator[tuple[str, Node]]:
        """Yields the path and settings of each field at or below a node.

        `home` is the node's document. `required` is true, false, or the branch whose presence
        requires this node.
        """
        parts = list(self._parts(node, home, path, depth))
        merged = {key: value for part, _ in reversed(parts) for key, value in part.items()}
        kind = merged.get("type", "object")
        if merged.get("meta:xdmType") == "map":
            yield path, {"type": "map", "required": required}
        elif kind == "array":
            holder = next((own for part, own in parts if "items" in part), home)
            items = merged.get("items", {"type": "string"})
            yield from self.leaves(items, holder, f"{path}[]", required, depth + 1)
        elif kind == "object":
            needed = {name for part, _ in parts for name in part.get("required", ())}
            holder_rule = path if required is False or path.endswith("[]") else required
            for part, own in parts:
                for name, child in part.get("properties", {}).items():
                    inner = f"{path}.{_ingested(name)}".lstrip(".")
                    rule = name in needed and holder_rule
                    yield from self.leaves(child, own, inner, rule, depth + 1)
        else:
            kind = merged["format"] if merged.get("format") in ("date", "date-time") else kind
            limits = {ours: merged[theirs] for theirs, ours in _LIMITS.items() if theirs in merged}
            yield path, {"type": kind, "required": required, **limits}

    def _parts(self, node: Node, home: Node, path: str, depth: int) -> Iterator[tuple[Node, Node]]:
        """Yields the node and all that it includes, each with the document that it is in."""
        self._visits += 1
        if depth > MAX_DEPTH or self._visits > 5 * MAX_FIELDS:
            raise ValueError(
                f"it is over {MAX_DEPTH} levels deep or has over {MAX_FIELDS:,} fields."
                " Does it refer to itself?"
            )
        yield node, home
        included = list(node.get("allOf", ()))
        if node is home and not included and "properties" not in node:
            included = list(node.get("definitions", {}).values())
        for part in included:
            yield from self._parts(part, home, path, depth + 1)
        # At the top level, references to Adobe's own class and groups are skipped: those are the
        # standard fields.
        if "$ref" in node and (path or not node["$ref"].startswith(_STANDARD)):
            yield from self._parts(*self._follow(node["$ref"], home), path, depth + 1)

    def _follow(self, reference: str, home: Node) -> tuple[Node, Node]:
        address, _, pointer = reference.partition("#")
        try:
            node = home = self._documents[address] if address else home
            for key in pointer.split("/")[1:]:
                node = node[key.replace("~1", "/").replace("~0", "~")]
        except KeyError:
            raise ValueError(
                f"it refers to {reference}, which it does not hold."
                " Export it with its references resolved."
            ) from None
        return node, home


def _ingested(name: str) -> str:
    return "_id" if name == "@id" else name.removeprefix("xdm:")
