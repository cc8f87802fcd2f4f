"""Checks the syntax of every app's expressions, from the config file alone."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from watcherd.config.apps import AppConfig
from watcherd.contract.access import Credentials
from watcherd.contract.syntax import SyntaxReply, SyntaxRequest
from watcherd.runs.data_plane import call_tool
from watcherd.runs.spark import spark_environment

_TIME_LIMIT = timedelta(minutes=10)


def expressions_of(apps: Mapping[str, AppConfig]) -> Iterator[tuple[str, str]]:
    """Each with where it is. A join's right side may be a heading, which is not SQL."""
    for name, app in apps.items():
        for process, settings in app.enrich.items():
            where = f"{name}: {process}"
            yield from ((f"{where} join '{join.alias}'", join.left) for join in settings.joins)
            for entry in settings.mapping:
                if entry.function:
                    yield f"{where} mapping '{entry.name}'", entry.function
            for number, one in enumerate(settings.filters, 1):
                yield f"{where} filter {number}", one.condition
        if connector := app.connector and app.connector.to_spec():
            for target in connector.mapping:
                if target.function:
                    yield f"{name}: connector mapping '{target.target}'", target.function
            for number, rule in enumerate(connector.rules, 1):
                yield f"{name}: connector include rule {number}", rule.condition


async def syntax_problems(apps: Mapping[str, AppConfig]) -> tuple[str, ...]:
    request = SyntaxRequest(expressions=tuple(expressions_of(apps)))
    if not request.expressions:
        return ()
    reply = await call_tool(
        "syntax",
        request,
        SyntaxReply,
        Credentials(),
        time_limit=_TIME_LIMIT,
        environment=spark_environment(),
    )
    return reply.problems
