"""A week's hours in shuffled order give the same tables as all of them at once.

That is 167 runs, so it does without a JVM. test_generated_week.py has six hours under Spark.
"""

import random
from datetime import date

from tests.crashes.figures import only_in_full
from tests.crashes.stand_in import StandIn
from tests.support.enriching import contents
from tests.support.steps import ENRICH, App, deliveries_in
from watcherd.demo.shop import Shop


@only_in_full
def test_a_week_hour_by_hour_in_any_order_gives_the_same_tables(tmp_path):
    # It takes in the spring change of clocks, so it has 167 hours.
    Shop(date(2026, 3, 4), days=7, hits_per_day=1500, late_share=0.03).write(tmp_path)
    deliveries = deliveries_in(tmp_path)
    assert len(deliveries) == 7 * 24 - 1
    at_once, by_hour = App(StandIn(), tmp_path / "once"), App(StandIn(), tmp_path / "hours")
    at_once.run(deliveries)

    random.Random(4).shuffle(deliveries)
    for delivery in deliveries:
        by_hour.run([delivery])

    assert True in at_once.table("tb_session", ["continues_day_after"])[0].to_pylist()
    for process in ENRICH:
        assert contents(by_hour, process) == contents(at_once, process)
