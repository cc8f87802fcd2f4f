"""Speaks FTP in one blocking session, and parses the lines of its listings."""

import ftplib
import posixpath
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from os import fsdecode, fsencode
from typing import Literal

from watcherd.connections import errors
from watcherd.connections.guard import CHUNK_SIZE

Kind = Literal["file", "folder", "link"]

_UNIX = re.compile(
    r"(?P<kind>[-dl])\S{9}.*?\s(?P<size>\d+) +[A-Za-z]{3} +\d\d? +(?:\d\d?:\d\d|\d{4}) (?P<name>.+)"
)
_WINDOWS = re.compile(r"[\d-]{8,10} +\d\d:\d\d(?:[AP]M)? +(?:<DIR> +|(?P<size>\d+) )(?P<name>.+)")
_NO_FILE = re.compile(r"total \d+|[bcps][-rwxsStT]{9}.*|")
_UNIX_KINDS: dict[str, Kind] = {"-": "file", "d": "folder", "l": "link"}
_MLSD_KINDS: dict[str, Kind] = {"file": "file", "dir": "folder"}


@dataclass(frozen=True)
class Line:
    name: str
    kind: Kind
    size: int | None = None
    modified: datetime | None = None


def parse_mlsd(text: str) -> Line | None:
    head, _, name = text.partition(" ")
    facts = dict(fact.partition("=")[::2] for fact in head.lower().split(";"))
    if not text or facts.get("type") in ("cdir", "pdir"):
        return None
    if "type" not in facts:
        raise _not_understood(text)
    kind = "link" if "link" in facts["type"] else _MLSD_KINDS.get(facts["type"])
    size = int(facts["size"]) if "size" in facts else None
    modified = parse_time(facts["modify"]) if "modify" in facts else None
    return Line(name, kind, size, modified) if kind else None


def parse_list(text: str) -> Line | None:
    """Parses a line of LIST, in the Unix or the Windows format.

    Its time is ignored, since it has no zone and no seconds, and often no year.
    """
    if match := _UNIX.fullmatch(text):
        kind = _UNIX_KINDS[match["kind"]]
        name = match["name"].partition(" -> ")[0] if kind == "link" else match["name"]
        return Line(name, kind, int(match["size"]))
    if match := _WINDOWS.fullmatch(text):
        if match["size"] is None:
            return Line(match["name"], "folder")
        return Line(match["name"], "file", int(match["size"]))
    if _NO_FILE.fullmatch(text):
        return None
    raise _not_understood(text)


def parse_time(text: str) -> datetime:
    return datetime.strptime(text[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)


def _not_understood(text: str) -> Exception:
    return errors.permanent(f"a line of the listing has an unknown form: {text[:200]!r}")


# ftplib decodes strictly, so it gets bytes as Latin-1: one odd name must not fail a listing.
_WIRE = "latin-1"


class _TlsFtp(ftplib.FTP_TLS):
    def ntransfercmd(
        self, cmd: str, rest: int | str | None = None
    ) -> tuple[socket.socket, int | None]:
        """Opens a data channel that resumes the control channel's TLS session, as servers ask."""
        channel, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        assert isinstance(self.sock, ssl.SSLSocket)
        wrap = self.context.wrap_socket
        return wrap(channel, server_hostname=self.host, session=self.sock.session), size


class FtpSession:
    def __init__(self, tls: ssl.SSLContext | None, timeout: float) -> None:
        kind = partial(_TlsFtp, context=tls) if tls else ftplib.FTP
        self._ftp = kind(timeout=timeout, encoding=_WIRE)
        self._home = "/"
        self._has_mlsd = False

    def sign_in(self, host: str, port: int, username: str, password: str) -> None:
        ftp = self._ftp
        ftp.connect(host, port)
        if isinstance(ftp, _TlsFtp):
            try:
                ftp.auth()
            except ftplib.error_perm:
                raise errors.permanent(
                    "the server offers no TLS. To send the password and data in clear text, "
                    "give the connection the setting tls: false"
                ) from None
        ftp.login(_sent(username), _sent(password))
        if isinstance(ftp, _TlsFtp):
            ftp.prot_p()
        with suppress(ftplib.error_perm):
            self._has_mlsd = "MLST" in ftp.sendcmd("FEAT").upper()
            ftp.sendcmd("OPTS UTF8 ON")
        ftp.voidcmd("TYPE I")
        self._home = ftp.pwd()

    def close(self) -> None:
        self._ftp.close()

    def enter(self, folder: str) -> str:
        """Changes to the folder, and returns its path with links resolved."""
        self._ftp.cwd(self._absolute(folder))
        return self._ftp.pwd()

    def lines(self) -> Iterator[tuple[str, Line] | None]:
        """Yields each entry of the current folder, with the text of its line.

        While the listing arrives it yields None for each chunk, so that the caller sees progress.
        """
        received = bytearray()
        for chunk in self._transfer("MLSD" if self._has_mlsd else "LIST"):
            received += chunk
            yield None
        parse = parse_mlsd if self._has_mlsd else parse_list
        for text in map(fsdecode, bytes(received).splitlines()):
            if (line := parse(text)) and line.name not in (".", ".."):
                yield text, line

    def size(self, path: str) -> int:
        return int(self._ftp.sendcmd(f"SIZE {self._absolute(path)}")[4:])

    def modified(self, path: str) -> datetime:
        return parse_time(self._ftp.sendcmd(f"MDTM {self._absolute(path)}")[4:])

    def chunks(self, path: str, offset: int) -> Iterator[bytes]:
        return self._transfer(f"RETR {self._absolute(path)}", offset or None)

    def _transfer(self, command: str, offset: int | None = None) -> Iterator[bytes]:
        with self._ftp.transfercmd(command, offset) as channel, channel.makefile("rb") as stream:
            yield from iter(partial(stream.read, CHUNK_SIZE), b"")
        reply = self._ftp.voidresp()
        if "failed to open" in reply:  # vsftpd calls an unreadable folder a success
            raise errors.refused(reply)

    def _absolute(self, path: str) -> str:
        return posixpath.join(self._home, _sent(path))


def _sent(text: str) -> str:
    if "\r" in text or "\n" in text:
        raise errors.permanent("FTP cannot send a name or password with a line break in it")
    return fsencode(text).decode(_WIRE)
