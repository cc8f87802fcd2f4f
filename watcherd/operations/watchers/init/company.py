"""Lists the company's report suites and feeds in Adobe, and matches them to deliveries."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from watcherd.config.sections.connections import AdobeConfig
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.adobe.client import open_adobe
from watcherd.connections.adobe.data_feeds import Feed, likely_feeds, search_feeds
from watcherd.connections.adobe.replies import ListedSuite
from watcherd.connections.adobe.suites import fetch_suites
from watcherd.errors import UsageError
from watcherd.text.wording import listed


@dataclass(frozen=True)
class Company:
    suites: list[ListedSuite]
    feeds: list[Feed]

    def feeds_of(self, suite: str) -> list[Feed]:
        return [feed for feed in self.feeds if feed.rsid.lower() == suite.lower()]

    def currency_of(self, suite: str) -> str | None:
        return next(
            (one.currency for one in self.suites if one.rsid.lower() == suite.lower()), None
        )

    def feed_for(self, suite: str, frequency: str, chosen: Collection[int]) -> Feed | None:
        """Returns the feed that sent a folder's deliveries. It raises if the user must choose."""
        own = [feed for feed in self.feeds_of(suite) if not chosen or feed.id in chosen]
        found = [feed for feed in likely_feeds(own, frequency) if feed.frequency == frequency]
        if len(found) > 1:
            raise UsageError(
                f"{suite} has several {frequency} feeds. Choose with --feed ID: {listed(found)}."
            )
        return found[0] if found else None

    def rows(self, watchers: Mapping[str, WatcherConfig]) -> list[tuple[str, ...]]:
        """Gives a row for each feed, and for each suite with none. `watchers` are those in use."""
        rows: list[tuple[str, ...]] = []
        for suite in self.suites:
            head, feeds = (suite.rsid, suite.name or ""), self.feeds_of(suite.rsid)
            own = {
                name: watcher
                for name, watcher in watchers.items()
                if (watcher.report_suite or "").lower() == suite.rsid.lower()
            }
            for feed in feeds:
                users = filter(None, (_use(name, one, feed, feeds) for name, one in own.items()))
                settings = (feed.frequency, feed.metadata.time_zone or "", feed.state)
                rows.append((*head, str(feed), *settings, ", ".join(users)))
            if not feeds:
                rows.append((*head, "none", "", suite.timezone_zoneinfo or "", "", ", ".join(own)))
        return rows


HEADINGS = ("SUITE", "NAME", "FEED", "FREQUENCY", "TIME ZONE", "STATE", "IN USE BY")


async def fetch_company(settings: AdobeConfig) -> Company:
    async with open_adobe(settings) as adobe:
        suites = await fetch_suites(adobe)
        return Company(suites, await search_feeds(adobe, [suite.rsid for suite in suites]))


def _use(name: str, watcher: WatcherConfig, feed: Feed, feeds: list[Feed]) -> str | None:
    """Names the watcher if it reads the feed, with "perhaps" if it could as well read another."""
    if watcher.adobe and watcher.adobe.feed:
        return name if watcher.adobe.feed == feed.id else None
    likely = likely_feeds(feeds, watcher.frequency)
    if feed not in likely or feed.frequency != watcher.frequency:
        return None
    return name if len(likely) == 1 else f"perhaps {name}"
