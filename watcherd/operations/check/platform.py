"""Compares what a target would send to Experience Platform with its datasets' schemas.

It also saves the fields of a dataset that a connector takes its schema from. No run does either.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from watcherd.clients.platform import Platform, PlatformError, tag
from watcherd.config.file.loading import load_config
from watcherd.config.model import Config
from watcherd.config.sections.connector import ConnectorConfig
from watcherd.config.sections.field_groups import Node, fields_in
from watcherd.config.sections.xdm_schema import FieldConfig, Namespace, XdmPath, fetched_file
from watcherd.contract.access import PlatformAccess
from watcherd.contract.platform import PlatformDataset
from watcherd.contract.publish import PlatformTarget
from watcherd.contract.xdm import IDENTITY_MAP, field_of, is_within, standard_leaves, with_branches
from watcherd.errors import ConfigError, WatcherdError
from watcherd.operations.apps.expressions import check_expressions
from watcherd.operations.check.parts import Verdict
from watcherd.runs.spark.targets import publish_spec, target_credentials
from watcherd.text.wording import counted, did_you_mean, listed

# A conflict makes Platform refuse or misread events. A warning may lose a value.
Finding = tuple[Literal["conflict", "warning", "note"], str]

_EVENT_CLASS = "https://ns.adobe.com/xdm/context/experienceevent"
_XDM_TYPES = {  # by Spark's name
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), "integer"),
    **dict.fromkeys(("float", "double", "decimal"), "number"),
    **dict.fromkeys(("timestamp", "timestamp_ntz"), "date-time"),
    "binary": "string",
}


@dataclass(frozen=True)
class Identity:
    namespace: str | None  # its code, or None if the descriptor gives only its number
    is_primary: bool


@dataclass(frozen=True)
class Schema:
    """What Platform says of one dataset."""

    is_in_profile: bool
    is_of_events: bool
    leaves: dict[str, Node]
    identities: dict[str, Identity]  # by path, without `[]`


async def check_platform(config: Config, app: str, name: str) -> Verdict:
    publish = publish_spec(config, app, name)
    target, connector = publish.target, config.apps[app].connector
    assert isinstance(target, PlatformTarget) and connector
    access = (await target_credentials(config, [publish])).targets[target.connection]
    assert isinstance(access, PlatformAccess)
    schemas = {one.id: await asyncio.to_thread(_fetch, access, one.id) for one in target.datasets}
    findings: list[Finding] = []
    if (source := connector.custom.dataset or "") in schemas:
        # Not in a thread: the check of another app may save or read the same file.
        findings += _save_fields(config, app, source, schemas[source])
        config = load_config(config.path)
        connector = config.app(app).connector or connector
    sent = await _sent_leaves(config, app, connector)
    if sent is None:
        findings.append(("warning", f"Fields are not compared until 'app {app}' is fully checked."))
    for dataset in target.datasets:
        found = _compare(dataset, schemas[dataset.id], connector, sent)
        findings += [(kind, f"{dataset.id}: {text}") for kind, text in found]
    details = [
        text for kind in ("conflict", "warning", "note") for k, text in findings if k == kind
    ]
    if conflicts := sum(kind == "conflict" for kind, _ in findings):
        return Verdict("failed", f"{counted(conflicts, 'conflict')} with Platform", details)
    if any(kind == "warning" for kind, _ in findings):
        return Verdict("warning", "Platform may not take all that it is sent", details)
    fields = counted(len(sent or ()), "field")
    return Verdict("ok", f"its {fields} fit the schema of {listed(list(schemas))}", details)


def _save_fields(config: Config, app: str, dataset: str, schema: Schema) -> list[Finding]:
    """Saves a dataset's fields beside the config, unless the config would not load with them."""
    path = fetched_file(config.path.parent, dataset)
    content = (json.dumps(_custom_part(schema), indent=2, sort_keys=True) + "\n").encode()
    if (before := path.read_bytes() if path.exists() else None) == content:
        return []
    try:
        _write(path, content)
    except OSError as error:
        text = (
            f"The fields of dataset {dataset} cannot be saved in {path}: {error.strerror}. Make"
            f" {path.parent} a folder that this user may write to, and check again."
        )
        if before is None:
            raise WatcherdError(text) from None
        return [("warning", f"The schema has changed. {text}")]
    try:
        load_config(config.path)
    except ConfigError as error:
        if before is None:
            path.unlink()
        else:
            _write(path, before)
        return [("conflict", f"{dataset}: its fields do not fit, and are not saved. {error}")]
    return [("note", f"Its fields are saved in {path}. Then deploy '{app}'.")]


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    (draft := path.with_suffix(".new")).write_bytes(content)
    draft.replace(path)


