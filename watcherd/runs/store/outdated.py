"""Finds the dates that were built under older rules, and which of them may be rebuilt unasked.

A rebuild runs the deployed version, so it must leave alone a date that was built with other
settings: the user chose not to backfill that edit.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property

from pydantic import TypeAdapter
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.config.model import Config, DeployedConfig
from watcherd.contract.builds import BuildTime, Recipe, is_outdated, settings_digest
from watcherd.contract.connector import ConnectorSpec
from watcherd.contract.enrich import EnrichSpec
from watcherd.contract.places import Place
from watcherd.errors import ConfigError
from watcherd.runs.deployments import with_definition
from watcherd.state.tables import DeploymentRow, RunRow, StepRow, StoredDayRow
from watcherd.text.wording import counted, listed, stretches

Recipes = dict[str, tuple[Recipe, ...]]  # by process
_RECIPES = TypeAdapter(Recipes)
_FOR_EVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Outdated:
    """An app's dates that were built under older rules, each list from the oldest."""

    due: list[date] = field(default_factory=list)  # these are rebuilt unasked
    edited: list[date] = field(default_factory=list)  # built with other settings, or unknown ones
    joined: list[date] = field(default_factory=list)  # their datasets may have changed since
    without_source: list[date] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, (self.due, self.edited, self.joined, self.without_source)))

    def left_alone(self, app: str) -> list[tuple[str, list[str]]]:
        """Describes each kind of date that is not due, with the commands that rebuild it."""
        kinds = (
            (self.edited, "built with other mappings or filters than the deployed ones", True),
            (self.joined, "joined to datasets that may have changed since", True),
            (self.without_source, "no raw rows or events are left to rebuild from", False),
        )
        return [
            (
                f"Left under older rules ({why}): {counted(len(days), 'date')},"
                f" {listed([str(a) if a == b else f'{a} to {b}' for a, b in ranges])}.",
                [f"watcherctl run {app} --from {a} --to {b}" for a, b in ranges[:8] if can_run],
            )
            for days, why, can_run in kinds
            if (ranges := [(own[0], own[-1]) for own in stretches(days, date.toordinal)])
        ]


def outdated_dates(session: Session, config: DeployedConfig, app: str) -> Outdated:
    """Sorts the app's outdated dates by what can be done with them."""
    settings, found = config.apps[app], Outdated()
    if not _has_outdated(session, app, settings.builders):
        return found
    history = _History(session, config, app)
    has_joins = any(process.joins for process in settings.enrich.values())
    lacks_source = StoredDayRow.stored["lacks_source"].as_boolean()
    days = select(StoredDayRow.day, StoredDayRow.recipes, lacks_source).filter_by(app=app)
    for day, text, is_cut in session.execute(days.order_by(StoredDayRow.day)).all():
        if not is_outdated(recipes := _of_processes(text, settings.builders)):
            continue
        if is_cut:
            found.without_source.append(day)
        elif has_joins:
            found.joined.append(day)
        elif all(history.is_deployed(p, one) for p, own in recipes.items() for one in own):
            found.due.append(day)
        else:
            found.edited.append(day)
    return found


def _has_outdated(session: Session, app: str, processes: Collection[str]) -> bool:
    """Says whether any stored date was built by one of `processes` under older rules.

    It steps through the distinct recipes, which are few however long the history is.
    """
    text: str | None = ""
    following = select(func.min(StoredDayRow.recipes)).filter_by(app=app)
    while text := session.scalar(following.where(StoredDayRow.recipes > text)):
        if is_outdated(_of_processes(text, processes)):
            return True
    return False


def _of_processes(text: str, processes: Collection[str]) -> Recipes:
    return {name: own for name, own in _RECIPES.validate_json(text).items() if name in processes}


