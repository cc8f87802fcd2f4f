"""The tool by which `watcherctl check` reads a classification file. It changes nothing."""

from watcherd.contract.access import Credentials
from watcherd.contract.classifications import Contents, FileCheck
from watcherd_jobs.classify.files import read_changes
from watcherd_jobs.classify.keys import folded
from watcherd_jobs.classify.rows import Classification
from watcherd_jobs.classify.variables import variable_of


def answer(request: FileCheck, credentials: Credentials) -> Contents:
    if request.app:
        variable_of(request.app, request.source.dimension)
    changes = read_changes(request.source)
    return Classification.of(changes, folded(changes.keys, None)).contents
