"""Times reports against hand-written DuckDB queries that give the same rows."""

import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import sites
from benchmarks.feed import DAY
from benchmarks.measuring import FailedError, Figures, measure, run_untimed
from watcherd.contract.access import Credentials
from watcherd.contract.places import Place
from watcherd.contract.reports import Attribution, Report, ReportSource
from watcherd.contract.segments import Checkpoint, Comparison, Sequence
from watcherd_jobs.lake import Lake
from watcherd_jobs.reading.catalog import Catalog
from watcherd_jobs.reading.database import run_query
from watcherd_jobs.reports.reporter import Reporter

REPEATS = 5
SOURCE = ReportSource(event="aa_tb_event", product="aa_tb_product")
_STEPS = [{"left": "page", "right": "home"}, {"left": "orders", "operator": ">", "right": 0}]
APP = {"segments": {"funnel": {"visitors": {"sequence": _STEPS, "within": "7d"}}}}
_FUNNEL = Sequence(
    scope="visitors",
    checkpoints=(
        Checkpoint(rule=Comparison(left="page", operator="=", right=("home",))),
        Checkpoint(rule=Comparison(left="orders", operator=">", right=("0",))),
    ),
    within_seconds=7 * 86_400,
)
_HITS = f"(FROM aa_tb_event WHERE event_date = DATE '{DAY}')"
_PLACE = "(visit_start_time, visit_number, visit_page_number)"


@dataclass(frozen=True)
class Case:
    metrics: str
    by: str
    by_hand: str
    is_in_funnel: bool = False
    attribution: Attribution | None = None

    @property
    def report(self) -> Report:
        return Report(
            metrics=tuple(self.metrics.split(",")),
            by=(self.by,),
            first=DAY,
            last=DAY,
            segments=(_FUNNEL,) if self.is_in_funnel else (),
            attribution=self.attribution,
        )

    @property
    def arguments(self) -> list[str]:
        words = ["--metrics", self.metrics, "--by", self.by, "--from", f"{DAY}", "--to", f"{DAY}"]
        words += ["--segment", "funnel"] if self.is_in_funnel else []
        return words + (["--attribution", self.attribution.model] if self.attribution else [])


CASES = {
    "pages": Case(
        "page_views,visits,visitors",
        "page",
        f"""SELECT min(page_name), sum(page_views), count(DISTINCT session_id),
            count(DISTINCT visitor_id) FROM {_HITS} GROUP BY lower(page_name) ORDER BY 2 DESC""",
    ),
    "entries": Case(
        "entries,seconds_spent",
        "page",
        f"""WITH hits AS (
              SELECT page_name, count(page_name) OVER visit AS pages_so_far,
                count(page_name) OVER (PARTITION BY session_id) AS pages,
                row_number() OVER visit AS place,
                last_value(CASE WHEN link_type IS NULL OR page_name IS NOT NULL
                  THEN coalesce(page_name, '') END IGNORE NULLS) OVER visit AS shown,
                greatest((lead(epoch_us(hit_time)) OVER visit - epoch_us(hit_time)) // 1000000, 0)
                  AS seconds
              FROM {_HITS} WHERE session_id IS NOT NULL
              WINDOW visit AS (PARTITION BY session_id ORDER BY visit_page_number, hit_time
                ROWS UNBOUNDED PRECEDING))
            SELECT min(nullif(shown, '')),
              count_if(pages_so_far = 1 AND page_name IS NOT NULL OR pages = 0 AND place = 1),
              sum(seconds) FROM hits GROUP BY lower(nullif(shown, '')) ORDER BY 2 DESC""",
    ),
    "products": Case(
        "revenue,orders,visits",
        "product",
        f"""WITH lines AS (
              SELECT hit_period, hit_row, min(product) AS product, sum(revenue) AS revenue
              FROM aa_tb_product WHERE event_date = DATE '{DAY}' GROUP BY 1, 2, lower(product))
            SELECT min(product), coalesce(sum(lines.revenue), 0), sum(hit.orders),
              count(DISTINCT session_id)
            FROM {_HITS} AS hit LEFT JOIN lines ON hit_period = period
              AND hit_row = CASE WHEN NOT is_duplicate_purchase THEN raw_row END
            GROUP BY lower(product) ORDER BY 2 DESC""",
    ),
    "sequence": Case(
        "page_views,visitors",
        "page",
        f"""SELECT min(page_name), sum(page_views), count(DISTINCT visitor_id) FROM {_HITS}
            WHERE visitor_id IN (
              SELECT visitor_id
              FROM (SELECT visitor_id, {_PLACE} AS place, hit_time FROM {_HITS}
                WHERE lower(page_name) = 'home') AS saw
              JOIN (SELECT visitor_id, {_PLACE} AS place, hit_time FROM {_HITS}
                WHERE orders > 0) AS bought USING (visitor_id)
              WHERE saw.place < bought.place
                AND epoch_us(bought.hit_time) - epoch_us(saw.hit_time) <= 604800000000)
            GROUP BY lower(page_name) ORDER BY 2 DESC""",
        is_in_funnel=True,
    ),
    "attribution": Case(
        "revenue",
        "marketing_channel",
        f"""WITH sales AS (SELECT period, raw_row, visitor_id, {_PLACE} AS place, revenue
                FROM {_HITS} WHERE revenue <> 0),
              touches AS (SELECT visitor_id, {_PLACE} AS place, marketing_channel_id AS channel
                FROM aa_tb_event WHERE event_date BETWEEN DATE '{DAY}' - 30 AND DATE '{DAY}'
                  AND marketing_channel_instances = 1)
            SELECT channel, sum(share) FROM (
              SELECT channel, revenue / count(*) OVER (PARTITION BY period, raw_row) AS share
              FROM sales LEFT JOIN touches
                ON touches.visitor_id = sales.visitor_id AND touches.place <= sales.place)
            GROUP BY channel ORDER BY 2 DESC""",
        attribution=Attribution(model="linear"),
    ),
}


def figures(folder: Path) -> Figures:
    """Gives each case's seconds in a built site, as a report and by hand, and the most memory."""
    sites.edit_app(folder, APP)
    run_untimed(sites.watcherctl(folder, "deploy", "web", "--yes"), folder)
    commands = (sites.watcherctl(folder, "report", "web", *one.arguments) for one in CASES.values())
    memory = max(measure(command, folder)["total_memory"] for command in commands)
    return {"memory": memory} | timed(Place.local(folder / "lake"))


def timed(store: Place) -> Figures:
    """Times each side from opening the tables to its last row, in this process."""

    def as_report(case: Case) -> list[list[object]]:
        with Reporter.open(Lake(store, Credentials()), SOURCE) as reporter:
            return [list(row.values()) for row in reporter.rows(case.report)]

    def by_hand(case: Case) -> list[list[object]]:
        with run_query(Catalog({"lake": store}, Credentials()), case.by_hand) as rows:
            return [list(row) for batch in rows.batches for row in batch]

    seconds: dict[str, list[float]] = {}
    for name, case in list(CASES.items()) * REPEATS:
        results = []
        for key, run in ((name, as_report), (f"{name}_by_hand", by_hand)):
            began = time.perf_counter()
            results.append(_to_the_cent(run(case)))
            seconds.setdefault(key, []).append(time.perf_counter() - began)
        if results[0] != results[1] or not results[0]:
            raise FailedError(f"The report '{name}' differs from its query: {results}")
    return {key: median(own) for key, own in seconds.items()}


def _to_the_cent(rows: list[list[object]]) -> dict[object, list[str]]:
    return {item: [f"{one:.2f}" for one in figures] for item, *figures in rows if any(figures)}
