"""Works out where each of a connector's fields comes from, and its type, without a JVM."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

import pyarrow as pa

from watcherd.contract import xdm
from watcherd.contract.connector import ConnectorSpec, XdmMappingSpec
from watcherd.contract.xdm import field_of, is_within
from watcherd.text.wording import did_you_mean
from watcherd_jobs.connector.fields import parsing
from watcherd_jobs.connector.fields.shapes import ARROW_TYPES, NUMBER, T, Types, leaves_of, type_at
from watcherd_jobs.connector.fields.standard import standard_groups
from watcherd_jobs.connector.fields.variables import column_for
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.hits import UPLOADED_FOR
from watcherd_jobs.hits.values import COUNT, TEXT

PARSERS: dict[pa.DataType, parsing.Parse] = {
    TEXT: lambda values: values,
    COUNT: parsing.integer,
    NUMBER: parsing.number,
    pa.bool_(): parsing.boolean,
}


@cache
def standard_types() -> Types:
    leaves = xdm.standard_leaves() | xdm.OWN_COLUMNS
    return {leaf: ARROW_TYPES[kind] for leaf, kind in leaves.items()} | {UPLOADED_FOR: TEXT}


@cache
def standard_fields() -> dict[str, str]:
    """Returns the paths of the standard fields, keyed by their lower-case spelling."""
    return {field_of(leaf).lower(): field_of(leaf) for leaf in standard_types()}


def standard_type(path: str) -> pa.DataType:
    return type_at(path, {leaf: t for leaf, t in standard_types().items() if is_within(leaf, path)})


class Layout:
    def __init__(self, spec: ConnectorSpec, feed: Collection[str]) -> None:
        self.spec, self._feed = spec, frozenset(feed)
        _refuse_missing_evars(spec, feed)
        by_field: dict[str, Types] = defaultdict(dict)
        for leaf, declared in spec.leaves.items():
            by_field[field_of(leaf)][leaf] = ARROW_TYPES[declared.type]
        self.declared = {path: type_at(path, leaves) for path, leaves in by_field.items()}
        # By target: a variable or a standard field, and the type that it is given.
        self.passed: dict[str, tuple[str, pa.DataType]] = {}
        self.calculated: dict[str, str] = {}  # by target: Spark SQL
        for entry in spec.mapping:
            self._add(entry)

    def types(self, calculated: Types, used: Collection[str]) -> Types:
        """Returns the type of each leaf of tb_xdm.

        `used` names the leaves that the table has had, or that a hit has filled.
        """
        present = {"_id", "timestamp", *xdm.OWN_COLUMNS, *used}
        for group in standard_groups(self.spec):
            if group.is_in(self._feed, self.spec):
                present.update(group.leaves)
        types = {leaf: kind for leaf, kind in standard_types().items() if leaf in present}
        for namespace in ("ECID", "AAID", *self.spec.identities.values()):
            types |= {leaf: ARROW_TYPES[t] for leaf, t in xdm.identity_leaves(namespace).items()}
        passed = {target: kind for target, (_, kind) in self.passed.items()}
        return types | leaves_of((self.declared | passed | calculated).items())

    def _add(self, entry: XdmMappingSpec) -> None:
        if entry.source is None:
            self.calculated[entry.target] = entry.function or ""
            return
        source = standard_fields().get(entry.source.strip().lower())
        given = standard_type(source) if source else TEXT
        source = source or self._variable(entry.target, entry.source.strip().lower())
        wanted = self.declared.get(entry.target, given)
        if wanted == given or (given == TEXT and wanted in PARSERS):
            self.passed[entry.target] = (source, wanted)
        else:  # left to Spark, which parses dates and reports a conflict of types
            is_field = source.lower() in standard_fields()
            column = column_for(source, self._feed, self.spec)
            self.calculated[entry.target] = source if is_field else f"raw.`{column}`"
        if entry.target in self.passed:
            refuse_as_identity(self.spec, entry.target, wanted)

    def _variable(self, target: str, variable: str) -> str:
        column = column_for(variable, self._feed, self.spec)
        if column not in self._feed:
            hint = did_you_mean(variable, [*self._feed, *standard_fields().values()])
            raise JobError(
                f"connector mapping '{target}': the feed has no column '{column}', and it is not a"
                f" standard field.{hint} A calculation goes under `function`."
            )
        return variable


def _refuse_missing_evars(spec: ConnectorSpec, feed: Collection[str]) -> None:
    has_sent, has_persisted = (any(c.startswith(s) for c in feed) for s in ("evar", "post_evar"))
    if spec.evars == "as_sent" and has_persisted and not has_sent:
        raise JobError(
            "connector: `evars: as_sent` reads columns such as evar1, and the feed has only their"
            " post_ forms. Add them to the feed, or use `evars: persisted`."
        )


def refuse_as_identity(spec: ConnectorSpec, target: str, kind: pa.DataType) -> None:
    item = kind.value_type if pa.types.is_list(kind) else kind
    if target in spec.identities and not (item == TEXT or pa.types.is_integer(item)):
        raise JobError(
            f"connector mapping '{target}': an identity is a string or an integer, or an array of"
            " those. Cast it."
        )


def without_excluded(types: dict[str, T], excluded: Iterable[str]) -> dict[str, T]:
    for branch in excluded:
        types = {
            leaf: t for leaf, t in types.items() if not is_within(leaf.replace("[]", ""), branch)
        }
    return types
