"""Creates, reads and rotates the console's token, which lives in the state folder."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlencode

from watcherd.errors import WatcherdError
from watcherd.operations.workspace import Workspace

_SHORTEST = 20


def read_token(workspace: Workspace) -> str:
    """Reads the token, and creates it on first use.

    It is never cached, so that a new one needs no restart.
    """
    path = _token_file(workspace)
    try:
        if not path.exists():
            _create(path)
        token = path.read_text(encoding="ascii", errors="replace").strip()
    except OSError as error:
        raise WatcherdError(
            f"Cannot use the token file: {error.strerror}. It must belong to the daemon's user."
        ) from None
    if len(token) < _SHORTEST:
        raise WatcherdError(
            f"The token is under {_SHORTEST} characters. Run: watcherctl console --rotate"
        )
    return token


def rotate_token(workspace: Workspace) -> None:
    """Replaces the token, which signs every browser and script out."""
    _token_file(workspace).unlink(missing_ok=True)
    read_token(workspace)


def sign_in_link(workspace: Workspace) -> str:
    """Returns a link that signs a browser in to the console.

    The token is in the fragment, which a browser does not send, so no proxy can log it.
    """
    return f"{workspace.config.http.url}/sign-in#{urlencode({'token': read_token(workspace)})}"


def _token_file(workspace: Workspace) -> Path:
    return workspace.state.folder / "token"


def _create(path: Path) -> None:
    """Writes a new token file, which is complete and private from the moment it appears.

    If two processes race, the first wins.
    """
    with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        print(secrets.token_urlsafe(32), file=draft, flush=True)
        if os.geteuid() == 0:  # under sudo, the daemon must still be able to read it
            owner = path.parent.stat()
            os.chown(draft.name, owner.st_uid, owner.st_gid)
        os.link(draft.name, path)
