"""Shows what the profile tables hold under one identity."""

from watcherd.contract.access import Credentials
from watcherd.contract.connector import Profile, ProfileRequest
from watcherd_jobs.connector.lookup import profile_of
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake
from watcherd_jobs.reading.catalog import reading


def answer(request: ProfileRequest, credentials: Credentials) -> Profile:
    tables = []
    for store, name in request.tables:
        with reading((store / name).uri):
            if table := (lake := Lake(store, credentials)).table(name):
                tables.append((lake, table))
    if not tables:
        raise JobError("No profile table has been built yet. See: watcherctl dataflows")
    with reading("the profile store"):
        return profile_of(tables, request.namespace, request.id, request.limit)
