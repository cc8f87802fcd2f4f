"""The classify step: loads an app's changed classifications, and writes its channels' names."""

from dataclasses import replace

from watcherd.contract.access import Credentials
from watcherd.contract.classifications import ClassifyFigures, ClassifyRequest
from watcherd.contract.inventory import Mark, short_digest
from watcherd.contract.places import commit_path
from watcherd.contract.processes import CHANNEL, CLASSIFICATION
from watcherd_jobs.classify.tables import Classifications, drop_table, write_channels
from watcherd_jobs.errors import JobError, RetryableError
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.guard import Guard
from watcherd_jobs.lake.store import store_errors


def answer(request: ClassifyRequest, credentials: Credentials) -> ClassifyFigures:
    app = request.app
    store = Lake(app.store, credentials, request.run_id)
    lake = replace(store, guard=Guard(store, app.prefix, frozenset(), request.submit))
    faults: tuple[type[Exception], ...] = (RetryableError, *store_errors())
    try:
        if request.channels:
            write_channels(lake, app, request.channels)
        else:
            drop_table(lake, app.table(CHANNEL))
        if request.dimensions:
            figures = _load(lake, request)
        else:
            drop_table(lake, app.table(CLASSIFICATION))
            figures = ClassifyFigures()
        tables = [one for name in (CLASSIFICATION, CHANNEL) if (one := lake.table(app.table(name)))]
        marks = {}
        for table in tables:
            commit = lake.read_bytes(commit_path(table.name, table.version)) or b""
            marks[table.name] = Mark.of(table.version, commit)
    except faults as error:
        raise JobError(str(error)) from None
    files = " ".join(file.path for table in tables for file in table.files())
    return figures.model_copy(update={"marks": marks, "files": short_digest(files.encode())})


def _load(lake: Lake, request: ClassifyRequest) -> ClassifyFigures:
    """Loads each source. One that is faulty keeps its stored rows, and the others go on."""
    table, faults = Classifications(lake, request.app), {}
    table.keep_only(request.dimensions)
    for source in request.sources:
        try:
            table.load(source)
        except JobError as error:
            faults[source.dimension] = str(error)
    table.protect()
    table.commit()
    stored = {dimension: table.contents(dimension) for dimension in request.dimensions}
    return ClassifyFigures(stored=stored, faults=faults, rows=table.rows_written)
