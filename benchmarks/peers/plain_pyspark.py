"""The baseline: the script that one would write without watcherd. Arguments: feed, output.

It does less than watcherd: no MD5 or counts, no atomic commit, 100 events rather than 400.
Spark's CSV reader cannot follow Adobe's escapes, so the hits that hold them come out wrong.
"""

import sys
import tarfile
from pathlib import Path

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

LOOKUPS = {
    "browser": "browser.tsv",
    "os": "operating_systems.tsv",
    "country": "country.tsv",
    "language": "languages.tsv",
    "connection_type": "connection_type.tsv",
}
COPIED = {
    "report_suite": "username",
    "page_name": "post_pagename",
    "page_url": "post_page_url",
    "referrer": "post_referrer",
    "campaign": "post_campaign",
    "channel": "post_channel",
    "currency": "post_currency",
    "purchase_id": "post_purchaseid",
    "cloud_id": "mcvisid",
    "geo_country": "geo_country",
    "geo_region": "geo_region",
    "geo_city": "geo_city",
}


def load(spark: SparkSession, feed: Path, lookups: Path) -> DataFrame:
    names = (lookups / "column_headers.tsv").read_text().rstrip("\n").split("\t")
    schema = StructType([StructField(name, StringType()) for name in names])
    parts = [str(path) for path in feed.glob("*.tsv.gz")]
    return spark.read.csv(parts, schema, sep="\t", quote="")


def enrich(spark: SparkSession, raw: DataFrame, lookups: Path) -> DataFrame:
    hits = raw.where(
        (F.col("exclude_hit") == "0")
        & (F.col("post_customer_perspective") == "0")
        & ~F.col("post_page_event").isin("53", "63")
    )
    for column, file in LOOKUPS.items():
        schema = f"{column} string, {column}_name string"
        names = spark.read.csv(str(lookups / file), schema, sep="\t", quote="")
        hits = hits.join(F.broadcast(names), column, "left")
    hits = hits.withColumn("events", F.concat(F.lit(","), "post_event_list", F.lit(",")))
    return hits.select(
        *(column.alias(name) for name, column in derived().items()),
        *(F.col(source).alias(name) for name, source in COPIED.items()),
        *(F.col(f"{column}_name").alias(column) for column in LOOKUPS),
        *(F.col(f"post_evar{n}").alias(f"cust_field{n}") for n in range(1, 251)),
        *(F.col(f"post_prop{n}").alias(f"cust_field{250 + n}") for n in range(1, 76)),
        *(event_value(199 + n).alias(f"cust_metric{n}") for n in range(1, 101)),
    )


def derived() -> dict[str, Column]:
    visitor = ("post_visid_high", "post_visid_low")
    visit = (*visitor, "visit_num", "visit_start_time_gmt")
    wall_clock = F.try_to_timestamp("date_time")
    is_traffic = ~F.col("hit_source").isin("5", "7", "8", "9")
    is_page_view = is_traffic & F.coalesce("post_pagename", "post_page_url").isNotNull()
    is_order = F.col("events").contains(",1,") & (F.col("duplicate_purchase") == "0")
    return {
        "event_date": F.to_date(wall_clock),
        "event_hour": F.hour(wall_clock),
        "week_start_date": F.trunc(wall_clock, "week"),
        "hit_time": F.timestamp_seconds(F.col("post_cust_hit_time_gmt").try_cast("long")),
        "hit_id": F.concat_ws("-", "hitid_high", "hitid_low"),
        "visitor_id": F.when(is_traffic, F.concat_ws("-", *visitor)),
        "session_id": F.when(is_traffic, F.concat_ws("-", *visit)),
        "visit_number": F.col("visit_num").try_cast("int"),
        "hit_number": F.col("visit_page_num").try_cast("int"),
        "page_views": is_page_view.cast("int"),
        "orders": F.when(is_order, 1).otherwise(0),
        "units": F.when(is_order, product_total(2)),
        "revenue": F.when(is_order, product_total(3)),
    }


def event_value(event_id: int) -> Column:
    """`contains` settles nearly every row, and is far faster than parsing the list into a map."""
    events = F.col("events")
    value = F.regexp_extract(events, f",{event_id}=([^,:]*)", 1).try_cast("decimal(18,2)")
    return F.when(events.contains(f",{event_id},"), 1).when(events.contains(f",{event_id}="), value)


def product_total(field: int) -> Column:
    def add(total: Column, product: Column) -> Column:
        value = F.get(F.split(product, ";"), field).try_cast("decimal(18,2)")
        return (total + F.coalesce(value, F.lit(0))).cast("decimal(18,2)")

    without_escapes = F.regexp_replace("post_product_list", r"\^.", "")
    return F.aggregate(F.split(without_escapes, ","), F.lit(0).cast("decimal(18,2)"), add)


def main(feed: Path, output: Path) -> None:
    spark = SparkSession.builder.getOrCreate()
    lookups = output / "lookups"
    with tarfile.open(next(feed.glob("*-lookup_data.tar.gz"))) as archive:
        archive.extractall(lookups)
    load(spark, feed, lookups).write.parquet(str(output / "raw"), compression="zstd")
    events = enrich(spark, spark.read.parquet(str(output / "raw")), lookups)
    events.write.parquet(str(output / "event"), compression="zstd")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
