"""Defines the requests that read stores, and their replies."""

from datetime import datetime
from typing import Literal

from watcherd.contract.base import Message
from watcherd.contract.places import Place

RowFormat = Literal["json", "csv", "text"]


class QueryRequest(Message):
    """Asks for a SQL query. Its rows are printed as they come, since they may not fit in memory."""

    stores: dict[str, Place]
    dev: bool = False
    sql: str
    format: RowFormat = "json"
    width: int | None = None  # of the terminal that shows the text


class QueryReply(Message):
    pass


class TablesRequest(Message):
    stores: dict[str, Place]
    dev: bool = False


class TableSummary(Message):
    name: str  # as SQL takes it
    store: str
    location: str
    app: str | None = None  # None for a table that another program made
    process: str | None = None
    report_suite: str | None = None
    display_name: str | None = None
    views: tuple[str, ...] = ()
    rows: int
    columns: int
    files: int
    size: int
    first_date: str | None
    last_date: str | None
    version: int
    updated_at: datetime


class TablesReply(Message):
    tables: tuple[TableSummary, ...]


class TableRequest(Message):
    stores: dict[str, Place]
    dev: bool = False
    name: str  # of a table, or of its labelled view


class TableColumn(Message):
    name: str  # or the path of a nested column's field, such as `web.webPageDetails.name`
    type: str
    label: str | None  # its name in the view, where that differs
    function: str | None


class DateState(Message):
    date: str
    rows: int
    files: int
    size: int
    runs: tuple[int, ...]  # those that built its rows


class TableReply(Message):
    details: TableSummary
    columns: tuple[TableColumn, ...]
    state: tuple[DateState, ...]
    preview: tuple[dict[str, str], ...]  # values as text; null ones are left out


class DefaultsRequest(Message):
    process: str


class DefaultColumn(Message):
    name: str
    type: str
    label: str | None
    description: str


class DefaultsReply(Message):
    columns: tuple[DefaultColumn, ...]
