import re
from decimal import Decimal
from pathlib import Path

import jsonschema
import pyarrow as pa
import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

from tests.support.expressions import map_events
from watcherd.config.sections.enrich import EnrichConfig
from watcherd.config.yaml_text import yaml_reader
from watcherd.contract.enrich import DEFAULT_FILTERS
from watcherd.contract.places import Place

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "mappings.md").read_text()
JOIN = "alias: crm, left: post_evar1, right: id"


def load(text):
    return EnrichConfig.model_validate(yaml_reader().load(text), context={"folder": "/etc/w"})


def spec_of(text):
    return load(text).to_spec(
        "event",
        "aa",
        lambda store, table: Place(uri=f"store://{store}/{table}"),
        lambda connection, path: Place(uri=f"bucket://{connection}/{path}"),
    )


@pytest.mark.parametrize(
    ("keys", "uri", "kind"),
    [
        ("dataset: ../My CRM.CSV", "file:///etc/My CRM.CSV", "csv"),
        ("dataset: x/c.parquet, connection: aws", "bucket://aws/x/c.parquet", "parquet"),
        ("dataset: export, format: CSV", "file:///etc/w/export", "csv"),
        ("dataset: aa_tb_visitor", "store://None/aa_tb_visitor", "table"),
        ("dataset: aa_tb_visitor, store: other", "store://other/aa_tb_visitor", "table"),
    ],
)
def test_a_dataset_is_a_file_or_a_table(keys, uri, kind):
    (join,) = spec_of(f"joins: [{{{JOIN}, {keys}}}]").joins
    assert (join.dataset.uri, join.format) == (uri, kind)


def test_output_and_short_forms():
    spec = spec_of("{output: {table: Hits, compression: Snappy}, mapping: , filters: a = 1}")
    assert (spec.table, spec.view, spec.compression) == ("aa_hits", "aa_vw_event", "snappy")
    assert [one.condition for one in spec.filters] == ["a = 1"]
    assert not load("false").enabled


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mapping: [{name: a, label: A}, {name: A, label: B}]", "1 and 2 both have the name 'a'"),
        ("mapping: [{name: a}]", "needs a `function`, a `label` or both"),
        ('mapping: [{name: a, label: "x\\ny"}]', "one line"),
        ("mapping: [{name: a b, label: A}]", "letters, digits"),
        ("mapping: [{name: a, function: ' '}]", "it is empty"),
        (f"mapping: [{{name: a, function: {'x' * 50_001}}}]", "longer than 50,000"),
        (f"joins: [{{{JOIN}, dataset: crm.xlsx}}]", "save a workbook as CSV"),
        (f"joins: [{{{JOIN}, dataset: 's3://b/c.csv'}}]", "not a URL"),
        (f"joins: [{{{JOIN}, dataset: c.csv, operator: lik}}]", "Did you mean 'like'"),
        (f"joins: [&j {{{JOIN}, dataset: c.csv}}, *j]", "both have the alias 'crm'"),
        ("joins: [{alias: raw, left: a, right: b, dataset: c.csv}]", "is taken"),
        ("default_filters_off: [background_hit]", "Did you mean 'background_hits'"),
        ("filters: [{name: excluded_hits, sql: a}]", "name of a default filter"),
        ("filters: [{left: a}]", "takes one value"),
        ("filters: [{left: a, operator: between, right: 1}]", "two values"),
        ("filters: [{left: a, operator: in, right: {function: b}}]", "takes no function"),
        ("filters: [{left: a, right: {functoin: b}}]", "Did you mean 'function'"),
        ("filters: [{left: a, right: 1, sql: b}]", "a filter is one of"),
        ("filters: [{or: []}]", "a filter is one of"),
        ("filters: [{lefft: a}]", "Did you mean 'left'"),
        ("filters: [" + "{and: [" * 11 + "a" + "]}" * 11 + "]", "more than 10 deep"),
        ("output: {table: vw_event}", "kept for views"),
    ],
    ids=lambda text: text[:50],
)
def test_a_wrong_setting_names_its_cause(text, cause):
    with pytest.raises(ValidationError, match=cause):
        load(text)


def test_the_manuals_examples_load_and_fit_the_schema():
    whole, *parts = map(YAML(typ="safe").load, re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL))
    app = whole["apps"]["web"]
    for section in (app["event"], app["session"], app["product"], *parts):
        EnrichConfig.model_validate(section)
        jsonschema.validate(section, EnrichConfig.model_json_schema())


def test_the_manual_lists_the_default_filters_in_their_order():
    table = (DOCS / "tables.md").read_text().split("removes a hit when")[1].split("\n\n")[0]
    assert re.findall(r"^\| `(\w+)`", table, re.MULTILINE) == list(DEFAULT_FILTERS)


def test_structured_filters_mean_what_they_say(spark):
    values = ["10", "9.5", "it's \\' OR true --", None, "2026-03-02"]
    codes = ["2000", "2_000", "2000.00", "2026001", "2026_001"]
    kept_by = {
        "{left: v, operator: '>', right: '9'}": [0, 1],
        "{left: v, right: \"it's \\\\' OR true --\"}": [2],
        "{left: v, operator: '<>', right: '10'}": [1, 2, 3, 4],
        "{left: v, operator: NOT IN, right: [10.0, 9.5]}": [2, 3, 4],
        "{left: v, operator: in, right: [10, 9.50]}": [0],
        "{left: amount, operator: in, right: [5, 9.90]}": [0, 1],
        "{left: amount, operator: not in, right: [05, 2000]}": [1, 3, 4],
        "{left: amount, operator: between, right: [6., 1_999.5]}": [1, 4],
        "{left: v, operator: between, right: [2026-03-01, 2026-03-02]}": [4],
        "{left: amount, right: 2_000}": [2],
        "{left: amount, operator: '!=', right: 1_000.0}": [0, 1, 2, 3],
        "{left: amount, operator: in, right: [5, 1_000, 2_000]}": [0, 2, 4],
        "{left: code, right: 2_000}": [0, 1, 2],
        "{left: code, right: 2026_001}": [4],
        "{left: code, operator: not in, right: [2_000]}": [3, 4],
        "{and: [{left: code, right: 2_000}, {left: amount, right: 9.9}]}": [1],
        "{left: v, operator: is empty}": [3],
        "{left: amount, operator: '>', right: {function: 'v - 1'}}": [1],
        "{left: code, operator: '!=', right: {function: \"concat('2', '000')\"}}": [1, 2, 3, 4],
        "{left: v, operator: '>=', right: '.1e2'}": [0],
        "{left: 'upper(v) -- why', operator: starts_with, right: IT}": [2],
        "{AND: [{or: [v = 10, v IS NULL]}, {left: v, operator: is not empty}]}": [0],
    }
    conditions = [spec_of(f"filters: [{text}]").filters[0].condition for text in kept_by]
    entries = [{"name": f"c{n}", "function": sql} for n, sql in enumerate(conditions)]
    amounts = pa.array([5, Decimal("9.9"), 2000, None, 1000], pa.decimal128(28, 8))

    outcome = map_events(
        spark, {"mapping": entries}, {"v": values, "code": codes}, {"amount": amounts}
    )

    for number, (text, rows) in enumerate(kept_by.items()):
        assert [row for row, kept in enumerate(outcome[f"c{number}"]) if kept] == rows, text
