"""Lists the columns that a process can build before any mapping."""

from watcherd.contract.access import Credentials
from watcherd.contract.reading import DefaultColumn, DefaultsReply, DefaultsRequest
from watcherd_jobs.hits.columns.catalog import COLUMNS
from watcherd_jobs.reading.descriptions import type_name

_ONCE_USED = " (in the table once it is used)"


def answer(request: DefaultsRequest, _: Credentials) -> DefaultsReply:
    return DefaultsReply(
        columns=tuple(
            DefaultColumn(
                name=c.name,
                type=type_name(c.type),
                label=c.label,
                description=c.description + (_ONCE_USED if c.is_optional else ""),
            )
            for c in COLUMNS[request.process]
        )
    )
