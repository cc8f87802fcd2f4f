"""Keeps the views across apps in a schema or folder that several apps publish to."""

from watcherd.contract.copies import Destination
from watcherd.contract.places import own_folder
from watcherd.contract.publish import PublishSpec
from watcherd_jobs.lake import Lake, Table
from watcherd_jobs.publish.copies import CopyNote
from watcherd_jobs.publish.marks import mark_for, may_replace
from watcherd_jobs.publish.tables import KeepsViews, Publisher
from watcherd_jobs.reading.views import views_across


def replace_views_across(
    publisher: Publisher, lake: Lake, publish: PublishSpec, prefix: str
) -> None:
    """Makes each view anew from the tables that the apps have sent to the target by now.

    Every app that shares the place does this after it has sent its own tables. An app that is left
    alone there goes on doing it, or the views would keep the apps that have gone.
    """
    if not isinstance(publisher, KeepsViews):
        return
    record = f"{own_folder(prefix)}/shared_targets/{publish.name}"
    place = repr(publish.target.location).encode()
    if lake.read_bytes(record) != place:
        if len({(app.store.uri, app.prefix) for app in publish.sharers}) < 2:
            return
        lake.write_bytes(record, place)
    tables, prefixes = list[Table](), set[str]()
    for app in publish.sharers:
        store = Lake(app.store, lake.credentials)
        where = Destination.of(app.target, lake.credentials.targets)
        there = [name for name in app.tables if publisher.has_table(name)]
        notes = (CopyNote(store, app.prefix, app.target_name, name, where) for name in there)
        if all(note.is_ours() for note in notes):  # or else another installation has its prefix
            prefixes |= {app.prefix} if there else set()
            tables += filter(None, map(store.table, there if app.is_counted else ()))
    for view in views_across(tables):
        if may_replace(view.name, publisher.mark_on(view.name), prefixes):
            publisher.replace_view_across(view, mark_for(prefixes))
