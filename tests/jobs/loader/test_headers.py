"""A header that lies behind other lookups is found without inflating them a second time."""

from collections import Counter

import pytest

from tests.crashes.stand_in import StandIn
from tests.jobs.loader.test_shapes import tarred
from tests.support.loading import DAY, bare, load, pages, statuses
from tests.support.steps import App
from watcherd_jobs.loader.files.download import Downloader, name_of

LOOKUPS = {"browser.tsv": b"1\tLynx\n", "column_headers.tsv": b"date_time\tpage\n"}


@pytest.fixture
def app(tmp_path):
    return App(StandIn(), tmp_path / "lake")


@pytest.fixture
def opened(monkeypatch):
    counts, open_file = Counter(), Downloader.open

    def counting(self, file, **options):
        counts[name_of(file)] += 1
        return open_file(self, file, **options)

    monkeypatch.setattr(Downloader, "open", counting)
    return counts


def hit(page):
    return f"{DAY} 09:00:00\t{page}\n".encode()


def test_each_file_is_opened_once(app, feed, opened):
    lookups = tarred(feed / "lookups.tar.gz", LOOKUPS)
    single = tarred(feed / "single.tar.gz", LOOKUPS | {"hit_data.tsv": hit("c")})
    for page in "ab":
        (feed / f"{page}.tsv").write_bytes(hit(page))
    sharing = [bare(hour, [feed / f"{page}.tsv"], [lookups]) for hour, page in enumerate("ab")]
    load(app, *sharing, bare(2, [single]))

    assert pages(app) == ["a", "b", "c"]
    assert opened == dict.fromkeys(["lookups.tar.gz", "a.tsv", "b.tsv", "single.tar.gz"], 1)


def test_a_bad_header_among_the_lookups_stops_only_a_part_that_needs_it(app, feed):
    lookups = tarred(feed / "lookups.tar.gz", {"column_headers.tsv": b"two\nrows\n"})
    own = tarred(feed / "own.tar.gz", {"hit_data.tsv": hit("a")} | LOOKUPS)
    (feed / "b.tsv").write_bytes(hit("b"))
    outcomes = load(
        app, bare(0, [own], [lookups]), bare(1, [feed / "b.tsv"], [lookups]), whole_days=False
    )

    assert statuses(outcomes) == ["loaded", "damaged"]
    assert outcomes[1].cause.startswith("lookups.tar.gz has a column_headers.tsv of 2 rows")
