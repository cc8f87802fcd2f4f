"""Compiles one app's share of a report: its measures, and the SELECTs that sum them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from watcherd.contract.reports import Report
from watcherd.contract.segments import Arithmetic, Constant, Formula, Named, Rule, Segmented
from watcherd.feeds.calendar import days_between
from watcherd.text.wording import listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.reports import attribution, metrics
from watcherd_jobs.reports.dimensions import Dimension, of_app
from watcherd_jobs.reports.figures import Layout, Measure, Rows, summed
from watcherd_jobs.reports.metrics import Counting, Items, Metric
from watcherd_jobs.reports.money import Money, rate_of, refuse_missing_rates
from watcherd_jobs.reports.names import HASH, Names
from watcherd_jobs.reports.scans import Query, Scan, all_of
from watcherd_jobs.reports.segments import Segments


@dataclass(frozen=True)
class Figure:
    """Says how one of a report's metrics follows from sums, which may be those of several apps."""

    form: str  # SQL, with `{}` for each measure's sum
    measures: tuple[Measure, ...] = ()
    amounts: tuple[str, ...] = ()  # the names of those that are money
    # How often the currency is a factor of its unit: 1 in revenue / orders, and 0 in a count or a
    # share of revenue. It is None for the number 0, which has any unit.
    power: int | None = 0


