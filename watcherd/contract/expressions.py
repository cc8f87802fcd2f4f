"""Requests to check an app's expressions, or to try one on real rows."""

from pydantic import Field

from watcherd.contract.base import Message
from watcherd.contract.spec import AppSpec
from watcherd.feeds.delivery import DeliveredFile


class Trial(Message):
    process: str
    expression: str
    limit: int


class ExpressionRequest(Message):
    app: AppSpec
    trial: Trial | None = None  # without one, every expression of the app is checked
    header_files: tuple[DeliveredFile, ...] = ()  # local; read only while the store is empty


class TrialResult(Message):
    type: str
    rows_tried: int = 0
    nulls: int = 0
    failed_casts: int = 0
    failing_inputs: tuple[str, ...] = ()  # the commonest few, like `post_evar3 = 'n/a' (12 rows)`
    headings: tuple[str, ...] = ()
    rows: tuple[tuple[str | None, ...], ...] = ()
    as_json: str = "[]\n"  # written in the data plane, which keeps every digit of a decimal


class Analysis(Message):
    """An expression as the daemon's Spark took it, so that a cluster's can be asked the same."""

    where: str
    columns: str  # those in its scope, as the JSON of a Spark schema
    sql: str  # with watcherd's own functions written out


class ExpressionCheck(Message):
    knows_feed: bool = True  # false if neither the store nor a header gave the feed's columns
    problems: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()  # each says what, and why
    types: dict[str, dict[str, str]] = Field(default_factory=dict)  # by process and mapped column
    standard_leaves: tuple[str, ...] = ()  # those that the connector fills from this feed
    trial: TrialResult | None = None
    analyses: tuple[Analysis, ...] = ()


class SyntaxRequest(Message):
    expressions: tuple[tuple[str, str], ...]  # where each is, and its text


class SyntaxReply(Message):
    problems: tuple[str, ...]


class ClusterCheck(Message):
    """The expressions that `check` asks a cluster's own Spark about. It needs no store for them."""

    analyses: tuple[Analysis, ...] = ()
    syntax: SyntaxRequest = SyntaxRequest(expressions=())  # while the feed's columns are unknown


class VocabularyRequest(Message):
    app: AppSpec
    process: str


class Vocabulary(Message):
    columns: dict[str, str]  # each with where it comes from
    functions: dict[str, str]  # each with its signature, or its origin
