"""Help for someone who types an expression: the names that it may use, and its syntax."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from watcherd.config.model import Config
from watcherd.config.sections.apps import AppConfig
from watcherd.contract.access import Credentials
from watcherd.contract.expressions import SyntaxReply, SyntaxRequest, Vocabulary, VocabularyRequest
from watcherd.runs.spark.command import find_java, spark_environment
from watcherd.runs.spark.specs import app_credentials, app_spec
from watcherd.runs.spark.tools import call_tool


async def vocabulary(config: Config, app_name: str, process: str) -> Vocabulary:
    app = app_spec(config, app_name)
    request = VocabularyRequest(app=app, process=process)
    return await call_tool("vocabulary", request, Vocabulary, await app_credentials(config, app))


async def syntax_problem(expression: str) -> str | None:
    request = SyntaxRequest(expressions=(("The expression", expression),))
    find_java()
    reply = await call_tool(
        "syntax", request, SyntaxReply, Credentials(), environment=spark_environment()
    )
    return next(iter(reply.problems), None)


_TIME_LIMIT = timedelta(minutes=10)


def expressions_of(apps: Mapping[str, AppConfig]) -> Iterator[tuple[str, str]]:
    """Yields where each expression is, and its text.

    A join's right side is left out, since it may be a heading, which is not SQL.
    """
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
