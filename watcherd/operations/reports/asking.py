"""Turns what a user asks for into a report, and has the data plane run or print it."""

import asyncio
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, Literal, get_args

from watcherd.config.model import Config
from watcherd.config.values import currency_code
from watcherd.connections.stores import credentials_for, store_place
from watcherd.contract.access import Credentials
from watcherd.contract.reports import (
    MAX_DIMENSIONS,
    Attribution,
    NamesReply,
    NamesRequest,
    OtherApp,
    PanelReply,
    Report,
    ReportReply,
    ReportRequest,
    ReportSource,
    SqlEngine,
)
from watcherd.contract.reports import Model as AttributionModel
from watcherd.contract.segments import Formula, Rule
from watcherd.definitions.resolving import BUILT_IN, Resolved, resolve, resolve_all
from watcherd.definitions.sources import report_source
from watcherd.definitions.trees import DefinitionError
from watcherd.errors import UsageError
from watcherd.feeds.calendar import days_between
from watcherd.operations.access.callers import caller
from watcherd.operations.apps.choosing import Choice
from watcherd.operations.reports.across import reported_apps, with_rates
from watcherd.operations.reports.dates import caveats, chosen_dates
from watcherd.operations.workspace import Workspace
from watcherd.runs.deployments import production
from watcherd.runs.spark.tools import LIMITS, Output, call_tool
from watcherd.text.wording import did_you_mean, listed

MAX_METRICS = 50
MAX_SEGMENTS = 20
MAX_PARENTS = 3
MAX_LOOKBACK_DAYS = 1000


@dataclass(frozen=True)
class Question:
    """Holds a report as a user words it, with segments and calculated metrics by name."""

    metrics: Sequence[str]
    by: Sequence[str] = ()
    first: date | None = None  # by default, the week up to `last`
    last: date | None = None  # by default, the newest stored day
    segments: Sequence[str] = ()
    items: Mapping[str, tuple[str | None, ...]] = field(default_factory=dict)
    attribution: str | None = None
    lookback: str | None = None
    counts_repeats: bool = True
    limit: int | None = None
    currency: str | None = None  # to convert amounts to


@dataclass(frozen=True)
class Ranking:
    """Holds a report's rows and total. Fractions are Decimals, and dates are ISO text."""

    report: Report
    rows: list[dict[str, Any]]
    total: dict[str, Decimal | None]
    notices: tuple[str, ...]
    apps: tuple[str, ...]
    currency: str | None  # of its amounts, if it has any and they have a known one


@dataclass(frozen=True)
class Asked:
    """Is a report that is ready to be run."""

    request: ReportRequest
    credentials: Credentials
    notices: tuple[str, ...]  # about its apps and days
    about_rates: tuple[str, ...]

    @property
    def apps(self) -> tuple[str, ...]:
        return (self.request.source.app, *(one.source.app for one in self.request.others))

    def notices_with(self, reply: ReportReply | PanelReply) -> tuple[str, ...]:
        return (*self.notices, *(self.about_rates if reply.has_converted else ()), *reply.notices)

    async def stream(
        self,
        on_output: Output,
        form: Literal["json", "csv"] | SqlEngine,
        schema: str | None = None,
    ) -> tuple[str, ...]:
        """Prints the rows, or the SQL for an engine. Returns the notices."""
        reply = await self._call(on_output, format=form, schema_name=schema)
        return self.notices_with(reply)

    async def ranking(self) -> Ranking:
        """Returns all the rows, which must fit in memory, and their total."""
        content, report = bytearray(), self.request.report
        reply = await self._call(content.extend, with_total=bool(report.by))
        rows = json.loads(content, parse_float=Decimal)
        total = reply.total if report.by else rows[0]
        return Ranking(report, rows, total, self.notices_with(reply), self.apps, reply.currency)

    async def _call(self, on_output: Output, **changes: object) -> ReportReply:
        request = self.request.model_copy(update=changes)
        return await call_tool(
            "report", request, ReportReply, self.credentials, on_output=on_output
        )


def parse_items(texts: Iterable[str]) -> dict[str, tuple[str | None, ...]]:
    """Reads items that are written as `page=home`, or `page=` for no value.

    In a dimension's name, `=` and a backslash each follow a backslash.
    """
    items: dict[str, tuple[str | None, ...]] = {}
    for text in texts:
        if not (parts := re.fullmatch(r"((?:[^=\\]|\\.)*)=(.*)", text, re.S)):
            raise UsageError(f"'{text}' is not like page=home. For no value, write page=")
        dimension = re.sub(r"\\(.)", r"\1", parts[1]).strip()
        items[dimension] = (*items.get(dimension, ()), parts[2] or None)
    return items


def item_text(dimension: str, item: str | None) -> str:
    """Writes an item as `parse_items` reads it."""
    return re.sub(r"([=\\])", r"\\\1", dimension) + f"={item or ''}"


