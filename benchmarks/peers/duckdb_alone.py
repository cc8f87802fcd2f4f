"""The plain PySpark script's two tables, from DuckDB on every core. Arguments: feed, output.

It reads escapes rightly, but only in lax mode, which silently drops a row's extra values. It
checks no MD5 or count, commits nothing, and has 100 events rather than 400.
"""

import sys
import tarfile
from pathlib import Path

import duckdb

LOOKUPS = {
    "browser": "browser.tsv",
    "os": "operating_systems.tsv",
    "country": "country.tsv",
    "language": "languages.tsv",
    "connection_type": "connection_type.tsv",
}
AS_TEXT = "delim = '\t', quote = '', header = false, auto_detect = false"
AS_PARQUET = "(FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 50000, PER_THREAD_OUTPUT)"
COLUMNS = """
    username AS report_suite, post_pagename AS page_name, post_page_url AS page_url,
    post_referrer AS referrer, post_campaign AS campaign, post_channel AS channel,
    post_currency AS currency, post_purchaseid AS purchase_id, mcvisid AS cloud_id,
    geo_country, geo_region, geo_city,
    wall_clock::DATE AS event_date, hour(wall_clock) AS event_hour,
    date_trunc('week', wall_clock)::DATE AS week_start_date,
    make_timestamp(try_cast(post_cust_hit_time_gmt AS BIGINT) * 1000000) AS hit_time,
    hitid_high || '-' || hitid_low AS hit_id,
    CASE WHEN is_traffic THEN post_visid_high || '-' || post_visid_low END AS visitor_id,
    visitor_id || '-' || visit_num || '-' || visit_start_time_gmt AS session_id,
    try_cast(visit_num AS INT) AS visit_number, try_cast(visit_page_num AS INT) AS hit_number,
    (is_traffic AND coalesce(post_pagename, post_page_url) IS NOT NULL)::INT AS page_views,
    coalesce(is_order, false)::INT AS orders
"""
COUNTED = """
    exclude_hit = '0' AND post_customer_perspective = '0' AND post_page_event NOT IN ('53', '63')
"""


def load(feed: Path, lookups: Path, raw: Path) -> None:
    names = (lookups / "column_headers.tsv").read_text().rstrip("\n").split("\t")
    columns = dict.fromkeys(names, "VARCHAR")
    options = f"{AS_TEXT}, escape = '\\', strict_mode = false, columns = {columns}"
    duckdb.execute(f"COPY (FROM read_csv('{feed}/*.tsv.gz', {options})) TO '{raw}' {AS_PARQUET}")


def enrich(raw: Path, lookups: Path, event: Path) -> None:
    columns = [
        COLUMNS,
        f"{product_total(3)} AS units, {product_total(4)} AS revenue",
        *(f"{column}_names.name AS {column}" for column in LOOKUPS),
        *(f"post_evar{n} AS cust_field{n}" for n in range(1, 251)),
        *(f"post_prop{n} AS cust_field{250 + n}" for n in range(1, 76)),
        *(f"{event_value(199 + n)} AS cust_metric{n}" for n in range(1, 101)),
    ]
    joins = [
        f"LEFT JOIN read_csv('{lookups / file}', {AS_TEXT}, escape = '',"
        f" columns = {{id: 'VARCHAR', name: 'VARCHAR'}}) {column}_names"
        f" ON {column}_names.id = hits.{column}"
        for column, file in LOOKUPS.items()
    ]
    hits = f"""
        SELECT *, try_cast(date_time AS TIMESTAMP) AS wall_clock,
            ',' || post_event_list || ',' AS events,
            hit_source NOT IN ('5', '7', '8', '9') AS is_traffic,
            contains(events, ',1,') AND duplicate_purchase = '0' AS is_order
        FROM '{raw}/*.parquet' WHERE {COUNTED}
    """
    query = f"SELECT {', '.join(columns)} FROM ({hits}) hits {' '.join(joins)}"
    duckdb.execute(f"COPY ({query}) TO '{event}' {AS_PARQUET}")


def event_value(event_id: int) -> str:
    value = f"try_cast(regexp_extract(events, ',{event_id}=([^,:]*)', 1) AS DECIMAL(18, 2))"
    return (
        f"CASE WHEN contains(events, ',{event_id},') THEN 1"
        f" WHEN contains(events, ',{event_id}=') THEN {value} END"
    )


def product_total(field: int) -> str:
    products = r"string_split(regexp_replace(post_product_list, '\^.', '', 'g'), ',')"
    value = f"try_cast(split_part(product, ';', {field}) AS DECIMAL(18, 2))"
    total = f"list_sum([{value} FOR product IN {products}])::DECIMAL(18, 2)"
    return f"CASE WHEN is_order THEN {total} END"


def main(feed: Path, output: Path) -> None:
    lookups = output / "lookups"
    with tarfile.open(next(feed.glob("*-lookup_data.tar.gz"))) as archive:
        archive.extractall(lookups)
    duckdb.execute("SET preserve_insertion_order = false")
    load(feed, lookups, output / "raw")
    enrich(output / "raw", lookups, output / "event")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
