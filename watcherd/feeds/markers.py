"""Learns which shapes of delivery a feed ends with a marker: a manifest or a `.fin` file."""

from collections.abc import Iterable
from datetime import date, timedelta

from watcherd.feeds.catalogue import NamedFile

# A marker is also expected of the days this long before it, as a feed's first deliveries may not
# have theirs yet.
_REACH_BACK = timedelta(days=7)


class MarkerHabit:
    def __init__(self) -> None:
        self._since_by_shape: dict[str, date] = {}
        self._empty_manifests_since = date.max

    def learn(self, day: date, files: Iterable[NamedFile]) -> None:
        """Notes the shapes of a period that has a marker, or is known to await one."""
        shapes = {named.name.shape for named in files if named.name.role == "data"}
        for shape in shapes:
            self._since_by_shape[shape] = min(day, self._since_by_shape.get(shape, day))
        if not shapes:
            self._empty_manifests_since = min(day, self._empty_manifests_since)

    def marked_shapes(self, day: date) -> frozenset[str] | None:
        """Returns the shapes that wait for a marker on `day`, or None if every shape does.

        Every shape does when markers have come, but with no data files to tell a shape by.
        """
        horizon = day + _REACH_BACK
        shapes = frozenset(s for s, since in self._since_by_shape.items() if since <= horizon)
        return None if not shapes and self._empty_manifests_since <= horizon else shapes