class _History:
    """Tells from an app's versions and runs which settings some rows were built with."""

    def __init__(self, session: Session, config: DeployedConfig, app: str) -> None:
        self._session, self._config, self._app = session, config, app
        self._deployed = _digests(config, app)

    def is_deployed(self, process: str, recipe: Recipe) -> bool:
        """Says whether the recipe's settings are surely the deployed ones."""
        if built := BuildTime.of(recipe.settings):
            versions = self._versions_at(built, process)
            digests = {self._digests_by_version[version].get(process) for version in versions}
            return digests == {self._deployed[process]}
        return recipe.settings == self._deployed[process]

    def _versions_at(self, built: BuildTime, process: str) -> set[int]:
        """Returns the numbers of the app's versions that may have been live at the time `built`.

        If the run that built the rows is still in the state, its own version and times narrow that.
        """
        earliest, latest = _time(built.earliest), _time(built.latest) if built.latest else _FOR_EVER
        version, started, ended = self._steps.get((built.run_id, process), (None, None, None))
        # A state that was lost counts its runs from 1 again.
        if started and ended and started <= earliest:
            versions = self._live_between(started, ended)
            # A run that was tried again knows only the version of its last try.
            return {version} if version in versions else versions
        is_known = self._spans and self._spans[0][1] <= earliest
        return self._live_between(earliest, latest) if is_known else set()

    def _live_between(self, first: datetime, last: datetime) -> set[int]:
        return {version for version, start, end in self._spans if start <= last and first < end}

    @cached_property
    def _versions(self) -> dict[int, DeploymentRow]:
        rows = select(DeploymentRow).filter_by(app=self._app).order_by(DeploymentRow.version)
        return {row.version: row for row in self._session.scalars(rows)}

    @cached_property
    def _spans(self) -> list[tuple[int, datetime, datetime]]:
        return list(_live_spans(self._versions))

    @cached_property
    def _digests_by_version(self) -> dict[int, dict[str, str]]:
        digests: dict[int, dict[str, str]] = {version: {} for version in self._versions}
        for version, row in self._versions.items():
            with suppress(ConfigError, KeyError):  # it cannot be read, or its watcher has gone
                config = with_definition(self._config, self._app, row.definition)
                digests[version] = _digests(config, self._app)
        return digests

    @cached_property
    def _steps(self) -> dict[tuple[int, str], tuple[int | None, datetime | None, datetime | None]]:
        """Maps a run's id and a process to the run's version and start, and the step's end."""
        columns = (RunRow.id, StepRow.name, RunRow.version, RunRow.started_at, StepRow.ended_at)
        steps = select(*columns).join(StepRow).where(RunRow.lane == self._app)
        return {(one[0], one[1]): (one[2], one[3], one[4]) for one in self._session.execute(steps)}


def _live_spans(versions: Mapping[int, DeploymentRow]) -> Iterator[tuple[int, datetime, datetime]]:
    """Yields each version with a time in which it may have been live, from the earliest.

    Format 0001 did not date a rollback, so it may have come at any time between two deploys.
    """
    for row in versions.values():
        following = versions.get(row.version + 1)
        start, end = row.created_at, following.created_at if following else _FOR_EVER
        yield row.version, start, end
        while row.replaces and not (following.replaces == row.version if following else row.live):
            row = versions[row.replaces]
            is_dated = row.live_since and start <= row.live_since < end
            yield row.version, row.live_since if row.live_since and is_dated else start, end


def _digests(config: Config, app: str) -> dict[str, str]:
    """Gives each process's digest of settings."""
    settings = config.apps[app]
    zone = config.watchers[settings.watcher].timezone
    specs: dict[str, EnrichSpec | ConnectorSpec] = {
        name: one.to_spec(name, settings.prefix, _nowhere, _nowhere)
        for name, one in settings.enrich.items()
    }
    if settings.connector:
        specs["connector"] = settings.connector.to_spec()
    return {
        name: settings_digest(specs.get(name), settings.week_start, zone)
        for name in settings.builders
    }


def _nowhere(*_: object) -> Place:
    """Returns an empty place for a joined dataset, since finding the real one may need a secret.

    The place does not matter here: a date that was built with a join is never due.
    """
    return Place(uri="")


def _time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
