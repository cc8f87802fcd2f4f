"""Shows the first XDM events that a run wrote, as far as its table still has them."""

from watcherd.contract.access import Credentials
from watcherd.contract.connector import Preview, PreviewRequest
from watcherd_jobs.connector.lookup import Event, events_in
from watcherd_jobs.lake import Lake
from watcherd_jobs.reading.catalog import reading


def answer(request: PreviewRequest, credentials: Credentials) -> Preview:
    lake, events = Lake(request.store, credentials), list[Event]()
    with reading((request.store / request.table).uri):
        table = lake.table(request.table)
        for file in reversed(table.slices_built_by(request.run_id) if table else []):
            if len(events) < request.limit:
                events += events_in(lake.read(file).slice(0, request.limit - len(events)))
    return Preview(events=tuple(events))
