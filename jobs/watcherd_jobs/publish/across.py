"""Keeps the views across apps in a schema or folder that several apps publish to."""

from watcherd.contract.places import own_folder
from watcherd.contract.publish import PublishSpec
from watcherd_jobs.lake import Lake
from watcherd_jobs.publish.tables import KeepsViews, Publisher, Rows
from watcherd_jobs.reading.views import views_across


def replace_views_across(
    publisher: Publisher, lake: Lake, publish: PublishSpec, prefix: str
) -> None:
    """Makes each view anew from the tables that the target has by now.

    Every app that shares the place does this after it has sent its own tables. An app that is left
    alone there goes on doing it, or the views would keep the apps that have gone.
    """
    if not isinstance(publisher, KeepsViews):
        return
    mark = f"{own_folder(prefix)}/shared_targets/{publish.name}"
    place = repr(publish.target.location).encode()
    if lake.read_bytes(mark) != place:
        if not publish.is_shared:
            return
        lake.write_bytes(mark, place)
    tables = []
    for app in publish.united:
        store = Lake(app.store, lake.credentials)
        built = filter(None, map(store.table, app.tables))
        tables += [table for table in built if publisher.holds(Rows.of(store, table))]
    for view in views_across(tables):
        publisher.replace_view_across(view)
