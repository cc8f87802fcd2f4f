"""Through the loader, the enrich processes and watcherctl."""

import json
import re
import subprocess
import sys
from collections import Counter
from datetime import date
from pathlib import Path

import pytest

from tests.support.expressions import mapping
from tests.support.manual import ROOT
from tests.support.steps import ENRICH, App
from watcherd.config.file.loading import load_config
from watcherd.contract.access import Credentials
from watcherd.contract.expressions import ExpressionRequest, SyntaxReply, Trial
from watcherd.demo.packing import write_delivery
from watcherd.demo.shop import Shop
from watcherd.errors import WatcherdError
from watcherd.feeds.period import Period
from watcherd.operations.apps import expressions as operations
from watcherd.operations.apps import syntax
from watcherd.operations.apps.mapping import propose_import
from watcherd.runs.spark.specs import app_spec
from watcherd_jobs.errors import JobError
from watcherd_jobs.expressions.text.functions import FUNCTIONS
from watcherd_jobs.tools import expressions as tool
from watcherd_jobs.tools.syntax import problems_of

DAY = date(2026, 3, 4)
MANUAL = (ROOT / "docs" / "mappings.md").read_text()
CRM = {"dataset": "crm.csv", "alias": "crm", "left": "post_evar1", "right": "id"}


def write_config(folder, **sections):
    watcher = {"connection": "drop", "path": ".", "report_suite": "shop", "frequency": "daily"}
    settings = {
        "state_dir": "state",
        "connections": {"drop": {"type": "local", "root": "feeds"}},
        "stores": {"lake": {"location": "lake"}},
        "watchers": {"shop": watcher | {"timezone": "America/New_York"}},
        "apps": {"web": {"watcher": "shop", "store": "lake", **sections}},
    }
    (folder / "feeds").mkdir(exist_ok=True)
    (folder / "watcherd.yaml").write_text(json.dumps(settings))
    return load_config(folder / "watcherd.yaml")


def app_of(spark, folder, **sections):
    app = App(spark, folder / "lake")
    app.app = app_spec(write_config(folder, **sections), "web")
    return app