class Measurer:
    """Measures one app's hits by the dimensions in `asked`, of which those in `shown` are keys."""

    def __init__(
        self,
        report: Report,
        names: Names,
        query: Query,
        money: Money,
        asked: Sequence[str],
        shown: range,
    ) -> None:
        self._report, self.names, self._query, self._money = report, names, query, money
        self._asked, self._shown, self._probes = asked, shown, names.probes
        self._segments = Segments(names)
        self.dimensions = list(map(self._dimension, asked))
        # A total counts what the rows count, such as the instances of their dimension.
        self.every = list(map(names.dimension, (*asked[: shown.start], *report.by)))
        self._lead = next((one for one in self.every if not one.is_context), None)
        self._touched = attribution.attributed_dimension(self.every) if report.attribution else None
        self.measures: dict[Measure, str] = {}  # each with its column
        self._check_items()
        self._check_attribution()
        self.figures = list(map(self._figure, report.metrics))

    def selects(self, *, is_printed: bool) -> list[str]:
        """Writes the SELECTs whose sums, added up by their keys, are the measures.

        A printed query may run when more dates are stored, so it needs every date's rate.
        """
        report, source = self._report, self._query.source
        if any(one.is_converted for one in self.measures):
            days = set(days_between(report.first, report.last))
            needed = days if is_printed else days.intersection(self._probes.stored_dates)
            refuse_missing_rates(source, report.currency, needed)
        wanted = {self._asked.index(n): own for n, own in report.items.items() if n in self._asked}
        layout = Layout(self._shown, wanted, self.measures)
        selects = [*self._counted(layout), *self._attributed(layout)]
        compared = self._segments.compared if self._money.matters else ()
        if amounts := sorted(one.name for one in compared if self.names.is_amount(one)):
            self._probes.notices.append(
                f"Segments compare {listed(amounts)} in the suite's own currency, unconverted."
            )
        return selects

    def _dimension(self, name: str) -> Dimension:
        found, wanted = self.names.dimension(name), self._report.currency
        if wanted and found.is_of_app and found.name == "currency":
            return of_app(found.name, found.about, lambda _: wanted)
        return found

    def _figure(self, name: str) -> Figure:
        found = self._report.formulas.get(name) or self.names.metric(name)
        if isinstance(found, Metric):
            is_attributed = self._touched in self.dimensions and self._takes_attribution(name)
            return self._sum(name, Measure(found, is_attributed=is_attributed))
        figure = self._formula(name, found, ())
        is_rounded = " AS DOUBLE)" in figure.form
        return replace(figure, form=f"round({figure.form}, 8)") if is_rounded else figure

    def _formula(self, name: str, formula: Formula, segments: tuple[Rule, ...]) -> Figure:
        match formula:
            case Constant(value=value):
                is_large = abs(value) >= 10**6  # as integers, a few of them would overflow
                form = f"CAST({value:f} AS DECIMAL(38, 8))" if is_large else f"({value:f})"
                return Figure(form, power=0 if value else None)
            case Segmented():
                return self._formula(name, formula.formula, (*segments, formula.segment))
            case Named():
                found = self.names.metric(formula.name)
                if isinstance(found, Metric):
                    return self._sum(formula.name, Measure(found, segments))
                return self._formula(name, found, segments)
            case Arithmetic(kind=operator):
                left, right = (
                    self._formula(name, one, segments) for one in (formula.left, formula.right)
                )
                form = f"({left.form} {operator} {right.form})"  # a sum or difference stays exact
                if operator in "*/":
                    other = f"nullif({right.form}, 0)" if operator == "/" else right.form
                    form = f"(CAST({left.form} AS DOUBLE) {operator} CAST({other} AS DOUBLE))"
                power = self._power(name, operator, left.power, right.power)
                return Figure(
                    form, left.measures + right.measures, left.amounts + right.amounts, power
                )

    def _power(self, name: str, operator: str, left: int | None, right: int | None) -> int | None:
        if left is None or right is None:
            return None if operator in "*/" else left if right is None else right
        if operator in "*/":
            return left + right if operator == "*" else left - right
        if left != right and self._money.converts(self._query.source):
            raise JobError(
                f"{name} cannot be converted: it adds or subtracts an amount and a plain number,"
                " whose currency is not known. Map that number to a column, and name the column"
                " in `metric_types` as currency."
            )
        return left or right

    def _sum(self, name: str, measure: Measure) -> Figure:
        metric, money = measure.metric, self._money
        is_amount = self.names.is_amount(metric, probes=money.matters)
        if is_amount is None and money.matters:
            raise JobError(
                f"A feed does not say whether {name} is an amount, which a report across"
                f" currencies must know. Give the app `metric_types: {{{metric.name}: currency}}`,"
                " or else numeric or counter."
            )
        if is_amount and money.converts(self._query.source):
            measure = replace(measure, is_converted=True)
        self.measures.setdefault(measure, f"measure_{len(self.measures) + 1}")
        return Figure("{}", (measure,), (name,) if is_amount else (), int(bool(is_amount)))

    def _check_items(self) -> None:
        for name, wanted in self._report.items.items():
            dimension, items = self.names.dimension(name), list(filter(None, wanted))
            self.names.refuse_misspelt_dates(dimension, items)
            if self.names.is_hashed(dimension) and not all(map(HASH.fullmatch, items)):
                self._probes.notices.append(
                    f"{name} is hashed, so a plain value finds only hits that were stored unhashed."
                )

    def _check_attribution(self) -> None:
        report = self._report
        if not report.attribution:
            return
        others = [name for name in report.metrics if not self._takes_attribution(name)]
        if len(others) == len(report.metrics):
            raise JobError(
                f"As in Workspace, attribution does not apply to {listed(others)}. It applies to"
                " orders, units, revenue, shopping and custom events, and under participation to"
                " page_views."
            )
        if others:
            self._probes.notices.append(
                f"As in Workspace, {listed(others)} is counted without attribution."
            )

    def _takes_attribution(self, name: str) -> bool:
        metric, chosen = self._report.formulas.get(name), self._report.attribution
        found = metric or self.names.metric(name)
        return bool(
            chosen and isinstance(found, Metric) and attribution.applies(chosen.model, found)
        )

    def _counting(self, hits: Scan) -> Counting:
        first_stored, repeats = self._probes.first_stored, self._report.counts_repeats
        return Counting(hits, first_stored, self.dimensions, self._lead, repeats)

    def _in_segments(self, segments: Sequence[Rule], hits: Scan) -> str:
        return all_of(*(self._segments.holds(segment, hits) for segment in segments))

    def _counted(self, layout: Layout) -> Iterator[str]:
        """Yields SELECTs that sum the measures without attribution, from one pass over the hits.

        Measures that count the same hits under the same items share a SELECT.
        """
        measures = [one for one in self.measures if not one.is_attributed]
        if not measures and self.measures:
            return
        dates, has_instances = self._query.dates, metrics.INSTANCES in (m.metric for m in measures)
        if has_instances and self._lead:
            self._probes.refuse_unknown_instances(self._lead, dates)
        needs_visit = any(one.metric.needs_visit for one in measures)
        needs_visit |= has_instances and not self._report.counts_repeats
        hits = self._query.hits(dates.with_whole_visits if needs_visit else dates)
        counting, chosen = self._counting(hits), self._in_segments(self._report.segments, hits)
        groups: dict[tuple[Items, str], Rows] = {}
        for measure in measures or [Measure(metrics.OCCURRENCES)]:
            metric = measure.metric
            items = metric.items(counting)
            is_counted = all_of(metric.dated(counting) if needs_visit else "TRUE", chosen)
            rows = groups.setdefault((items, is_counted), Rows(hits.dates, items, is_counted))
            self.measures.setdefault(measure, "measure_0")  # a formula may have no metric at all
            rows.values[measure] = self._in_segments(measure.segments, hits), metric.value(counting)
            rows.rate = rate_of(hits) if measure.is_converted else rows.rate
        moved = [rows.moved(hits.column) for rows in groups.values()]
        step = hits.step("hits")
        yield from (summed(self._query, step, rows, layout) for rows in moved)

    def _attributed(self, layout: Layout) -> Iterator[str]:
        measures = [one for one in self.measures if one.is_attributed]
        chosen, touched, dates = self._report.attribution, self._touched, self._query.dates
        if not (measures and chosen and touched):
            return
        hits = self._query.hits(attribution.lookback(chosen, dates))
        self._probes.refuse_unknown_instances(touched, hits.dates)
        counting = replace(self._counting(hits), lead=touched)
        is_counted = all_of(dates.condition, self._in_segments(self._report.segments, hits))
        values = {one: ("TRUE", one.metric.value(counting)) for one in measures}
        conversions = Rows(hits.dates, metrics.items_as_set(counting), is_counted, values)
        if any(one.is_converted for one in measures):
            conversions.rate = rate_of(hits)
        yield summed(self._query, *attribution.credited(chosen, touched, hits, conversions), layout)