def _fetch(access: PlatformAccess, dataset: str) -> Schema:
    try:
        with closing(Platform(access)) as platform:
            record = platform.dataset(dataset)
            if not (schema_id := (record.get("schemaRef") or {}).get("id")):
                raise WatcherdError(f"Dataset {dataset} has no XDM schema.")
            schema, descriptors = platform.schema(schema_id), list(platform.descriptors(schema_id))
        leaves = fields_in(schema)
    except PlatformError as error:
        raise WatcherdError(str(error)) from None
    except ValueError as error:
        raise WatcherdError(f"The schema of dataset {dataset} cannot be read: {error}") from None
    return Schema(
        is_in_profile="enabled:true" in tag(record, "unifiedProfile"),
        is_of_events=schema.get("meta:class", _EVENT_CLASS) == _EVENT_CLASS,
        leaves=leaves,
        identities={
            _dotted(one["xdm:sourceProperty"]): Identity(
                None if one.get("xdm:property") == "xdm:id" else one.get("xdm:namespace"),
                bool(one.get("xdm:isPrimary")),
            )
            for one in descriptors
            if one.get("@type") == "xdm:descriptorIdentity"
        },
    )


def _dotted(pointer: str) -> str:
    steps = pointer.strip("/").split("/")
    return ".".join(step.removeprefix("xdm:").removesuffix("[*]") for step in steps)


def _custom_part(schema: Schema) -> dict[str, Any]:
    """Returns the tenant's fields and identities, as far as a connector's schema can say them."""
    fields, identities = {}, {}
    for leaf, settings in schema.leaves.items():
        is_tenants = leaf.startswith("_") and "." in leaf and not is_within(leaf, "_experience")
        if is_tenants and _is_valid(XdmPath, leaf):
            bare = {key: settings[key] for key in ("type", "required")}
            fields[leaf] = settings if _is_valid(FieldConfig, settings) else bare
            identity = schema.identities.get(_bare(leaf))
            if identity and "[]." not in leaf and _is_valid(Namespace, identity.namespace):
                identities[leaf] = identity.namespace
    return {"fields": fields, "identities": identities}


def _is_valid(kind: Any, value: object) -> bool:
    try:
        TypeAdapter(kind).validate_python(value)
    except ValidationError:
        return False
    return True


async def _sent_leaves(
    config: Config, app: str, connector: ConnectorConfig
) -> dict[str, str] | None:
    """Gives the XDM type of each leaf that the connector fills, or None if that is not known."""
    found = await check_expressions(config, app)
    if not found.standard_leaves:
        return None
    mapped = [entry.target for entry in connector.mapping]
    custom = {
        leaf: kind.partition("(")[0].partition("<")[0]
        for leaf, kind in found.types["connector"].items()
        if any(is_within(leaf, target) for target in mapped)
    }
    standard = {leaf: standard_leaves()[leaf] for leaf in found.standard_leaves}
    return standard | {leaf: _XDM_TYPES.get(kind, kind) for leaf, kind in custom.items()}


