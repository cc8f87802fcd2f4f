"""Checks what an app's models cannot: its expressions, columns, segments and metrics."""

from collections.abc import Iterator
from typing import Any

from watcherd.config.problems import Fault, Where
from watcherd.config.sections.apps import AppConfig
from watcherd.definitions.resolving import resolve_all
from watcherd.operations.apps.expressions import check_expressions
from watcherd.operations.apps.mapping import show_mapping
from watcherd.operations.editing.guards import Edit
from watcherd.operations.editing.refusals import WrongDefinitionError

_QUOTED_LENGTH = 200  # of a filter's text in a problem


async def check_app(edit: Edit) -> tuple[str, ...]:
    """Checks the parts of an app that an edit changes, and lists what could not be checked."""
    name, faults, unchecked = edit.new.name, list[Fault](), tuple[str, ...]()
    old, app = edit.before.apps.get(name), edit.after.apps[name]
    if _computed(old) != _computed(app):
        check = await check_expressions(edit.after, name)
        faults += [_pointed(problem, app, name) for problem in check.problems]
        unchecked = check.unchecked
    faults = faults or await _unknown_columns(edit, old, app)
    if old is None or (old.segments, old.metrics) != (app.segments, app.metrics):
        known = (await resolve_all(edit.before, name, offline=True)).faults if old else ()
        found = (await resolve_all(edit.after, name, offline=True)).faults
        faults += [_pointed(problem, app, name) for problem in found if problem not in known]
    if faults:
        pointed = edit.new.pointed(((*edit.new.keys, *where), text) for where, text in faults)
        raise WrongDefinitionError(pointed)
    return unchecked


def _computed(app: AppConfig | None) -> Any:
    """Gives all that the app's expressions depend on. A label is left out, and needs no Spark."""
    if app is None:
        return None
    return (
        app.watcher,
        app.connector,
        {
            process: (
                (settings.joins, settings.filters, settings.output.alias),
                settings.use_unprocessed_columns,
                [(entry.name, entry.function) for entry in settings.mapping if entry.function],
            )
            for process, settings in app.enrich.items()
        },
    )


async def _unknown_columns(edit: Edit, old: AppConfig | None, app: AppConfig) -> list[Fault]:
    """Finds the new entries that only label a column which does not exist."""
    faults: list[Fault] = []
    for process, settings in app.enrich.items():
        saved = getattr(old, process).mapping if old else ()
        known = {entry.name for entry in saved if not entry.function}
        places = {
            entry.name: (process, "mapping", index, "name")
            for index, entry in enumerate(settings.mapping)
            if not entry.function and entry.name not in known
        }
        for column in await show_mapping(edit.after, edit.new.name, process) if places else ():
            if column.name in places and column.default is None:
                text = f"'{column.name}' is not a default column, so it needs a function."
                faults.append((places[column.name], text))
    return faults


def _pointed(problem: str, app: AppConfig, name: str) -> Fault:
    """Finds the setting that a problem is about, by the words that it starts with."""
    text = problem.removeprefix(f"{name}: ")
    return next((where for start, where in _subjects(app) if text.startswith(start)), ()), text


def _subjects(app: AppConfig) -> Iterator[tuple[str, Where]]:
    rules: list[tuple[str, Where, Any]] = []
    for process, settings in app.enrich.items():
        for index, join in enumerate(settings.joins):
            yield f"{process} join '{join.alias}'", (process, "joins", index)
        for index, entry in enumerate(settings.mapping):
            yield f"{process} mapping '{entry.name}'", (process, "mapping", index, "function")
        rules.append((f"{process} filter", (process, "filters"), settings.filters))
    if connector := app.connector:
        for index, target in enumerate(connector.mapping):
            where = ("connector", "mapping", index, "function" if target.function else "source")
            yield f"connector mapping '{target.target}'", where
        included = connector.profile.include_rows if connector.profile else ()
        rules.append(("connector include rule", ("connector", "profile", "include_rows"), included))
    for kind, at, filters in rules:
        for index, one in enumerate(filters):
            reason = " ".join(one.reason.split())
            quoted = f'{reason}"' if len(reason) <= _QUOTED_LENGTH else reason[:_QUOTED_LENGTH]
            yield f'{kind} "{quoted}', (*at, index)
            yield f"{kind} {index + 1}:", (*at, index)
    for kind, names in (("segment", app.segments), ("metric", app.metrics)):
        yield from ((f"{kind} '{one}'", (f"{kind}s", one)) for one in names)
