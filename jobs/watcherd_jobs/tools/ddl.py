"""The tool behind `watcherctl ddl`: writes the SQL that registers apps' tables elsewhere."""

from watcherd.contract.access import AzureAccess, Credentials
from watcherd.contract.publish import DdlReply, DdlRequest, DdlRequests
from watcherd.text.wording import listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake
from watcherd_jobs.publish.dbt_sources import dbt_sources
from watcherd_jobs.publish.registering import Registered, registration
from watcherd_jobs.reading.catalog import reading
from watcherd_jobs.reading.views import views_across


def answer(requests: DdlRequests, credentials: Credentials) -> DdlReply:
    apps = [_opened(request, credentials) for request in requests.apps]
    unbuilt = tuple(app.request.app for app in apps if not app.tables)
    if not (built := [app for app in apps if app.tables]):
        names, has = listed(list(map(repr, unbuilt))), "have" if unbuilt[1:] else "has"
        raise JobError(f"{names} {has} built no table yet. Ask again after the first run.")
    if built[0].request.engine == "dbt":
        return DdlReply(text=dbt_sources(built), unbuilt=unbuilt)
    united = (table for app in built if app.request.app in requests.united for table in app.tables)
    return DdlReply(text=registration(built, views_across(united)), unbuilt=unbuilt)


def _opened(request: DdlRequest, credentials: Credentials) -> Registered:
    lake = Lake(request.store, credentials)
    with reading(request.store.uri):
        tables = [table for table in map(lake.table, request.tables) if table]
    access = credentials.connections.get(request.store.connection or "")
    return Registered(request, tables, access.account if isinstance(access, AzureAccess) else None)
