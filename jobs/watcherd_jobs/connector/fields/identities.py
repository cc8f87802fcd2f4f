"""Fills identityMap, and the copies of Adobe's own identities in endUserIDs."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.xdm import IDENTITY_MAP, NAMESPACES, is_within, standard_leaves
from watcherd_jobs.connector.fields.parsing import hex_pair
from watcherd_jobs.connector.fields.shapes import Fields, as_struct, items_at, lists_of_one
from watcherd_jobs.connector.fields.variables import Group, Variables
from watcherd_jobs.dictionaries import repeated
from watcherd_jobs.hits.hits import VISITOR_COLUMNS
from watcherd_jobs.hits.values import TEXT, as_lists, numbers, text, whole, without


def _adobe_identities(variables: Variables) -> Fields:
    ecid = variables["mcvisid"]
    ecid = without(ecid, pc.equal(pc.ascii_ltrim(ecid, "0"), ""))
    never = pa.repeat(False, len(ecid))
    identities = {
        "ECID": (ecid, ecid.is_valid()),
        "AAID": (hex_pair(*(variables[half] for half in VISITOR_COLUMNS)), ecid.is_null()),
        "AACUSTOMID": (variables["cust_visid"], never),
    }
    fields = {}
    for namespace, (ids, is_primary) in identities.items():
        copy = f"endUserIDs._experience.{NAMESPACES[namespace]}"
        item = {"id": ids, "primary": without(is_primary, ids.is_null())}
        fields[f"{IDENTITY_MAP}.{namespace}"] = lists_of_one(as_struct(item))
        fields[f"{copy}.namespace.code"] = without(repeated(namespace, len(ids)), ids.is_null())
        fields |= {f"{copy}.{name}": values for name, values in item.items()}
    return fields


IDENTITIES = Group(
    tuple(
        leaf
        for leaf in standard_leaves()
        if is_within(leaf, IDENTITY_MAP) or is_within(leaf, "endUserIDs")
    ),
    ("mcvisid", *VISITOR_COLUMNS, "cust_visid"),
    _adobe_identities,
    is_of_visitors=True,
)


def custom_identities(fields: Fields, namespaces: Mapping[str, str], count: int) -> Fields:
    """Builds identityMap's entries from the fields that the user has marked as identities.

    Several fields may share a namespace, and a field may be an array.
    """
    found = defaultdict(list)
    for path in (path for path in namespaces if path in fields):
        ids, rows = items_at(fields[path], "[]" if pa.types.is_list(fields[path].type) else "")
        ids = text(pc.utf8_trim_whitespace(ids.cast(TEXT)))
        found[namespaces[path]].append(pa.table({"row": rows, "id": ids}).drop_null())
    identities = {}
    for namespace, tables in found.items():
        distinct = pa.concat_tables(tables).group_by(["row", "id"], use_threads=False).aggregate([])
        distinct = distinct.sort_by([("row", "ascending"), ("id", "ascending")])
        is_primary = pa.array(np.zeros(distinct.num_rows, bool))
        items = as_struct({"id": whole(distinct["id"]), "primary": is_primary})
        identities[f"{IDENTITY_MAP}.{namespace}"] = as_lists(items, numbers(distinct["row"]), count)
    return identities