async def ask(workspace: Workspace, apps: str | Choice, question: Question) -> Asked:
    """Prepares one report over an app, or over several."""
    config = await workspace.state.read(production, workspace.config)
    choice = Choice([apps]) if isinstance(apps, str) else apps
    counted, twins, notices = reported_apps(config, choice, question.by)
    sources = {app: _source(config, app) for app in (*counted, *twins)}
    _refuse_size(question)
    attribution = _attribution(question.attribution, question.lookback)
    currency = _currency(question.currency)
    first, last = await workspace.state.read(chosen_dates, counted, question.first, question.last)
    sources, about_rates = await asyncio.to_thread(
        with_rates, config, sources, currency, days_between(first, last)
    )
    parts = []
    for app, source in sources.items():
        segments, formulas = await _resolve(config, app, question)
        store, is_in_total = store_place(config, config.apps[app].store), app in counted
        parts.append(
            OtherApp(
                store=store,
                source=source,
                segments=segments,
                formulas=formulas,
                is_in_total=is_in_total,
            )
        )
    own, *others = parts
    report = Report(
        metrics=tuple(question.metrics),
        by=tuple(question.by),
        first=first,
        last=last,
        segments=own.segments,
        formulas=own.formulas,
        items=dict(question.items),
        attribution=attribution,
        counts_repeats=question.counts_repeats,
        limit=question.limit,
        currency=currency,
    )
    memory_mb = limits.memory_mb if (limits := LIMITS.get()) else None
    return Asked(
        ReportRequest(
            store=own.store,
            source=own.source,
            report=report,
            others=tuple(others),
            memory_mb=memory_mb,
        ),
        await credentials_for(config, [part.store.connection for part in parts]),
        (*notices, *await workspace.state.read(caveats, config, list(sources), report)),
        about_rates,
    )


async def report_names(
    config: Config, app: str, trials: Mapping[str, Report] | None = None
) -> NamesReply:
    """Lists the dimensions and metrics that an app's reports offer, and the faults of `trials`."""
    source, store = _source(config, app), store_place(config, config.apps[app].store)
    credentials = await credentials_for(config, [store.connection])
    request = NamesRequest(store=store, source=source, trials=dict(trials or {}))
    return await call_tool("report_names", request, NamesReply, credentials)


async def usable_definitions(config: Config, app: str) -> tuple[NamesReply, list[str]]:
    """Lists an app's names and segments, without the definitions that the caller could not use."""
    found = await resolve_all(config, app)
    found.segments |= {name: BUILT_IN[name] for name in BUILT_IN if name not in found.segments}
    names = await report_names(config, app, trials_of(found, by=()))
    usable = [name for name in found.metrics if f"metric '{name}'" not in names.faults]
    unusable = config.app(app).metrics.keys() - usable
    metrics = {name: about for name, about in names.metrics.items() if name not in unusable}
    segments = [name for name in found.segments if f"segment '{name}'" not in names.faults]
    return NamesReply(dimensions=names.dimensions, metrics=metrics, faults={}), segments


def trials_of(found: Resolved, by: tuple[str, ...]) -> dict[str, Report]:
    """Makes a report that uses each definition, so that its names are looked up in the tables."""
    plain = Report(metrics=("occurrences",), by=by, first=date.today(), last=date.today())
    return {
        f"segment '{name}'": plain.model_copy(update={"segments": (rule,)})
        for name, rule in found.segments.items()
    } | {
        f"metric '{name}'": plain.model_copy(update={"metrics": (name,), "formulas": {name: one}})
        for name, one in found.metrics.items()
    }


async def _resolve(
    config: Config, app: str, question: Question
) -> tuple[tuple[Rule, ...], dict[str, Formula]]:
    try:
        return await resolve(config, app, question.segments, question.metrics)
    except DefinitionError:
        if caller().is_full:
            raise
        raise UsageError(
            "A segment or a calculated metric of this report is wrongly defined. Only the role full"
            " sees how, as that may quote its values."
        ) from None


def _source(config: Config, app: str) -> ReportSource:
    """Says which tables a report reads, and which of their dimensions the caller may."""
    allowed = None if caller().is_full else config.http.read_dimensions
    return report_source(config, app).model_copy(update={"allowed": allowed})


def _refuse_size(question: Question) -> None:
    if not question.metrics:
        raise UsageError("A report needs a metric, such as visits.")
    parents = question.items.keys() - set(question.by)
    for asked, most, noun in (
        (question.metrics, MAX_METRICS, "metrics"),
        (question.by, MAX_DIMENSIONS, "dimensions"),
        (question.segments, MAX_SEGMENTS, "segments"),
        (parents, MAX_PARENTS, "items to break down"),
    ):
        if len(asked) > most:
            raise UsageError(f"A report has at most {most} {noun}, and this one has {len(asked)}.")


def _currency(text: str | None) -> str | None:
    try:
        return None if text is None else currency_code(text)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _attribution(model: str | None, lookback: str | None) -> Attribution | None:
    if model is None:
        if lookback is not None:
            raise UsageError("A lookback needs an attribution model.")
        return None
    models, name = get_args(AttributionModel), re.sub(r"[\s-]+", "_", model.strip().lower())
    if name not in models:
        hint = did_you_mean(name, models)
        raise UsageError(f"There is no model '{model}'.{hint} There are: {listed(models, 20)}.")
    span = (lookback or "30d").strip().lower()
    days = re.fullmatch(r"([0-9]{1,4}) ?d(ays?)?", span)
    if span not in ("visit", "visitor") and not (days and 0 < int(days[1]) <= MAX_LOOKBACK_DAYS):
        raise UsageError(
            f"'{lookback}' is not a lookback. Use visit, visitor, or from 1d to"
            f" {MAX_LOOKBACK_DAYS}d."
        )
    return Attribution.model_validate({"model": name, "lookback": int(days[1]) if days else span})
