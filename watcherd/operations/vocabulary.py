"""Help for someone who types an expression: the names that it may use, and its syntax."""

from watcherd.config.model import Config
from watcherd.contract.access import Credentials
from watcherd.contract.syntax import SyntaxReply, SyntaxRequest
from watcherd.contract.vocabulary import Vocabulary, VocabularyRequest
from watcherd.runs.data_plane import call_tool
from watcherd.runs.spark import find_java, spark_environment
from watcherd.runs.specs import app_credentials, app_spec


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
