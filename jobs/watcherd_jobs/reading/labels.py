"""Chooses the names that columns take in a view, and reports the labels that clash."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

APP = "app"  # the first column of a view of all apps

# Reports rest on these, so a variable that happens to be labelled Revenue cannot take their place.
_KEEP_THEIR_NAMES = {
    *(APP, "report_suite", "currency", "event_date", "event_hour", "hit_time"),
    *("hit_id", "visitor_id", "session_id"),
    *("hits", "sessions", "page_views", "orders", "units", "revenue"),
}
CUSTOM = re.compile(r"cust_(field|metric)\d+")

Wish = tuple[str, str]  # a column, and the name that it asks for


@dataclass(frozen=True)
class Labelled:
    """The columns that one app brings to a view."""

    app: str
    columns: Sequence[str]
    labels: Mapping[str, str]


@dataclass(frozen=True)
class ViewColumn:
    name: str
    wish: str  # the name that it would have, were that not taken
    members: Mapping[int, str]  # its column in each app that has one, by the app's position


def headings(columns: Sequence[str], labels: Mapping[str, str]) -> dict[str, str]:
    """Gives each column's name in its app's own view."""
    wishes = [(column, labels.get(column) or column) for column in columns]
    return dict(zip(columns, _unique(wishes, _rank_in_own_view), strict=True))


def united(apps: Sequence[Labelled]) -> list[ViewColumn]:
    """Gives the columns of a view of all those apps, beginning with APP.

    Each suite numbers its own variables, so custom columns of one kind are matched by label. Other
    columns are matched by name.
    """
    shared: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    wishes: dict[tuple[str, str], Wish] = {}
    for index, app in enumerate(apps):
        for column, heading in headings(app.columns, app.labels).items():
            custom = CUSTOM.fullmatch(column)
            key = (custom[1], heading.casefold()) if custom else ("", column)
            shared[key][index] = column
            wish = column, heading if custom else app.labels.get(column) or column
            if wishes.setdefault(key, wish) != wish and not custom:
                wishes[key] = column, column  # the apps do not agree on its label
    asked = [(APP, APP), *wishes.values()]
    names, members = _unique(asked, _rank_among_apps), [{}, *shared.values()]
    return [
        ViewColumn(name, wish, own)
        for name, (_, wish), own in zip(names, asked, members, strict=True)
    ]


def clashes(view: str, apps: Sequence[Labelled], app: str, *, of_all_apps: bool) -> Iterator[str]:
    """Yields a sentence for each clash of names in the view that involves a column of `app`."""
    if of_all_apps:
        columns = united(apps)
    else:
        (own,) = apps
        columns = [
            ViewColumn(heading, own.labels.get(column) or column, {0: column})
            for column, heading in headings(own.columns, own.labels).items()
        ]

    def described(column: ViewColumn) -> str:
        if not column.members:
            return "the app's name"
        names = set(column.members.values())
        if len(column.members) == len(apps) and len(names) == 1:
            return names.pop()
        return " and ".join(f"{name} of {apps[i].app}" for i, name in column.members.items())

    by_name = {column.name.casefold(): column for column in columns}
    for loser in (column for column in columns if column.name != column.wish):
        winner = by_name[loser.wish.casefold()]
        if any(apps[index].app == app for index in (*loser.members, *winner.members)):
            yield (
                f"In {view}, {described(loser)} clashes with {described(winner)} over the name"
                f' "{loser.wish}", so it is called "{loser.name}".'
            )


def _unique(wishes: Sequence[Wish], rank: Callable[[str, str], int]) -> list[str]:
    """Makes names differ even in engines that ignore case. A taken one becomes `Name (column)`."""
    owners: dict[str, int] = {}
    for index in sorted(range(len(wishes)), key=lambda index: rank(*wishes[index])):
        owners.setdefault(wishes[index][1].casefold(), index)
    names = []
    for index, (column, label) in enumerate(wishes):
        name = label
        while owners.setdefault(name.casefold(), index) != index:
            name = f"{name} ({'unlabelled' if label == column else column})"
        names.append(name)
    return names


def _rank_in_own_view(column: str, label: str) -> int:
    """Ranks a claim to a name in an app's own view. The lowest wins.

    A label beats most columns' own names: whoever labels eVar2 Campaign means it, though a column
    is called campaign too.
    """
    if column in _KEEP_THEIR_NAMES and label.lower() == column:
        return 0
    return 1 if label != column else 2


def _rank_among_apps(column: str, label: str) -> int:
    """Ranks a claim to a name in a view of several apps. The lowest wins.

    A column keeps its own name, or one app's label would change what others' reports read.
    """
    return 0 if label.casefold() == column.casefold() else 1
