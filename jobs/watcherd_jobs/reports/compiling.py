"""Compiles a report into one query, which adds up its apps' measures and ranks the rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile

from watcherd.contract.reports import MAX_DIMENSIONS, Interval, Report, SqlEngine
from watcherd.text.wording import listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.reports.dimensions import Dimension
from watcherd_jobs.reports.engines import heading, rendered
from watcherd_jobs.reports.figures import Measure
from watcherd_jobs.reports.measuring import Measurer
from watcherd_jobs.reports.metrics import NAMED_METRICS
from watcherd_jobs.reports.money import Money
from watcherd_jobs.reports.names import Names
from watcherd_jobs.reports.scans import Dates, Query, Scan, all_of, any_of

_BUILT_IN = {metric.name for metric in NAMED_METRICS}


@dataclass(frozen=True)
class Part:
    """Is one app of a report, with the report as that app's definitions word it."""

    report: Report
    names: Names

    @property
    def app(self) -> str:
        return self.names.probes.source.app


class Compiler:
    """Compiles one report once. With `is_total`, its rows are not told apart by `by`.

    An `interval` comes before the dimensions, and splits a total too. Each app is measured by
    itself, so no visit, visitor or touch reaches from one into another.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        schema: str | None,
        *,
        is_total: bool,
        interval: Interval | None,
    ) -> None:
        self._parts, self._report = parts, parts[0].report
        report, sources = self._report, [part.names.probes.source for part in parts]
        if len(report.by) > MAX_DIMENSIONS:
            raise JobError(f"A report has at most {MAX_DIMENSIONS} dimensions.")
        parents = [name for name in report.items if name not in report.by]
        if any(len(report.items[name]) != 1 for name in parents):
            raise JobError("A report can break down only one item of each dimension.")
        self._asked = [
            *parents,
            *([interval] if interval else ()),
            *(() if is_total else report.by),
        ]
        self._shown = range(len(parents), len(self._asked))
        self._query = Query(sources[0], Dates(report.first, report.last), schema)
        self._money = Money(report, sources)
        self._apps: list[Measurer] = []
        for part, query in zip(parts, map(self._query.of_app, sources), strict=True):
            with self._naming(part):
                app = Measurer(
                    part.report, part.names, query, self._money, self._asked, self._shown
                )
            self._apps.append(app)
        # The report's sums. Each is one measure of every app, and has a column.
        self._sums: dict[tuple[Measure, ...], str] = {}
        self.notices = list(self._compared()) if parts[1:] else []

    @property
    def currency(self) -> str | None:
        """Gives the currency of the report's amounts, if it has any and they have a known one."""
        return self._money.currency if any(one.power for one in self._apps[0].figures) else None

    @property
    def is_converted(self) -> bool:
        return any(one.is_converted for app in self._apps for one in app.measures)

    def sql(self, engine: SqlEngine, *, is_printed: bool) -> str:
        figures = [self._figure(number) for number in range(len(self._report.metrics))]
        selects = []
        for number, (part, app) in enumerate(zip(self._parts, self._apps, strict=True)):
            with self._naming(part):
                selects += [
                    self._aligned(number, one) for one in app.selects(is_printed=is_printed)
                ]
        step = self._united(selects)
        return rendered(self._query.text(self._ranked(step, figures, engine)), engine)

    @contextmanager
    def _naming(self, part: Part) -> Iterator[None]:
        try:
            yield
        except JobError as error:
            if self._parts[1:]:
                error.args = (f"{part.app}: {error}",)
            raise

    def _compared(self) -> Iterator[str]:
        """Raises for a dimension that the apps cannot share, and yields what else to know."""
        for number, name in enumerate(self._asked):
            own = [app.dimensions[number] for app in self._apps]
            if len({one.kind for one in own}) > 1:
                kinds = self._by_app([one.kind for one in own])
                raise JobError(f"{name} has items of different types: {kinds}. Map it alike.")
        named = {n: [app.dimensions[i] for app in self._apps] for i, n in enumerate(self._asked)}
        labels = {
            name: [app.names.label(one) for app, one in zip(self._apps, own, strict=True)]
            for name, own in named.items()
        }
        labelled = list(labels.items())
        for number, name in enumerate(self._report.metrics):
            for each in self._paired(number):
                pairs = zip(self._apps, each, strict=True)
                labelled.append((name, [app.names.label(one.metric) for app, one in pairs]))
        for name, found in labelled:
            if len({(label or "").casefold() for label in found}) > 1:
                shown = self._by_app([f"'{label}'" if label else "no label" for label in found])
                yield f"{name} may not mean the same in each app: {shown}. A label finds its own."
        if any(one.metric.name == "visitors" for one in self._apps[0].measures):
            yield "Visitors are counted in each app and added up, so a person can count in several."

    def _by_app(self, values: Sequence[str]) -> str:
        pairs = zip(values, self._parts, strict=True)
        return listed([f"{value} in {part.app}" for value, part in pairs], 20)

    def _paired(self, number: int) -> list[tuple[Measure, ...]]:
        """Gives each term of a metric's formula as every app measures it, or raises if they differ.

        A suite may have its own event or column for a term, but not another built-in metric.
        """
        name, own = self._report.metrics[number], [app.figures[number] for app in self._apps]
        terms = list(zip(*(one.measures for one in own), strict=False))
        is_unlike = len({one.form for one in own}) > 1 or any(
            len({one.metric.name for one in each} & _BUILT_IN) > 1 for each in terms
        )
        if is_unlike:
            raise JobError(
                f"{name} is not calculated alike in {listed([part.app for part in self._parts])}."
                " Define it once, in a template that they extend."
            )
        return terms

    def _figure(self, number: int) -> str:
        """Writes one of the report's metrics. A formula is worked out from the apps' sums."""
        name, own = self._report.metrics[number], [app.figures[number] for app in self._apps]
        sums = [
            f"coalesce(hit.{self._sums.setdefault(each, f'measure_{len(self._sums) + 1}')}, 0)"
            for each in self._paired(number)
        ]
        if amounts := [amount for one in own for amount in one.amounts]:
            if self._money.matters:
                self._refuse_unlike_amounts(name, [one.amounts for one in own])
            first = self._apps[0]
            self._money.check(amounts[0], is_by_currency=_has_currency(first.every))
            if self._money.is_mixed and not _has_currency(first.dimensions):
                return "CAST(NULL AS DECIMAL(38, 8))"  # the total of several currencies
        return own[0].form.format(*sums)

    def _refuse_unlike_amounts(self, name: str, amounts: Sequence[Sequence[str]]) -> None:
        if len(set(map(len, amounts))) > 1:
            kinds = self._by_app([listed(list(own)) or "none" for own in amounts])
            raise JobError(
                f"The apps do not agree on the amounts in {name}: {kinds}. See `metric_types`."
            )

    def _aligned(self, number: int, select: str) -> str:
        """Gives an app's SELECT the report's columns, since apps may order their own otherwise."""
        own = {name: self._apps[number].measures[each[number]] for each, name in self._sums.items()}
        if not own or list(own) == list(own.values()) == list(self._apps[number].measures.values()):
            return select
        shown = [f"{kind}_{n}" for kind in ("key", "item") for n in self._shown]
        columns = {name: name for name in shown} | own
        step = self._query.step(self._parts[number].app, select)
        return Scan(self._query, step).select({n: f"hit.{one}" for n, one in columns.items()})

    def _united(self, selects: Sequence[str]) -> str:
        step = self._query.step("figures", " UNION ALL ".join(selects))
        if len(selects) == 1:
            return step
        keys = {f"key_{n}": f"hit.key_{n}" for n in self._shown}
        items = {f"item_{n}": f"min(hit.item_{n})" for n in self._shown}
        sums = {name: f"sum(hit.{name})" for name in self._sums.values() or ["measure_0"]}
        if self._parts[1:]:  # shares are floats, whose sum would show its error
            shared = (name for each, name in self._sums.items() if each[0].is_attributed)
            sums |= {name: f"round({sums[name]}, 8)" for name in shared}
        select = Scan(self._query, step).select(keys | items | sums, keys=len(keys))
        return self._query.step("figures", select)

    def _ranked(self, step: str, figures: Sequence[str], engine: SqlEngine) -> str:
        """Writes the last SELECT, which orders rows by any leading dates and the first metric."""
        shown, report = self._shown, self._report
        items = [f"hit.item_{n}" for n in shown]
        if len(shown) > 1:  # an item has one spelling in all its rows
            items = [f"min(hit.item_{n}) OVER (PARTITION BY hit.key_{n})" for n in shown]
        names = [heading(name, engine) for name in (*self._asked[shown.start :], *report.metrics)]
        if len({name.lower() for name in names}) < len(names):
            raise JobError("A report names each dimension and metric once.")
        columns = dict(zip(names, (*items, *figures), strict=True))
        if not shown:
            return Scan(self._query, step).select(columns)
        has_items = all_of(*(f"hit.key_{n} IS NOT NULL" for n in shown))
        has_figure = (f"hit.{name} <> 0" for name in self._sums.values() or ["measure_0"])
        select = Scan(self._query, step).select(columns, any_of([has_items, *has_figure]))
        dimensions = self._apps[0].dimensions[shown.start :]
        timed = len(
            list(takewhile(lambda one: one.is_calendar and one.name != "day_of_week", dimensions))
        )
        places = [str(place) for place in range(1, len(shown) + 1)]
        order = [*places[:timed], f"{len(shown) + 1} DESC", *places[timed:]]
        limit = f" LIMIT {report.limit}" if report.limit else ""
        return f"{select} ORDER BY {', '.join(order)}{limit}"


def _has_currency(dimensions: Sequence[Dimension]) -> bool:
    """Says whether some dimensions keep currencies apart. A classification of it may not."""
    return any(one.is_of_app and one.name == "currency" for one in dimensions)
