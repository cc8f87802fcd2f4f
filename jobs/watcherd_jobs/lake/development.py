"""Lets a development run read production's tb_raw and tb_rejects in place.

Development's own copies add only the periods that production lacks.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.lake.files import DataFile
from watcherd_jobs.lake.slices import by_period
from watcherd_jobs.lake.store import Lake
from watcherd_jobs.lake.table import IN_PRODUCTION, Table

LOADED = ("_tb_raw", "_tb_rejects")  # how the names of those tables end
_PERIOD = "partition.period"


def readable_names(lake: Lake) -> list[str]:
    shared = lake.production.table_names() if lake.production else []
    return sorted({*lake.table_names(), *(name for name in shared if name.endswith(LOADED))})


def readable_table(lake: Lake, name: str) -> Table | None:
    """Opens a table for reading only, or returns None if there is none.

    In development, tb_raw and tb_rejects include production's rows.
    """
    own = lake.table(name)
    shared = lake.production.table(name) if lake.production and name.endswith(LOADED) else None
    if shared is None:
        return own
    return _Raw(shared, own) if name.endswith(LOADED[0]) else _Rejects(shared, own)


class _Overlay(Table):
    """Shows production's periods, and development's own for those that production lacks."""

    def __init__(self, production: Table, own: Table | None) -> None:
        super().__init__(production.lake, production.name, production.handle)
        self._production, self._own = production, own

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.unify_schemas([one.schema for one in (self._production, self._own) if one])


class _Raw(_Overlay):
    @cached_property
    def _actions(self) -> pa.Table:
        shared = self._production._actions
        shared = shared.append_column(IN_PRODUCTION, pa.repeat(True, shared.num_rows))
        if not (self._own and self._own.file_count):
            return shared
        own = self._own._actions
        if not shared.num_rows:
            return own
        own = own.filter(pc.invert(pc.is_in(own[_PERIOD], shared[_PERIOD].combine_chunks())))
        return pa.concat_tables([shared, own], promote_options="permissive")


class _Rejects(_Overlay):
    """Lists slices for files, since a file may mix rows that are shown with rows that are not.

    The connector's rejects belong to one version of an app, and are never shared.
    """

    def files(self, **wanted: Collection[str]) -> list[DataFile]:
        theirs, own = (
            by_period(table.slices(table.files(**wanted))) if table else []
            for table in (self._production, self._own)
        )
        shared = [replace(one, in_production=True) for one in theirs if not one.is_of_xdm]
        periods = {one.period for one in shared}
        return shared + [one for one in own if one.is_of_xdm or one.period not in periods]

    def with_shares(self, files: Iterable[DataFile]) -> list[DataFile]:
        return list(files)

    def slices_of(self, periods: Collection[str]) -> list[DataFile]:
        # Not by partition, as production's table may still have those of the first format.
        return [one for one in self.files() if one.period in periods]
