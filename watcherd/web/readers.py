"""Lists all that the role `read` may see, and hides the rest from every reply and page.

A route or a text is hidden until it is listed here. Before you list a text, make sure that it can
never quote a hit, a log or a value in the config, such as a filter's. Numbers, dates and fixed
choices need no listing.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, fields, is_dataclass, replace
from datetime import date, timedelta, tzinfo
from enum import Enum
from functools import cache
from numbers import Number
from types import ModuleType
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from watcherd.config.values import Section
from watcherd.operations.access.callers import caller
from watcherd.runs.spark.tools import without_log

HIDDEN = "Only the role full sees this text."

# Each is a GET.
ROUTES = frozenset(
    {
        *("/", "/watchers/{watcher}", "/watchers/{watcher}/days/{date}", "/apps", "/apps/{app}"),
        *("/runs", "/runs/{id}", "/audit", "/apps/{app}/audit"),
        *("/reports", "/apps/{app}/report.csv"),
        *("/api/openapi.json", "/api/version", "/api/status", "/api/apps", "/api/jobs"),
        *("/api/runs", "/api/runs/{id}", "/api/watchers", "/api/watchers/{watcher}"),
        *("/api/apps/{app}/ready/{date}", "/api/apps/{app}/rebuild"),
        *("/api/report", "/api/report/sql", "/api/report/table", "/api/report/text"),
        *("/api/watchers/{watcher}/days", "/api/watchers/{watcher}/days/{date}"),
        *("/api/apps/{app}/versions", "/api/apps/{app}/audits"),
        *("/api/apps/{app}/report", "/api/apps/{app}/report/sql", "/api/apps/{app}/report/names"),
    }
)

# By class, the fields whose text is shown. A record inside one is judged by its own class.
FIELDS = {
    # Status
    "web.api.overview.Release": "version",
    "operations.runs.rebuilding.Rebuild": "app",
    "operations.overview.attention.Concern": "title detail path watcher",
    "operations.watchers.control.WatcherInfo": (
        "name description tags report_suite frequency timezone apps error"
    ),
    "operations.watchers.history.HistoryProgress": "app",
    "operations.watchers.days.DayInfo": (
        "status periods spare waiting_for skipped skipped_resends adobe"
    ),
    "operations.overview.standings.Standing": "cells tables audits reasons",
    "operations.watchers.day_details.DayDetails": "accounts",
    "operations.watchers.day_details.DeliveryInfo": "period skip_reason remarks loads",
    "operations.watchers.day_details.FileInfo": "path role",
    "operations.watchers.day_details.LoadInfo": "status cause",
    "operations.watchers.day_details.Account": "filtered totals",
    "operations.apps.processes.ProcessInfo": "name tables",
    "operations.runs.jobs.JobInfo": "name app description tags runs runtime mode triggers",
    "operations.apps.classifications.ClassificationInfo": "dimension source columns",
    # Runs
    "operations.runs.control.RunInfo": "app job lane status trigger periods",
    "operations.runs.control.StepInfo": "name status",
    "operations.access.actions.Action": "who via name status",
    # Audits
    "operations.apps.audit.AuditInfo": "status compared",
    "contract.audit.DayAudit": "failures notes currency",
    "contract.audit.Comparison": "metric threshold",
    "contract.audit.Cause": "text remedy",
    "contract.breakdowns.BreakdownAudit": "dimension metrics causes failure",
    "contract.breakdowns.ItemComparison": "metric threshold",
    "web.pages.audits.Metric": "name rows own",
    "web.charts.Chart": "ticks labels",
}
# Likewise for reports, whose items are those of the allowed dimensions.
REPORT_FIELDS = {
    "operations.reports.panels.Panel": "apps by metrics calculated currency notices",
    "contract.reports.PanelRow": "items",
    "contract.reports.Trend": "periods",
    "contract.reports.Series": "items",
    "web.api.reports.Sql": "sql notices",
    "web.api.reports.ReportTable": "apps by metrics currency items notices",
    "web.api.reports.ReportText": "text notices",
    "web.api.reports.ReportNames": "dimensions metrics segments",
    "web.pages.reports.Address": "values",
    "web.pages.reports.Row": "labels cells breakdown",
    "web.pages.reports.Plot": "names figures",
}
# These are served whole even without a token.
PUBLIC = frozenset({"operations.overview.status.Status", "operations.runs.readiness.Readiness"})

# By template, the values whose text is shown.
_PAGES = {
    "sign_in": "next",
    "fault": "text",
    "overview": "yesterday",
    "day": "name deliveries accounts",
    "apps": "rows",
    "app": "name",
    "runs": "choices",
    "audits": "audits",
    "audit": "name",
    "reports": "apps parents models engines fault charted intervals periods",
}

_WITHOUT_TEXT = (type(None), Number, date, timedelta, tzinfo, Enum)


def reply_for_caller(value: object) -> object:
    return value if caller().is_full else _View(without_log).of(value)


def page_for_caller(template: str, values: Mapping[str, object]) -> Mapping[str, object]:
    """Hides a template's values. The config's sections and the request's arguments stay."""
    if caller().is_full:
        return values
    shown = _PAGES.get(template, "").split()
    views = {name: _View(without_log if name in shown else None, for_page=True) for name in values}
    return {name: one if name == "given" else views[name].of(one) for name, one in values.items()}


