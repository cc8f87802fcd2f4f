"""Marks the views that watcherd makes in a target, so that it never replaces anyone else's.

A mark is the view's comment, or the like. That of a view across apps also lists the apps'
prefixes, which tell it from the view of another installation that shares the schema.
"""

import logging
from collections.abc import Collection

from watcherd_jobs.publish.sql import Dialect

log = logging.getLogger(__name__)

MARK = "watcherd"


def mark_for(prefixes: Collection[str]) -> str:
    return " ".join([MARK, *sorted(prefixes)])


def is_marked(mark: str | None) -> bool:
    return (mark or "").split()[:1] == [MARK]


def may_replace(view: str, mark: str | None, prefixes: Collection[str] = ()) -> bool:
    """Says whether a view's name is free or ours, and logs a warning if it is neither.

    `mark` is None if nothing has the name. With `prefixes`, the mark must list one of them.
    """
    if mark is None:
        return True
    if is_marked(mark) and (not prefixes or set(mark.split()[1:]) & set(prefixes)):
        return True
    maker = "another config's apps made it" if is_marked(mark) else "watcherd did not make it"
    log.warning("The target's %s is left as it is, since %s.", view, maker)
    return False


def comment_query(dialect: Dialect, schema: str, name: str) -> str:
    """Writes a query for PostgreSQL or Redshift: a relation's comment, or else no row."""
    return (
        "SELECT coalesce(obj_description(c.oid, 'pg_class'), '') FROM pg_class c"
        " JOIN pg_namespace n ON n.oid = c.relnamespace"
        f" WHERE n.nspname = {dialect.text(schema)} AND c.relname = {dialect.text(name)}"
    )
