"""Lists the columns that a process builds before any mapping."""

from watcherd.contract.access import Credentials
from watcherd.contract.reading import DefaultColumn, DefaultsReply, DefaultsRequest
from watcherd_jobs.hits.columns.catalog import default_columns
from watcherd_jobs.reading.descriptions import type_name
from watcherd_jobs.tools.serving import serve


def answer(request: DefaultsRequest, _: Credentials) -> DefaultsReply:
    return DefaultsReply(
        columns=tuple(
            DefaultColumn(
                name=c.name, type=type_name(c.type), label=c.label, description=c.description
            )
            for c in default_columns(request.process)
        )
    )


if __name__ == "__main__":
    serve(DefaultsRequest, answer)
