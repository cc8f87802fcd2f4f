"""Says where things are: how URIs are built and taken apart, and how a store is laid out.

A URI is a scheme, `://` and a literal path, which is never percent-encoded. So `urllib.parse`
must not be used on one: it would cut a file's name at a `?` or a `#`.

A store holds:

    PREFIX_TABLE/_delta_log/   a table, and its commits
    _watcherd/PREFIX/          whatever else one app keeps
    _watcherd/_owners/         who may write each prefix
    _watcherd/_erased/         the erasures, in one list for all the apps
    _watcherd/_services/       the scripts and environments that a managed Spark fetches
    _dev/                      development's own tables, and its own `_watcherd`
"""

from datetime import timedelta
from pathlib import PurePath
from typing import Self

from watcherd.contract.base import Message

BUCKET_KINDS = {"s3": "s3", "gs": "gcs", "az": "azure"}  # the kind of connection, by scheme

DELTA_LOG = "_delta_log"
# A date's files are merged from this long after its start. Daily maintenance has then merged them
# before the date counts as settled, a day later.
MERGED_AFTER = timedelta(days=2)
DEVELOPMENT_FOLDER = "_dev"
OWN_FOLDER = "_watcherd"
OWNERS = f"{OWN_FOLDER}/_owners"
ERASURES = f"{OWN_FOLDER}/_erased"
SERVICES = f"{OWN_FOLDER}/_services"
LANDING = "landing"  # in an app's own folder: copies of the deliveries that Spark cannot read


class Place(Message):
    """A file or folder, with the connection that opens it.

    The URI is `file:///...`, `s3://...`, `gs://...` or `az://...`. A folder that tables are
    published to may also be `hdfs:///...`.
    """

    uri: str
    connection: str | None = None  # names its entry in the credentials

    @classmethod
    def local(cls, path: PurePath | str) -> Self:
        return cls(uri=file_uri(path))

    def __truediv__(self, name: str) -> "Place":
        return Place(uri=f"{self.uri.rstrip('/')}/{name}", connection=self.connection)

    @property
    def scheme(self) -> str | None:
        return split_uri(self.uri)[0]

    @property
    def path(self) -> str:
        """All that follows the scheme: an absolute path, or a bucket's name and a path in it."""
        return split_uri(self.uri)[1]

    @property
    def is_local(self) -> bool:
        return self.scheme == "file"

    def split(self) -> tuple["Place", str]:
        """Returns the folder that holds this place, and the place's name in that folder."""
        folder, _, name = self.uri.rpartition("/")
        return Place(uri=f"{folder}/", connection=self.connection), name


def make_uri(scheme: str, path: str) -> str:
    return f"{scheme}://{path}"


def file_uri(path: PurePath | str) -> str:
    return make_uri("file", str(path))


def is_uri(text: str) -> bool:
    return "://" in text


def split_uri(text: str) -> tuple[str | None, str]:
    """Returns the scheme and all that follows it. A plain path has the scheme None."""
    scheme, separator, path = text.partition("://")
    return (scheme, path) if separator else (None, text)


def split_bucket(path: str) -> tuple[str, str]:
    """Splits what follows a bucket's scheme into the bucket's name and the path in it."""
    bucket, _, key = path.partition("/")
    return bucket, key


def path_or_uri(uri: str) -> str:
    """Returns a URI as users write it: a local one as a plain path, and any other unchanged."""
    return uri.removeprefix("file://")


def join(folder: str, path: str) -> str:
    """Joins a folder's path or URI and a relative path with one slash. Either may be empty."""
    return f"{folder.rstrip('/')}/{path}" if folder and path else folder or path


# The paths below start at a store's root.


def own_folder(prefix: str, *, development: bool = False) -> str:
    """Returns the folder where an app keeps whatever is not a table."""
    return join(DEVELOPMENT_FOLDER if development else "", f"{OWN_FOLDER}/{prefix}")


def owner_path(prefix: str) -> str:
    return f"{OWNERS}/{prefix}.json"


def applied_path(prefix: str) -> str:
    """Returns the file that lists which erasures have been applied to an app's tables."""
    return f"{own_folder(prefix)}/erased.json"


def log_folder(table: str) -> str:
    return f"{table}/{DELTA_LOG}"


def commit_path(table: str, version: int) -> str:
    return f"{log_folder(table)}/{version:020}.json"
