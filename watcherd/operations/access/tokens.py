"""Creates, revokes and recognises named tokens, and keeps browsers' sign-ins.

Only digests are stored. A token is 256 random bits, so a slow hash would add nothing.
"""

import hmac
import re
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from typing import cast

from sqlalchemy import delete, select

from watcherd.clock import utc_now
from watcherd.config.problems import no_such
from watcherd.errors import UsageError
from watcherd.operations.access.actions import recording
from watcherd.operations.access.callers import Caller, Role, Via, caller
from watcherd.operations.overview.console import read_token
from watcherd.operations.workspace import Workspace
from watcherd.state.tables import SignInRow, TokenRow

CONSOLE = "console"  # the name under which the token of `watcherctl console` acts
SIGNED_IN = timedelta(days=30)

_NAME = re.compile(r"\w[\w.@+-]{0,63}")
_PREFIX = "watcherd_"  # for secret scanners, and so that no token looks like an option


@dataclass(frozen=True)
class Token:
    name: str
    role: str
    created_at: datetime
    created_by: str


def create_token(workspace: Workspace, name: str, role: Role) -> str:
    """Makes a token and returns it, which is the only time that it can be seen."""
    if not _NAME.fullmatch(name):
        raise UsageError(
            "A token's name is up to 64 letters, digits and . _ - @ +, such as on-call."
        )
    if name.casefold() == CONSOLE:
        raise UsageError(f"'{CONSOLE}' names the token of `watcherctl console`. Choose another.")
    if taken := _named(workspace, name):
        raise UsageError(
            f"There is already a token '{taken}'. To replace it: watcherctl token revoke {taken}"
        )
    token = _PREFIX + secrets.token_urlsafe(32)
    with recording(workspace, "token create", name) as outcome:
        with workspace.state.writing() as session:
            made = {"created_at": utc_now(), "created_by": caller().name}
            session.add(TokenRow(name=name, digest=_digest(token), role=role, **made))
        outcome.message = f"Its role is {role}."
    return token


def list_tokens(workspace: Workspace) -> list[Token]:
    with workspace.state.reading() as session:
        rows = session.scalars(select(TokenRow).order_by(TokenRow.name))
        return [Token(row.name, row.role, row.created_at, row.created_by) for row in rows]


def revoke_token(workspace: Workspace, name: str) -> str:
    """Ends a token and its sign-ins at once. Returns its name as it was created."""
    if name.casefold() == CONSOLE:
        raise UsageError("To replace the console's token, run: watcherctl console --rotate")
    if not (found := _named(workspace, name)):
        if name.startswith(_PREFIX):  # perhaps the token itself, which no message may repeat
            raise UsageError("Give the token's name. See: watcherctl token list")
        names = dict.fromkeys(one.name for one in list_tokens(workspace))
        raise UsageError(no_such("token", name, names))
    with recording(workspace, "token revoke", found), workspace.state.writing() as session:
        row = session.get_one(TokenRow, found)
        session.execute(delete(SignInRow).filter_by(token=row.digest))
        session.delete(row)
    return found


def holder_of(workspace: Workspace, token: str) -> Caller | None:
    """Says whose a token is, if it is valid."""
    return _holder(workspace, _digest(token.strip()), "api")


def sign_in(workspace: Workspace, token: str) -> str | None:
    """Trades a valid token for a new secret, which a browser keeps in its place."""
    if not holder_of(workspace, token):
        return None
    secret, now = secrets.token_urlsafe(32), utc_now()
    with workspace.state.writing() as session:
        session.execute(delete(SignInRow).where(SignInRow.ends_at < now))
        session.add(
            SignInRow(digest=_digest(secret), token=_digest(token.strip()), ends_at=now + SIGNED_IN)
        )
    return secret


def signed_in(workspace: Workspace, secret: str) -> Caller | None:
    """Says whose a sign-in is, if both it and its token are still valid."""
    with workspace.state.reading() as session:
        row = session.get(SignInRow, _digest(secret))
        token = row.token if row and row.ends_at > utc_now() else None
    return _holder(workspace, token, "console") if token else None


def sign_out(workspace: Workspace, secret: str) -> None:
    with workspace.state.writing() as session:
        session.execute(delete(SignInRow).filter_by(digest=_digest(secret)))


def _holder(workspace: Workspace, digest: str, via: Via) -> Caller | None:
    if hmac.compare_digest(digest, _digest(read_token(workspace))):
        return Caller(CONSOLE, "full", via)
    with workspace.state.reading() as session:
        row = session.scalar(select(TokenRow).filter_by(digest=digest))
        return Caller(row.name, cast(Role, row.role), via) if row else None


def _named(workspace: Workspace, name: str) -> str | None:
    """Finds a token's name in any letter case, so that no two can be taken for each other."""
    names = (one.name for one in list_tokens(workspace))
    return next((one for one in names if one.casefold() == name.casefold()), None)


def _digest(secret: str) -> str:
    return sha256(secret.encode(errors="backslashreplace")).hexdigest()
