"""Adobe's sample manifest has an MD5 of 31 digits: a number, printed without its leading zero."""

import asyncio
import hashlib
from itertools import count

from tests.crashes.stand_in import StandIn
from tests.support.loading import load
from tests.support.steps import App
from watcherd.watching.discovery.local_path import deliveries_at


def test_it_is_read_with_its_zero_and_checked(tmp_path, feed):
    texts = (f"date_time\tpage\n2026-03-02 09:00:00\t{n}\n".encode() for n in count())
    text = next(one for one in texts if hashlib.md5(one).hexdigest().startswith("0"))
    part = feed / "01-shop_20260302-090000.tsv"
    (feed / "shop_20260302-090000.txt").write_text(
        "Lookup-Files: 0\nData-Files: 1\nTotal-Records: 1\n\n"
        f"Data-File: {part.name}\nMD5-Digest: {hashlib.md5(text).hexdigest()[1:]}\n"
        f"File-Size: {len(text)}\n"
    )

    def outcome_of(content):
        part.write_bytes(content)
        (found,) = asyncio.run(deliveries_at(feed)).feeds
        return load(App(StandIn(), tmp_path / "lake"), *found.deliveries)[0]

    assert "has MD5" in outcome_of(text.replace(b"page", b"PAGE")).cause
    assert outcome_of(text).status == "loaded"
