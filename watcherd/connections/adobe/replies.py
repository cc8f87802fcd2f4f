"""Models the fields of Adobe's replies that watcherd uses. Other fields are ignored."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel


class Token(BaseModel):
    access_token: str = Field(repr=False)
    expires_in: int = 86399


class Reply(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class _Company(Reply):
    global_company_id: str


class _Organisation(Reply):
    companies: list[_Company] = []


class Discovery(Reply):
    ims_orgs: list[_Organisation]

    @property
    def companies(self) -> list[str]:
        return sorted({one.global_company_id for org in self.ims_orgs for one in org.companies})


class Suite(Reply):
    currency: str | None = None
    timezone_zoneinfo: str | None = None


class ListedSuite(Suite):
    rsid: str
    name: str | None = None
    parent_rsid: str | None = None  # only a virtual suite has one


class SuitePage(Reply):
    content: list[ListedSuite]
    total_pages: int


class Channel(Reply):
    channel_id: int
    name: str | None = None


class SuiteChannels(Reply):
    rsid: str
    marketing_channels: list[Channel] = []


class Variable(Reply):
    """A dimension or a metric."""

    id: str
    name: str | None = None
    title: str | None = None
    type: str | None = None
    merchandising_syntax: str | None = None  # only a merchandising eVar has one


class ColumnError(Reply):
    column_id: str | None = None
    error_code: str | None = None
    error_description: str | None = None


class Columns(Reply):
    column_ids: list[str] = []
    column_errors: list[ColumnError] = []


_Figures = list[Annotated[Decimal, Field(allow_inf_nan=True)] | None]


class Row(Reply):
    item_id: str
    value: str = ""
    data: _Figures = []


class Summary(Reply):
    totals: _Figures = []


class Page(Reply):
    total_pages: int
    total_elements: int | None = None
    columns: Columns = Columns()
    rows: list[Row] | None = None
    summary_data: Summary = Summary()

    @model_validator(mode="before")
    @classmethod
    def _allow_only_errors(cls, reply: Any) -> Any:
        """Accepts a partial reply that holds only its errors, inside `columns` or at the top."""
        if isinstance(reply, dict) and "totalPages" not in reply:
            columns = reply.get("columns") or reply
            if isinstance(columns, dict) and columns.get("columnErrors"):
                return reply | {"totalPages": 0, "columns": columns}
        return reply
