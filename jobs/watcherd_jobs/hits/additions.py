"""Keeps the ids that runs add to the erasure list when an erased person returns under a new id.

A load lists the new id and leaves out all its hits. Rows that were stored earlier need an erasure,
so each app keeps the names of the additions that its erasures have applied, and asks for a run
while the list has others.
"""

import json
import secrets

from watcherd.contract.places import ERASURES, applied_path
from watcherd.contract.privacy import Erasure
from watcherd_jobs.hits.erased import Erased
from watcherd_jobs.lake import Lake

_ADDITION = "met-"  # starts the name of a list's file that no command wrote


def add_unlisted(erased: Erased, column: str, ids: set[str]) -> list[Erasure]:
    """Adds to `erased` the ids that it lacks, and returns the addition, if there is one."""
    if not (unlisted := {one for one in ids if not erased.has(column, one)}):
        return []
    erased.add(addition := erased.erasure_of(column, unlisted))
    return [addition]


def save_addition(lake: Lake, erasure: Erasure) -> None:
    content = erasure.model_copy(update={"spares": ()}).content
    lake.write_bytes(f"{ERASURES}/{_ADDITION}{secrets.token_hex(16)}.json", content)


def files_of_list(lake: Lake) -> set[str]:
    return {one.base_name for one in lake.listing(ERASURES) if one.extension == "json"}


def note_applied(lake: Lake, prefix: str, files: set[str]) -> None:
    lake.write_bytes(applied_path(prefix), json.dumps(sorted(files)).encode())


def has_unapplied_additions(lake: Lake, prefix: str) -> bool:
    additions = {name for name in files_of_list(lake) if name.startswith(_ADDITION)}
    return bool(
        additions
        and additions.difference(json.loads(lake.read_bytes(applied_path(prefix)) or b"[]"))
    )