@dataclass(frozen=True)
class _View:
    """Copies a value, with only the texts that a reader may see."""

    show: Callable[[str], str] | None  # None hides the texts that are in no record
    for_page: bool = False
    is_public: bool = False

    def of(self, value: Any) -> Any:
        if isinstance(value, _WITHOUT_TEXT):
            return value
        if isinstance(value, str):
            return self.show(value) if self.show else value and HIDDEN
        if isinstance(value, dict | list | tuple | set | frozenset):
            return self._of_collection(value)
        if isinstance(value, Section | ModuleType) or callable(value):
            return value if self.for_page else None
        is_record = is_dataclass(value) or isinstance(value, BaseModel)
        return self._of_record(value) if is_record else None

    def _of_collection(self, value: Any) -> Any:
        if not self.show and _holds_text(value):
            return type(value)()
        if isinstance(value, dict):
            kind = Counter if isinstance(value, Counter) else dict
            return kind({key: self.of(part) for key, part in value.items()})
        return type(value)(map(self.of, value))

    def _of_record(self, value: Any) -> Any:
        kind: type = type(value)
        name = _name_of(kind)
        record = copy(_REWORDED[name](value) if name in _REWORDED else value)
        is_public = self.is_public or name in PUBLIC
        for field, is_listed in _fields(kind).items():
            # An item that happens to read like a crash must not cut its report short.
            show = str if name in REPORT_FIELDS and field != "notices" else without_log
            view = _View(show if is_listed or is_public else None, self.for_page, is_public)
            object.__setattr__(record, field, view.of(getattr(record, field)))
        return record


def _name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}".removeprefix("watcherd.")


def _holds_text(value: object) -> bool:
    """Says whether a value has text of its own, outside the records in it."""
    if isinstance(value, dict):
        return any(map(_holds_text, value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_holds_text, value))
    return isinstance(value, str) and not isinstance(value, Enum)


@cache
def _fields(kind: type[Any]) -> dict[str, bool]:
    """Says for each of a record's fields whether its text is shown."""
    types: dict[str, object]
    if issubclass(kind, BaseModel):
        types = {name: field.annotation for name, field in kind.model_fields.items()}
    else:
        types = {field.name: field.type for field in fields(kind)}
    listed = (FIELDS | REPORT_FIELDS).get(_name_of(kind), "").split()
    return {name: name in listed or _is_choice([hint]) for name, hint in types.items()}


def _is_choice(hints: Iterable[object]) -> bool:
    """Says whether types allow only the texts of a Literal."""
    return all(
        hint in (type(None), ...)
        or get_origin(hint) is Literal
        or (bool(get_args(hint)) and _is_choice(get_args(hint)))
        for hint in hints
    )


def _without_conditions(account: Any) -> Any:
    """Sums the filters that have no plain name, as those go by their conditions."""
    filtered = Counter[str]()
    for reason, rows in account.filtered.items():
        filtered[reason if re.fullmatch(r"(join )?\w+", reason) else "other filters"] += rows
    return replace(account, filtered=dict(filtered.most_common()))


def _without_filters(cause: Any) -> Any:
    text = "User filter: Adobe counts hits that a filter or an inner join removed."
    return cause.model_copy(update={"text": text}) if cause.kind == "user_filter" else cause


# These records keep their meaning only if their texts are replaced with care.
_REWORDED: dict[str, Callable[[Any], Any]] = {
    "operations.watchers.day_details.Account": _without_conditions,
    "contract.audit.Cause": _without_filters,
    "contract.breakdowns.BreakdownAudit": lambda breakdown: breakdown.without_items(),
}
