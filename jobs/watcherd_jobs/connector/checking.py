"""Compiles a connector on no rows, and tries an expression on real ones."""

import pyarrow as pa

from watcherd.contract.connector import XDM, ConnectorSpec, XdmMappingSpec
from watcherd.contract.expressions import Trial, TrialResult
from watcherd.contract.xdm import standard_leaves
from watcherd_jobs.building.checking import AppCheck
from watcherd_jobs.building.sources import Reader
from watcherd_jobs.connector.calculations import Calculations
from watcherd_jobs.connector.events import XdmPart
from watcherd_jobs.connector.fields.layout import Layout
from watcherd_jobs.connector.fields.shapes import leaves_of
from watcherd_jobs.connector.fields.validation import refuse_unusable_limits
from watcherd_jobs.connector.process import sources_of
from watcherd_jobs.connector.tables import leaves_in
from watcherd_jobs.enrich.samples import first_rows
from watcherd_jobs.enrich.trial import RESULT, SAMPLE_ROWS, WHERE, trial_result
from watcherd_jobs.lake.nesting import as_stored
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.spark.arrow import frame_of, rows_of, spark_name

_TRIED = "_tried.expression"


class ConnectorCheck:
    def __init__(self, check: AppCheck) -> None:
        """Sets up the check. `check` must have compiled the event process already."""
        self.spark, self.lake, self.app = check.spark, check.lake, check.app
        self.spec, self.scope = check.app.connector or ConnectorSpec(), check.scope("connector")

    def types(self) -> dict[str, str]:
        """Returns the type of each custom leaf, as Spark spells it."""
        refuse_unusable_limits(self.spec.leaves)
        layout, calculated = Layout(self.spec, self.scope.feed), {}
        if layout.calculated or self.spec.rules:
            plan = self._plan(layout)
            calculated = plan.types(plan.output_schema(plan.on_no_rows(self.spark())))
        passed = {target: kind for target, (_, kind) in layout.passed.items()}
        custom = as_stored(pa.schema(layout.declared | passed | calculated))
        leaves = leaves_of((column.name, column.type) for column in custom)
        return {leaf: spark_name(kind) for leaf, kind in leaves.items()}

    def standard_leaves(self) -> tuple[str, ...]:
        """Lists the standard leaves that the feed's columns fill, or that a hit has filled."""
        used = leaves_in(self.lake.table(self.app.table(XDM)))
        leaves = Layout(self.spec, self.scope.feed).types({}, used)
        return tuple(leaf for leaf in leaves if leaf in standard_leaves())

    def _plan(self, layout: Layout) -> Calculations:
        return Calculations(layout, self.scope, self.lake, self.app.table(XDM), {_TRIED: WHERE})

    def try_on_rows(self, trial: Trial) -> TrialResult:
        layout = Layout(self._with_only_what_it_needs(trial.expression), self.scope.feed)
        plan, spark = self._plan(layout), self.spark()
        column = list(plan.columns.targets)[-1]
        kind = dict(plan.on_no_rows(spark).dtypes)[column]
        events = self.lake.table(self.app.enrich["event"].table)
        files = events.newest_slices() if events else []
        reader, lineage = Reader(self.lake, self.app), Lineage(self.lake, self.app)
        parts = (
            XdmPart(reader, layout.spec, layout.passed, plan.columns, [source])
            for source in sources_of(lineage, files)
        )
        rows = first_rows(parts, plan.inputs, SAMPLE_ROWS)
        if not rows.num_rows:
            return TrialResult(type=kind)
        rows = rows.append_column("_tried", pa.arange(0, rows.num_rows))
        with plan.each_on_its_own(spark), plan.explaining_failures():
            results = rows_of(plan.map_rows(frame_of(spark, rows), ["_tried"]))
        kept, _ = plan.row_filter.split(results)
        # A name that starts with _ is not shown.
        paths = {
            c: path.lstrip("_") for c, path in plan.columns.inputs.items() if c in rows.schema.names
        }
        failed = plan.row_filter.failures(results)
        kept = kept.rename_columns({column: RESULT})
        return trial_result(trial, kind, kept, rows.rename_columns(paths), ["_tried"], failed)

    def _with_only_what_it_needs(self, expression: str) -> ConnectorSpec:
        """Builds a spec of the expression and only the entries that it depends on.

        A fault in any other entry then cannot get in its way.
        """
        mapping, text = [XdmMappingSpec(target=_TRIED, function=expression)], expression.lower()
        for entry in reversed(self.spec.mapping):
            if entry.target.lower() in text.replace("`", ""):
                mapping.insert(0, entry)
                text += f" {entry.function or ''}".lower()
        return self.spec.model_copy(update={"mapping": tuple(mapping), "profile": None})
