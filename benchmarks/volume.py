"""False alarms and catches of the volume check, on eight weeks of the shop's traffic.

Run as: python -m benchmarks.volume [HITS_PER_DAY ...]
"""

import gc
import sys
from datetime import date
from zoneinfo import ZoneInfo

from watcherd.demo.shop import Shop
from watcherd.feeds.period import Period
from watcherd.feeds.volume import Rhythm

# By seed. Each span has a change of the clocks.
FIRST_DAYS = {1: date(2026, 2, 2), 2: date(2026, 9, 21), 3: date(2026, 2, 2)}
HOURS_HALVED = 7 * 24


def alarms_and_catches(shop: Shop) -> tuple[list[bool], list[bool]]:
    """Judges each of the last week's hours as it is, and again with half of its hits."""
    zone = ZoneInfo(shop.timezone)
    hits = {period: len(shop.hits_in(period)) for period in shop.periods}
    volumes = filter(None, map(Rhythm(hits, zone).judge, hits))

    def is_caught(period: Period) -> bool:
        volume = Rhythm(hits | {period: hits[period] // 2}, zone).judge(period)
        return volume is not None and volume.verdict == "fewer"

    return (
        [volume.verdict in ("fewer", "more") for volume in volumes],
        [is_caught(period) for period in shop.periods[-HOURS_HALVED:]],
    )


def main() -> None:
    gc.disable()
    for size in map(int, sys.argv[1:] or (2000, 10_000, 30_000)):
        alarms, catches = [], []
        for seed, first_day in FIRST_DAYS.items():
            raised, caught = alarms_and_catches(Shop(first_day, 56, hits_per_day=size, seed=seed))
            alarms += raised
            catches += caught
        print(
            f"{size:,} hits a day: {sum(alarms)} false alarms in {len(alarms):,} hours,"
            f" {sum(catches)} of {len(catches)} halved hours caught",
            flush=True,
        )


if __name__ == "__main__":
    main()
