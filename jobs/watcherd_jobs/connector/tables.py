"""Builds the schemas and metadata of tb_xdm and tb_profile."""

from collections.abc import Mapping

import pyarrow as pa

from watcherd.contract.connector import PROFILE
from watcherd.contract.spec import AppSpec
from watcherd.contract.xdm import IDENTITY_MAP, is_within
from watcherd_jobs.building.extent import app_details
from watcherd_jobs.connector.fields.layout import Layout, standard_types, without_excluded
from watcherd_jobs.connector.fields.shapes import Types, leaves_of, nested_schema
from watcherd_jobs.lake import Table, TableInfo
from watcherd_jobs.lake.nesting import as_stored


def leaves_in(table: Table | None) -> Types:
    return leaves_of((column.name, column.type) for column in table.schema) if table else {}


def custom_leaves_in(table: Table) -> Types:
    return {
        leaf: kind
        for leaf, kind in leaves_in(table).items()
        if leaf not in standard_types() and not is_within(leaf, IDENTITY_MAP)
    }


def retyped(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """Returns the old and new type of each path whose type has changed.

    Both arguments map leaves to type names. Becoming an array or a branch counts as a change, and
    so does a change of case in the path.
    """
    before, after = _shapes(old), _shapes(new)
    return {
        path: (kind, after[key][1] if path == after[key][0] else f"the spelling {after[key][0]}")
        for key, (path, kind) in before.items()
        if after.get(key, (path, kind)) != (path, kind)
    }


def _shapes(leaves: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    shapes = {}
    for leaf, kind in leaves.items():
        steps = leaf.split(".")
        for count, step in enumerate(steps, 1):
            path, depth = ".".join(steps[:count]).replace("[]", ""), step.count("[]")
            item = kind if count == len(steps) else "struct"
            shapes[path.lower()] = (path, "array<" * depth + item + ">" * depth)
    return shapes


def schema_for(name: str, layout: Layout, calculated: Types, used: set[str]) -> pa.Schema:
    types, profile = layout.types(calculated, used), layout.spec.profile
    excluded = profile.exclude_columns if profile and name == PROFILE else ()
    return as_stored(nested_schema(without_excluded(types, excluded)))


def info_for(name: str, app: AppSpec) -> TableInfo:
    return TableInfo(
        app=app.name,
        report_suite=app.feed.report_suite,
        process="connector",
        view=app.table(name.replace("tb_", "vw_")),
        details=app_details(app),
    )
