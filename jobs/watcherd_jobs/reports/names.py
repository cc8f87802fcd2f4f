"""Looks up the dimensions and metrics that users name, in one app's tables."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches

import pyarrow as pa

from watcherd.contract.segments import Formula
from watcherd.text.wording import listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.reports import dimensions, metrics
from watcherd_jobs.reports.columns import (
    CUSTOM,
    DEFAULTS,
    DIMENSION_OF,
    DIMENSIONS,
    METRIC_OF,
    METRICS,
    StoredColumn,
)
from watcherd_jobs.reports.dimensions import PRODUCTS, Dimension
from watcherd_jobs.reports.engines import identifier
from watcherd_jobs.reports.metrics import Metric
from watcherd_jobs.reports.probes import Probes

# These columns are dimensions under their own names too, with the values that they hold.
_SHOWN_AS_STORED = {"marketing_channel_id", "first_touch_channel_id"}
HASH = re.compile(r"[0-9a-f]{32}")
_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"


def plain(name: str) -> str:
    """Folds a name, so that `Page Views` finds `page_views`."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


class Names:
    """Resolves names for reports on some dates: built-in ones first, then labels, then columns.

    A label that is typed exactly as it is written, such as `Campaign`, beats the built-in name.
    """

    def __init__(self, probes: Probes) -> None:
        self.probes, self._source = probes, probes.source
        self._events, self._products = probes.events, probes.products
        self._found: dict[str, Dimension] = {}

    def dimension(self, name: str) -> Dimension:
        if found := self._dimension(name):
            return found
        if self._metric(name):
            raise JobError(f"'{name}' is a metric, not a dimension.")
        raise _no_such("dimension", name, self._suggested_dimensions())

    def metric(self, name: str) -> Metric | Formula:
        if found := self._metric(name):
            return found
        if self._dimension(name):
            raise JobError(f"'{name}' is a dimension, not a metric.")
        raise _no_such("metric", name, [*self._suggested_metrics(), *self._source.calculated])

    def either(self, name: str) -> Dimension | Metric:
        """Resolves what a segment compares. A numeric `cust_field` is a dimension there."""
        metric = self._metric(name)
        if metric == metrics.INSTANCES:
            raise JobError(
                "A segment cannot compare plain `instances`. Compare a dimension with"
                " `counts: instances`, or a metric such as evar1_instances."
            )
        if isinstance(metric, Metric) and not (metric.column or "").startswith("cust_field"):
            return metric
        if dimension := self._dimension(name):
            return dimension
        if metric or plain(name) in map(plain, self._source.calculated):
            raise JobError(f"A segment cannot compare '{name}', which is a calculated metric.")
        known = [*self._suggested_dimensions(), *self._suggested_metrics()]
        raise _no_such("dimension or metric", name, known)

    def label(self, found: Dimension | Metric) -> str | None:
        column = self._events.get(found.column or "") or self._products.get(found.column or "")
        return column.label if column else None

    def is_amount(self, metric: Metric, *, probes: bool = True) -> bool | None:
        """Says whether a metric is money, or gives None if the config does not say.

        With `probes`, the tables can show that an event is only a counter.
        """
        column = self._events.get(metric.column or "") or self._products.get(metric.column or "")
        if metric.name == "revenue":
            return True
        if not metric.event and (not column or metric.column in METRIC_OF):
            return False
        for name, kind in self._source.metric_types.items():
            if isinstance(named := self._metric(name), Metric) and named.name == metric.name:
                return kind == "currency"
        return False if not column or (probes and self.probes.only_counts(column.name)) else None

    def is_hashed(self, dimension: Dimension) -> bool:
        is_end_page = dimension.name in ("entry_page", "exit_page")
        default = DEFAULTS.get("page_name" if is_end_page else dimension.column or "")
        # Of a product's dimensions, only a merchandising eVar is also set on the hit.
        is_variable = dimension.among != PRODUCTS or dimension.as_set
        is_raw = is_variable and not dimension.classification
        return bool(default and is_raw and self._source.hashed_columns & set(default.reads[:1]))

    def refuse_misspelt_dates(self, dimension: Dimension, items: Iterable[str]) -> None:
        """Raises for a date or an hour that is not spelt as items are, and so would find none."""
        name = dimension.name
        for item in items:
            if dimension.kind == "date" and not re.fullmatch(_DATE, item):
                raise JobError(f"'{item}' is no item of {name}. Write a date like 2026-03-01.")
            if name == "hour" and not re.fullmatch(f"{_DATE}T[0-9]{{2}}", item, re.I):
                raise JobError(
                    f"'{item}' is no item of hour. Write it like 2026-03-01T14, or use"
                    " hour_of_day, which is from 0 to 23."
                )

    def offered(self) -> tuple[dict[str, str], dict[str, str]]:
        """Lists the dimensions and the metrics that are worth offering, each with what it is.

        A numbered variable is among them only if it has a label or a mapping.
        """
        found = {one.name: one.about for one in dimensions.NAMED_DIMENSIONS}
        counted = {one.name: one.about for one in metrics.NAMED_METRICS}
        counted |= {name: about for name, (_, about) in metrics.RATIOS.items()}
        for column in (*self._events.values(), *self._products.values()):
            is_labelled = column.label and plain(column.label) not in (*DIMENSIONS, *METRICS)
            is_built_in = column.name in DIMENSION_OF or column.name in METRIC_OF
            is_plain = not (is_built_in or column.is_products or CUSTOM.fullmatch(column.name))
            if (is_labelled or column.is_users or is_plain) and column.kind:
                name = column.label if column.label and is_labelled else column.name
                (counted if column.is_metric else found).setdefault(name, column.about)
        for of, name in self.probes.classifications:
            found[f"{of}.{name}"] = f"a classification of {of}"
        return found, counted | dict.fromkeys(self._source.calculated, "a calculated metric")

    def _suggested_dimensions(self) -> list[str]:
        return [*self.offered()[0], *DIMENSIONS]

    def _suggested_metrics(self) -> list[str]:
        return [*self.offered()[1], *METRICS]

    def _dimension(self, name: str) -> Dimension | None:
        if name not in self._found and (found := self._variable(name) or self._classified(name)):
            if found.among == PRODUCTS:
                self.probes.refuse_unlinked_products(name)
            elif found.column:
                self.probes.check_built(name, found.column)
            self._found[name] = found
        return self._found.get(name)

    def _variable(self, name: str) -> Dimension | None:
        column = self._column(name, DIMENSIONS, lambda one: one.name not in METRIC_OF)
        if column is None:
            found = DIMENSIONS.get(plain(name))
            if found and found.is_of_app:
                return self._of_app(found)
            column = self._events.get(found.column or "") if found else None
            if not (found and column):
                return found
            if not (column.name.startswith("cust_field") or column.is_retyped(found)):
                return found
        return self._of_column(column)

    def _of_app(self, dimension: Dimension) -> Dimension:
        """Gives way to a mapped `currency`. Any other namesake of the user's gets a notice."""
        name = dimension.name
        if name == "currency" and (own := self._events.get(name)) and own.function:
            return self._of_column(own)
        for own in self._events.values():
            if own.name == name and not own.is_users:
                continue
            if name in (own.name, plain(own.label or "")):
                self.probes.notices.append(
                    f"{name} is watcherd's own dimension. For your column {own.name}, give it a"
                    " label with a capital, and type that."
                )
        return dimension

    def _of_column(self, column: StoredColumn) -> Dimension:
        built_in, kind = DIMENSION_OF.get(column.name), column.kind
        if kind is None:
            raise JobError(f"{column.name} cannot be a dimension: its type is {column.type}.")
        if pa.types.is_list(column.type):
            found = dimensions.of_list(column.name, column.about, column.name)
        elif pa.types.is_boolean(column.type):
            text = f"lower(CAST(hit.{identifier(column.name)} AS TEXT))"
            found = Dimension(column.name, column.about, lambda _: text, column.name)
        else:
            found = dimensions.of_column(column.name, column.about, column.name, kind)
        is_evar = bool(built_in and built_in.name.startswith("evar"))
        if column.is_products and (column.function or not is_evar):
            if found.among:
                raise JobError(f"{column.name} cannot be a dimension: it is a list on a product.")
            return dimensions.of_products(found)
        if not built_in or column.is_retyped(built_in):
            return found
        if column.is_users and not column.keeps(built_in):
            return found
        if column.name in _SHOWN_AS_STORED:
            return replace(found, is_set=built_in.is_set, set_column=built_in.set_column)
        is_bound = is_evar and self._is_merchandising(built_in)
        return dimensions.merchandising(built_in) if is_bound else built_in

    def _is_merchandising(self, evar: Dimension) -> bool:
        own = self._products.get(evar.column or "")
        if int(evar.name.removeprefix("evar")) in self._source.merchandising_evars:
            return True
        # A mapping may only tidy the product's value, as `lower(cust_field7)` does.
        itself = rf"(?<!event\.)\b{evar.column}\b"
        if not own or own.is_retyped(evar):
            return False
        if own.function and not re.search(itself, own.function, re.I):
            return False
        return self.probes.is_on_products(own.name)

    def _classified(self, name: str) -> Dimension | None:
        """Resolves `campaign.Owner`. Either half may have full stops of its own."""
        for stop in re.finditer(r"\.", name):
            base, wanted = self._variable(name[: stop.start()]), name[stop.end() :].strip()
            if base is None:
                continue
            own = [pair for pair in self.probes.classifications if self._is_named(pair[0], base)]
            same = [pair for pair in own if plain(pair[1]) == plain(wanted)]
            if same:
                return base.classified(*min(same, key=lambda pair: pair[1] != wanted))
            if own:
                known = (f"{name[: stop.start()]}.{column}" for _, column in own)
                raise _no_such("classification", name, known)
            if any(self._is_named(one, base) for one in self._source.classified):
                raise JobError(
                    f"The classification of {base.name} has not been loaded yet. The daemon does"
                    " that, as does: watcherd --once"
                )
            raise JobError(f"{base.name} has no classification. Add one to `classifications`.")
        return None

    def _is_named(self, name: str, dimension: Dimension) -> bool:
        named = self._variable(name)
        return named is not None and named.name == dimension.name

    def _metric(self, name: str) -> Metric | Formula | None:
        column = self._column(name, METRICS, lambda one: one.is_metric)
        if column is None and plain(name) in metrics.RATIOS:
            return metrics.RATIOS[plain(name)][0]
        found = METRIC_OF.get(column.name) if column else METRICS.get(plain(name))
        if column and not found:
            define = metrics.of_lines if column.is_products else metrics.of_column
            return define(column.name, column.about, column.name)
        return found and self._as_stored(found)

    def _as_stored(self, metric: Metric) -> Metric:
        """Adapts a built-in metric to tables that lack its column, or have a mapping for it."""
        if metric.column is None:
            return metric
        own, of_lines = self._events.get(metric.column), self._products.get(metric.column)
        if metric.event is None:
            self.probes.check_built(metric.name, metric.column)
        if own is None:  # no hit has had this event
            return replace(metric, value=lambda _: "0", by_line=False)
        if of_lines and of_lines.function and metric.event and not own.function:
            return metrics.of_lines(metric.name, metric.about, metric.column)
        is_hits_alone = metric.event and own.function and not (of_lines and of_lines.function)
        return replace(metric, by_line=False) if is_hits_alone or not of_lines else metric

    def _column(
        self, name: str, built_in: Mapping[str, object], fits: Callable[[StoredColumn], bool]
    ) -> StoredColumn | None:
        """Finds a column by its label or name, unless the name is a built-in one."""
        folded = plain(name)
        tests: list[Callable[[StoredColumn], bool]] = [lambda one: one.label == name != folded]
        if folded not in built_in:
            tests += [lambda one: plain(one.label or "") == folded, lambda one: one.name == folded]
        for is_it in tests:
            for columns in (self._events, self._products):
                found = [one for one in columns.values() if is_it(one) and fits(one)]
                if len(found) > 1:
                    names = listed([one.name for one in found])
                    raise JobError(f"'{name}' is the label of {names}. Name one of those.")
                if found:
                    return found[0]
        return None


def _no_such(kind: str, name: str, known: Iterable[str]) -> JobError:
    by_plain = {plain(one): one for one in reversed(list(known))}
    nearest = [by_plain[one] for one in get_close_matches(plain(name), by_plain, n=3)]
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    return JobError(
        f"There is no {kind} '{name}'.{hint} To list them: watcherctl report APP --names"
    )
