"""Defines the request that asks what a version of an app would do to the stored tables."""

from datetime import date

from pydantic import Field

from watcherd.contract.base import Message
from watcherd.contract.spec import AppSpec


class ImpactRequest(Message):
    app: AppSpec
    types: dict[str, dict[str, str]]  # Spark's, by process and mapped column


class TableImpact(Message):
    process: str
    table: str
    exists: bool = False
    dates: tuple[date, ...] = ()  # that it holds now
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()  # no longer filled; null from now on
    retyped: dict[str, tuple[str, str]] = Field(default_factory=dict)  # column: old, new
    to_drop_in: tuple[str, ...] = ()  # targets whose copy has a column of the old type


class Impact(Message):
    problems: tuple[str, ...] = ()  # wrong expressions
    unchecked: tuple[str, ...] = ()
    tables: tuple[TableImpact, ...] = ()
    clashes: tuple[str, ...] = ()  # where two columns ask for one name in a view