def _compare(
    dataset: PlatformDataset,
    schema: Schema,
    connector: ConnectorConfig,
    sent: Mapping[str, str] | None,
) -> Iterator[Finding]:
    if not schema.is_of_events:
        yield "conflict", "its schema's class is not XDM ExperienceEvent."
    if dataset.is_profile and not schema.is_in_profile:
        yield "conflict", "it is not enabled for profile, so no event would reach a profile."
    if schema.is_in_profile and not dataset.is_profile:
        yield (
            "conflict",
            "it is enabled for profile, which would get history and every event, past its limits."
            " Use it as profile_dataset.",
        )
    if sent is not None:
        excluded = (
            connector.profile.exclude_columns if dataset.is_profile and connector.profile else ()
        )
        own = {
            leaf: kind
            for leaf, kind in sent.items()
            if not any(is_within(_bare(leaf), _bare(path)) for path in excluded)
        }
        yield from _field_findings(own, schema.leaves)
        yield from _identity_findings(own, connector.custom.identities, schema.identities)


def _field_findings(sent: Mapping[str, str], theirs: Mapping[str, Node]) -> Iterator[Finding]:
    by_path, branches = {_bare(leaf): leaf for leaf in theirs}, with_branches(theirs)
    lacking = defaultdict(list)  # standard leaves, by the highest branch that the schema lacks
    for leaf, kind in sent.items():
        other = by_path.get(_bare(leaf))
        if is_within(leaf, IDENTITY_MAP) and IDENTITY_MAP in branches.values():
            continue
        if other:
            wanted = theirs[other]["type"]
            if other != leaf or (kind != wanted and (kind, wanted) != ("integer", "number")):
                yield "conflict", f"{_typed(leaf, kind)} here, but {_typed(other, wanted)} there."
        elif _bare(leaf) in branches.values():
            yield "conflict", f"{_typed(leaf, kind)} here, but an object there."
        elif leaf in standard_leaves():
            above = with_branches([leaf]).values()
            lacking[min((p for p in above if branches.get(p.lower()) != p), key=len)].append(leaf)
        else:
            near = (path for path in by_path if path.partition(".")[0] == leaf.partition(".")[0])
            yield "conflict", f"the schema lacks {leaf}.{did_you_mean(_bare(leaf), near)}"
    for branch, leaves in lacking.items():
        what = leaves[0] if len(leaves) == 1 else f"{branch}, with {len(leaves):,} fields"
        yield "warning", f"the schema lacks the standard {what}. Add its field group."
    filled = set(with_branches(sent).values())
    for leaf, settings in theirs.items():
        rule = settings["required"]
        if rule and _bare(leaf) not in filled and (rule is True or _bare(rule) in filled):
            yield "conflict", f"the schema requires {leaf}, which nothing fills."


def _identity_findings(
    sent: Mapping[str, str], declared: Mapping[str, str], theirs: Mapping[str, Identity]
) -> Iterator[Finding]:
    ours, filled = {field_of(path): code for path, code in declared.items()}, set(map(_bare, sent))
    for path, identity in theirs.items():
        code = ours.get(path)
        if identity.is_primary:
            yield (
                "conflict",
                f"{path} is its primary identity, but each event has its own in identityMap.",
            )
        elif code and identity.namespace and code.lower() != identity.namespace.lower():
            yield "conflict", f"{path} is of namespace {code} here, but {identity.namespace} there."
        elif not code and path in filled and path not in standard_leaves():
            yield "warning", f"{path} is an identity there, but not under `identities` here."
        elif path not in filled:
            yield "note", f"{path} is an identity there, which nothing fills."
    for path in sorted(ours.keys() - theirs.keys()):
        yield "note", f"{path} has no identity descriptor, so it counts only through identityMap."


def _typed(leaf: str, kind: str) -> str:
    return f"{leaf} is {'an array of ' * leaf.endswith('[]')}{kind}"


def _bare(leaf: str) -> str:
    return leaf.replace("[]", "")
