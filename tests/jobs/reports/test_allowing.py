"""What the role `read` may report on, however a column is reached."""

from datetime import date

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from tests.support.reports.hits import Suite, build_tables
from tests.support.reports.literal import buying, setting, visit
from watcherd.contract.reports import Report
from watcherd.contract.segments import Comparison, Container, Named, Segmented
from watcherd_jobs.errors import NotAllowedError
from watcherd_jobs.lake import TableInfo
from watcherd_jobs.reports.reporter import Reporter

DAY = date(2025, 9, 10)
MAPPED = {
    "page_name": "concat(post_pagename, post_evar1)",
    "site_section": "lower(coalesce(post_channel, 'none'))",
    "campaign": "crm.campaign",
    "referrer_type": "post_evar1",
    "day_of_week": "post_evar1",
    "cust_field2": "post_evar1",
    "customer_number": "cast(post_evar1 as long)",
}
LABELS = {"cust_field1": "Site Section", "cust_field3": "Browser", "cust_field2": "Coupon"}
BY_EVAR = Container(scope="visits", rule=Comparison(left="evar1", operator="=", right=("x",)))


@pytest.fixture(scope="module")
def allowing(tmp_path_factory):
    """`allowing(*names)` opens a plain store, or one with the mappings and labels above."""
    folder = tmp_path_factory.mktemp("allowing")
    hits = visit("a", setting(evar1="x"), buying(5))
    classes = {"campaign": {"c": {"Owner": "Acquisition"}}, "evar1": {"x": {"Name": "Ann"}}}
    lake, source = build_tables(Suite(hits, classifications=classes), folder)
    stored = DeltaTable(folder / "lake" / source.event).to_pyarrow_dataset()
    kept = [n for n in stored.schema.names if not (n.startswith("cust_") and n[-2].isdigit())]
    rows = stored.to_table(kept).append_column("customer_number", pa.array([4711] * len(hits)))
    functions = {f"function.{name}": text for name, text in MAPPED.items()}
    day = {"event_date": str(DAY)}
    lake.replace(
        "mapped",
        schema=rows.schema,
        info=TableInfo("web", "shop", "event", labels=LABELS, details=functions),
        partition_by=["event_date"],
        partitions=[day],
        files=[lake.write("mapped", day, rows.drop_columns("event_date"))],
    )
    return lambda *names, event=source.event: Reporter.open(
        lake, source.model_copy(update={"allowed": names, "event": event})
    )


def is_allowed(reporter, by=(), metric="visits", **fields):
    report = Report(metrics=(metric,), by=(by,) if by else (), first=DAY, last=DAY, **fields)
    try:
        reporter.sql(report, "duckdb")
    except NotAllowedError:
        return False
    return True


def test_no_part_of_a_report_reaches_a_dimension_that_is_not_listed(allowing):
    with allowing("Page", "campaign.Owner", "not_in_this_app") as reporter:
        for name in ("page", "page_name", "hour", "week", "Campaign.owner"):
            assert is_allowed(reporter, name), name
        for name in ("evar1", "cust_field1", "evar1.Name", "campaign", "entry_page", "visitor_id"):
            assert not is_allowed(reporter, name), name
        assert not is_allowed(reporter, "page", items={"evar1": ("x",)})
        assert not is_allowed(reporter, segments=(BY_EVAR,))
        formula = Segmented(formula=Named(name="orders"), segment=BY_EVAR)
        assert not is_allowed(reporter, metric="hers", formulas={"hers": formula})
        dimensions, _ = reporter.names(DAY, DAY).offered()
        assert list(dimensions)[-2:] == ["page", "campaign.Owner"]
        assert not {"campaign", "evar1.Name", "page_url"} & dimensions.keys()


def test_a_label_or_a_mapping_cannot_stand_behind_an_allowed_name(allowing):
    listed = ("page", "entry_page", "site_section", "campaign", "referrer_type", "browser", "evar2")
    with allowing(*listed, event="mapped") as reporter:
        assert is_allowed(reporter, "site_section")  # its mapping only tidies its own value
        for name in {*listed, "Site Section", "Browser", "day_of_week"} - {"site_section"}:
            assert not is_allowed(reporter, name), name
        assert not is_allowed(reporter, "hour", "customer_number")
        assert "customer_number" not in reporter.names(DAY, DAY).offered()[1]
    with allowing("Coupon", "page_name", "customer_number", event="mapped") as reporter:
        assert is_allowed(reporter, "Coupon", "customer_number")
        assert not is_allowed(reporter, "page_name")
        assert "post_evar1" not in str(reporter.names(DAY, DAY).offered())
