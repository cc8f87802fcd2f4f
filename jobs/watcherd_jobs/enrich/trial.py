"""Tries one expression on a sample of real rows."""

from collections import Counter
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from watcherd.contract.enrich import EnrichSpec, JoinSpec, MappingSpec
from watcherd.contract.expressions import Trial, TrialResult
from watcherd.text.wording import counted
from watcherd_jobs.building.checking import AppCheck, on_no_rows
from watcherd_jobs.enrich.samples import sample
from watcherd_jobs.expressions.accounting import Failures
from watcherd_jobs.expressions.compiling import where
from watcherd_jobs.expressions.errors import blaming, shortened
from watcherd_jobs.expressions.plan import ExpressionPlan
from watcherd_jobs.expressions.text.lexer import everywhere, tokenize
from watcherd_jobs.reading.json_rows import json_array, json_value
from watcherd_jobs.spark.arrow import frame_of, rows_of

SAMPLE_ROWS = 5000
_EXAMPLES = 5

RESULT = "tried_expression"
WHERE = "The expression"


def try_on_rows(check: AppCheck, trial: Trial) -> TrialResult:
    process = trial.process
    if process != "event":
        check.compile("event", check.app.enrich["event"])
    spec = _with_only_what_it_needs(check.app.enrich[process], trial)
    scope = check.scope(process)
    plan = ExpressionPlan(spec, scope, check.lake, {RESULT: WHERE})
    kind = dict(on_no_rows(check.spark(), plan, scope).dtypes)[RESULT]
    if check.unloaded:
        return TrialResult(type=kind)
    rows, hits = sample(check.lake, check.app, process, plan.inputs, SAMPLE_ROWS)
    if not rows.num_rows:
        return TrialResult(type=kind)
    frame = partial(frame_of, check.spark())
    if hits is None:
        ids, rows = ["_tried"], rows.append_column("_tried", pa.arange(0, rows.num_rows))
        results: DataFrame = plan.map_rows(frame(rows), ids)
    else:
        ids = ["_bucket", "_id"]
        results = plan.map_groups(frame(rows), frame(hits), ids, ["_order"])
    with plan.explaining_failures():
        mapped = rows_of(results)
    kept, tally = plan.row_filter.split(mapped)
    tally.raise_if_multiplied()
    return trial_result(trial, kind, kept, rows, ids, plan.row_filter.failures(mapped, RESULT))


def trial_result(
    trial: Trial, kind: str, kept: pa.Table, rows: pa.Table, ids: list[str], failures: Failures
) -> TrialResult:
    """Builds a trial's reply from its results, `kept`, and their inputs, `rows`."""
    headings, shown = _beside_inputs(kept, rows, ids, trial)
    return TrialResult(
        type=kind,
        rows_tried=kept.num_rows,
        nulls=kept[RESULT].null_count,
        failed_casts=failures.casts,
        failing_inputs=_commonest_inputs(failures.rows, rows, ids, trial),
        headings=tuple(headings),
        rows=tuple(tuple(map(_as_text, row)) for row in shown),
        as_json="".join(json_array(headings, [shown] if shown else [])),
    )


def _with_only_what_it_needs(spec: EnrichSpec, trial: Trial) -> EnrichSpec:
    """Builds a spec of the expression and only the entries and joins that it depends on.

    A fault in any other entry then cannot get in its way.
    """
    mapping = [MappingSpec(name=RESULT, function=trial.expression)]
    joins: list[JoinSpec] = []
    words = _words(trial.expression, WHERE)
    for entry in reversed(spec.mapping):
        if entry.function and entry.name in words:
            mapping.insert(0, entry)
            words |= _words(entry.function, where(trial.process, entry))
    for join in reversed(spec.joins):
        if join.alias in words:
            joins.insert(0, join)
            words |= _words(join.left, where(trial.process, join))
    return spec.model_copy(update={"mapping": tuple(mapping), "joins": tuple(joins), "filters": ()})


def _words(sql: str, place: str) -> set[str]:
    with blaming(place):
        return {level[index].name for level, index in everywhere(tokenize(sql))}


def _beside_inputs(
    kept: pa.Table, rows: pa.Table, ids: list[str], trial: Trial
) -> tuple[list[str], list[list[object]]]:
    """Returns headings and rows that show each result beside its inputs.

    Most hits leave most variables empty, so rows that have a result or an input come first.
    """
    named = _input_headings(rows)
    inputs = {tuple(row[name] for name in ids): row for row in rows.to_pylist()}
    shown = []
    for row in kept.sort_by([(name, "ascending") for name in ids]).to_pylist():
        given = inputs[tuple(row[name] for name in ids)]
        shown.append([*(given[name] for name in named), row[RESULT]])
        if "_id" in ids:
            shown[-1].insert(0, row["_id"])
    shown.sort(key=lambda row: (row[-1] is None, row.count(None) == len(row)))
    own_id = [f"{trial.process}_id"] if "_id" in ids else []
    return [*own_id, *named.values(), "result"], shown[: trial.limit]


def _commonest_inputs(
    failed: pa.Table, rows: pa.Table, ids: list[str], trial: Trial
) -> tuple[str, ...]:
    """Describes the inputs of the results `failed`. A group of hits is known by its id."""
    named = ({"_id": f"{trial.process}_id"} if "_id" in ids else {}) | _input_headings(rows)
    keys = {tuple(row.values()) for row in failed.select(ids).to_pylist()}
    counts = Counter(
        ", ".join(f"{heading} = {_quoted(row[name])}" for name, heading in named.items())
        for row in rows.to_pylist()
        if named and tuple(row[name] for name in ids) in keys
    )
    return tuple(f"{text} ({counted(n, 'row')})" for text, n in counts.most_common(_EXAMPLES))


def _input_headings(rows: pa.Table) -> dict[str, str]:
    """Maps each input column to its heading, which drops `raw.` where that is unambiguous."""
    plain = {name: name.removeprefix("raw.") for name in rows.column_names if name[0] != "_"}
    uses = Counter(plain.values())
    return {name: short if uses[short] == 1 else name for name, short in plain.items()}


def _quoted(value: object) -> str:
    return "null" if value is None else repr(shortened(_as_text(value) or ""))


def _as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json_value(value).strip('"')