def manual_table(heading):
    rows = MANUAL.partition(f"| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    cells = ([cell.strip() for cell in row.strip("|").split("|")] for row in rows)
    return {left.strip("`"): None if right == "null" else right.strip("`") for left, right in cells}


def test_each_example_in_the_manual_and_lookups_from_the_hits_own_delivery(spark, tmp_path):
    hit, examples = manual_table("Feed column"), manual_table("Example")
    functions = {f"c{number}": f"string({text})" for number, text in enumerate(examples)}
    app = app_of(
        spark, tmp_path, event={"mapping": mapping(**functions, name="lookup('browser', browser)")}
    )
    for day, name in ((4, "Lynx"), (5, "Renamed")):
        own = hit | {"date_time": f"2026-03-0{day} 10:00:00"}
        period, lookups = Period(date(2026, 3, day), None), {"browser.tsv": {"7": name}}
        write_delivery(tmp_path / "feeds", "shop", period, [own], lookups=lookups)

    app.run(tmp_path / "feeds", steps=("loader", "event"))

    first, second = app.table("tb_event", [*functions, "name"]).to_pylist()
    assert dict(zip(examples, first.values(), strict=False)) == examples
    assert (first["name"], second["name"]) == ("Lynx", "Renamed")
    assert {text.partition("(")[0] for text in examples} == set(FUNCTIONS)


@pytest.fixture(scope="module")
def shop():
    return Shop(DAY, frequency="daily", hits_per_day=400, late_share=0)


@pytest.fixture(scope="module")
def built(spark, shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expressions")
    rows = "".join(f"{key};{segment};\r\n" for key, segment in shop.segments.items())
    saved = f"\ufeffCRM export;;\r\n;;\r\nID;Segment;\r\n{rows};;\r\n"
    (folder / "crm.csv").write_bytes(saved.encode())
    app = app_of(
        spark,
        folder,
        event={"joins": [CRM], "mapping": mapping(segment="crm.segment", bad="post_evar1 * 2")},
        product={"mapping": mapping(buyer="segment"), "filters": ["units > 0"]},
        session={"mapping": mapping(path="listagg(page_name, '>')"), "filters": ["hits > 1"]},
        visitor={"mapping": mapping(segment="last(segment)")},
    )
    shop.write(folder / "feeds", parts=2)
    return app, app.run(folder / "feeds")


def test_a_csv_as_a_spreadsheet_saves_it_reaches_all_four_tables(shop, built):
    app, figures = built
    rows = [
        row
        for period in shop.periods
        for row in zip(shop.rows(period), shop.hits_in(period), strict=True)
    ]
    counted = [(row.get("post_evar1"), hit) for row, hit in rows if hit.is_counted]
    revenue = Counter()
    for customer, hit in counted:
        revenue[shop.segments.get(customer)] += hit.revenue

    for table, column in (("tb_event", "segment"), ("tb_product", "buyer")):
        found = Counter()
        for row in app.table(table, [column, "revenue"]).to_pylist():
            found[row[column]] += row["revenue"]
        assert +found == +revenue
    assert len(+revenue) > 1
    assert figures["event"].failed_casts == {"bad": sum(1 for customer, _ in counted if customer)}
    assert set(app.table("tb_visitor")["segment"].to_pylist()) == set(revenue)


def test_a_sessions_path_is_in_hit_order_and_its_filter_is_counted(shop, built):
    app, figures = built
    visits = {}
    for hit in sorted((hit for hit in shop.hits if hit.is_traffic), key=lambda hit: hit.position):
        visits.setdefault((id(hit.visit), hit.day), []).append(hit.page_name)
    paths = [">".join(filter(None, pages)) for pages in visits.values() if len(pages) > 1]

    assert Counter(app.table("tb_session")["path"].to_pylist()) == Counter(paths)
    assert figures["session"].counts.filtered == {
        "hits > 1": len(visits) - len(paths),
        "hits_without_session_id": sum(hit.action.is_upload for hit in shop.hits),
    }


def test_a_fault_in_the_last_process_changes_no_table(spark, built):
    app, _ = built
    versions = [app.lake.table(f"aa_tb_{name}").version for name in ENRICH]
    wrong = app_of(spark, app.store.parent, visitor={"mapping": mapping(x="first(post_evr1)")})

    results = wrong.attempt(steps=ENRICH, dates=(DAY,))

    assert re.match("visitor mapping 'x': .* Did you mean 'post_evar1'", results["event"].error)
    assert [app.lake.table(f"aa_tb_{name}").version for name in ENRICH] == versions


@pytest.fixture
def in_process(spark, monkeypatch):
    """The tool with the suite's own Spark session."""

    async def call(_, request):
        return tool.answer(request, Credentials())

    async def parse(_, request, *__, **___):
        return SyntaxReply(problems=tuple(problems_of(spark, request)))

    monkeypatch.setattr(tool, "_spark", lambda: spark)
    monkeypatch.setattr(operations, "_call", call)
    monkeypatch.setattr(syntax, "call_tool", parse)


async def test_check_uses_the_newest_header_before_anything_is_loaded(in_process, tmp_path):
    config = write_config(
        tmp_path,
        event={"mapping": mapping(amount="cast(post_evar3 AS decimal(9,2))")},
        product={"joins": [CRM | {"dataset": "aa_tb_event"}]},
        session={"mapping": mapping(total="sum(amount)")},
        visitor={"filters": ["post_evar4 = 1"]},
    )
    assert (
        "no delivery has arrived"
        in (await operations.check_expressions(config, "web")).unchecked[0]
    )
    for day, column in ((1, "post_evar4"), (2, "post_evar3")):
        write_delivery(
            tmp_path / "feeds", "shop", Period(date(2026, 3, day), None), [{column: "1"}]
        )

    check = await operations.check_expressions(config, "web")

    assert check.types == {
        "event": {"amount": "decimal(9,2)"},
        "session": {"total": "decimal(19,2)"},
    }
    assert check.problems == (
        "visitor filter \"post_evar4 = 1\": there is no column 'post_evar4'."
        " Did you mean 'post_evar3'?",
    )
    assert "joins aa_tb_event, which the first run builds" in check.unchecked[0]
    assert not (tmp_path / "lake").exists()


async def test_check_names_each_wrong_entry_but_none_that_only_uses_one(in_process, built):
    wrong = mapping(first="lowr(ip)", second="post_evr1", third="ip +", revenue="raw.nothing")
    config = write_config(
        built[0].store.parent,
        event={
            "joins": [CRM | {"dataset": "gone.csv"}],
            "mapping": [*wrong, *mapping(a="upper(second)", b="a", c="crm.segment", d="ip")],
            "filters": ["revenue + 1"],
        },
        session={"mapping": mapping(e="max(b)", f="max(d)", fourth="ip")},
    )
    check = await operations.check_expressions(config, "web")
    assert sorted(problem.partition(": ")[0] for problem in check.problems) == [
        'event filter "revenue + 1"',
        "event join 'crm'",
        *(f"event mapping '{name}'" for name in ("first", "revenue", "second", "third")),
        "session mapping 'fourth'",
    ]


async def test_of_two_filters_that_start_alike_only_the_wrong_one_is_blamed(in_process, built):
    start = f"ip <> '{'x' * 200}' AND "  # longer than a message quotes
    filters = [f"{start}true", f"{start}nothing"]
    config = write_config(built[0].store.parent, event={"filters": filters})
    (problem,) = (await operations.check_expressions(config, "web")).problems
    assert "there is no column 'nothing'" in problem


async def test_an_import_before_the_first_delivery_is_parsed(in_process, tmp_path):
    config, file = write_config(tmp_path), tmp_path / "mapping.csv"
    sound = "ok,CASE WHEN (url_host(x) IN ('a')) AND NOT (y BETWEEN (1) AND 2) THEN (int(z)) END\n"
    file.write_text(f"name,function\n{sound}a,post_evar1 +\nb,upper(Lowr(post_evar1))\n")
    with pytest.raises(WatcherdError) as refusal:
        await propose_import(config, "web", "event", file, "utf-8", False)
    first, second, _ = str(refusal.value).splitlines()
    assert "event mapping 'a': it is not valid Spark SQL" in first
    assert "event mapping 'b': there is no function lowr(). Did you mean 'lower'?" in second


def test_labels_are_checked_without_spark(built, monkeypatch):
    monkeypatch.setattr(tool, "_spark", lambda: pytest.fail("Spark was started"))
    config = write_config(
        built[0].store.parent, event={"mapping": [{"name": "revenu", "label": "R"}]}
    )
    check = tool.answer(ExpressionRequest(app=app_spec(config, "web")), Credentials())
    assert "Did you mean 'revenue'" in check.problems[0]


def test_try_on_sessions(in_process, built):
    def tried(expression):
        trial = Trial(process="session", expression=expression, limit=3)
        return tool.answer(ExpressionRequest(app=built[0].app, trial=trial), Credentials()).trial

    result = tried("count(*) - hits")
    assert (result.headings, result.type) == (("session_id", "hits", "result"), "bigint")
    assert [row[-1] for row in result.rows] == ["0"] * 3
    with pytest.raises(JobError, match=r"^The expression: there is no column 'hitz'"):
        tried("hitz")


def test_watcherctl_mapping_try(shop, built):
    folder = built[0].store.parent
    write_config(folder, event={"joins": [CRM], "mapping": mapping(broken="no_such_column")})
    command = [Path(sys.executable).with_name("watcherctl"), "--config", folder / "watcherd.yaml"]
    done = subprocess.run(
        [*command, "mapping", "try", "web", "upper(crm.segment)", "--json"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)
    assert len(rows) == 20
    assert all(row["result"] == shop.segments[row["post_evar1"]].upper() for row in rows)
