"""Lists and reads files on an SFTP server."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from os import fsdecode, fsencode
from typing import Any, cast

import asyncssh
from asyncssh.constants import (
    FILEXFER_TYPE_DIRECTORY,
    FILEXFER_TYPE_REGULAR,
    FILEXFER_TYPE_SYMLINK,
    FILEXFER_TYPE_UNKNOWN,
)

from watcherd.config.sections.connections import SftpConfig
from watcherd.connections import errors
from watcherd.connections.base import SourceError
from watcherd.connections.guard import CHUNK_SIZE, Download
from watcherd.connections.kinds.tree import Entry, RealPath, SubFolder, Tree
from watcherd.contract.places import join, make_uri
from watcherd.feeds.delivery import ListedFile

_BATCH = 100
_MISSING = (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath)


class _HostKeyCheck(asyncssh.SSHClient):
    """Judges a host key that known_hosts does not list, and notes it for the error message."""

    def __init__(self, trusted: str | None) -> None:
        self.offered: str | None = None
        self._trusted = trusted

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        self.offered = key.get_fingerprint()
        return self.offered == self._trusted


class SftpConnection(Tree):
    def __init__(self, settings: SftpConfig) -> None:
        self._settings = settings
        self._host = settings.host.reveal()
        origin = make_uri("sftp", f"{self._host}:{settings.port}")
        super().__init__(settings, origin, settings.root.reveal())
        self._link: tuple[asyncssh.SSHClientConnection, asyncssh.SFTPClient] | None = None
        self._connecting = asyncio.Lock()

    async def aclose(self) -> None:
        if self._link:
            self._link[0].close()

    async def _scan(self, folder: str) -> AsyncGenerator[Sequence[Entry], None]:
        location = fsencode(self._full(folder) or ".")
        async with self._session() as sftp:
            self.list_calls += 1
            batch: list[Entry] = []
            is_bare = True
            async for item in sftp.scandir(location):
                is_bare = False
                if entry := await self._describe(sftp, folder, fsdecode(item.filename), item.attrs):
                    batch.append(entry)
                if len(batch) == _BATCH:
                    yield batch
                    batch = []
            if is_bare:  # OpenSSH lists nothing in a folder that it may read but not enter
                with suppress(*_MISSING, asyncssh.SFTPFailure):
                    await sftp.stat(location + b"/.")
            yield [*batch, RealPath(fsdecode(await sftp.realpath(location)))]

    async def _describe(
        self, sftp: asyncssh.SFTPClient, folder: str, name: str, status: asyncssh.SFTPAttrs
    ) -> Entry | None:
        if name in (".", ".."):
            return None
        path = join(folder, name)
        is_link = status.type == FILEXFER_TYPE_SYMLINK
        if is_link or not _has_type_and_size(status):
            try:
                status = await sftp.stat(fsencode(self._full(path)))
            except _MISSING:  # a link to nothing
                return None
        if not _has_type_and_size(status):
            raise errors.permanent(f"the server gives no type or size for {name}")
        if status.type == FILEXFER_TYPE_DIRECTORY:
            return SubFolder(name, is_link)
        if status.type != FILEXFER_TYPE_REGULAR:
            return None
        modified = datetime.fromtimestamp(status.mtime or 0, UTC)
        return ListedFile(path, status.size or 0, _version(status), modified)

    @asynccontextmanager
    async def _download(self, path: str, offset: int) -> AsyncIterator[Download]:
        async with self._session() as sftp:
            location = fsencode(self._full(path))
            file = await sftp.open(location, "rb")
            try:
                status = await file.stat()
            except (asyncssh.SFTPOpUnsupported, asyncssh.SFTPFailure):  # gateways to other storage
                status = await sftp.stat(location)
            if status.size is None:
                raise errors.permanent("the server gives no size for it")
            yield Download(status.size, _version(status), _chunks(file, offset, status.size))
            await self._in_time(file.close())

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[asyncssh.SFTPClient]:
        """Lends the SSH connection that all calls share, and drops it if it may have broken."""
        async with self._connecting:
            if self._link is None or self._link[0].is_closed():
                self._link = await self._connect()
            ssh, sftp = link = self._link
        try:
            yield sftp
        except (*_MISSING, asyncssh.SFTPPermissionDenied):
            raise
        except BaseException:
            ssh.abort()
            if self._link is link:
                self._link = None
            raise

    async def _connect(self) -> tuple[asyncssh.SSHClientConnection, asyncssh.SFTPClient]:
        settings = self._settings
        check = _HostKeyCheck(settings.host_key.reveal().strip() if settings.host_key else None)
        try:
            ssh = await asyncssh.connect(
                self._host,
                settings.port,
                username=settings.username.reveal(),
                config=None,
                gss_host=None,
                known_hosts=self._known_hosts() if settings.verify else None,
                client_factory=lambda: check,
                **self._sign_in(),
            )
        except asyncssh.HostKeyNotVerifiable as error:
            raise self._untrusted(check.offered, error) from None
        try:
            return ssh, await ssh.start_sftp_client()
        except BaseException:
            ssh.abort()
            raise

    def _known_hosts(self) -> asyncssh.SSHKnownHosts:
        file = self._settings.known_hosts.path()
        try:
            is_used = not self._settings.host_key and file.exists()
            return asyncssh.import_known_hosts(file.read_text("utf-8-sig") if is_used else "")
        except (OSError, ValueError) as error:
            raise errors.permanent(f"{file} cannot be used as known_hosts ({error})") from None

    def _sign_in(self) -> dict[str, Any]:
        """Returns asyncssh's options for signing in.

        If a password or key is configured, the local user's own keys and SSH agent are not tried.
        """
        settings = self._settings
        password, key = self._reveal(settings.password), self._reveal(settings.private_key)
        passphrase = self._reveal(settings.passphrase)
        if password is None and key is None:
            return {"passphrase": passphrase, "ignore_encrypted": True}
        keys = None if key is None else [asyncssh.import_private_key(key, passphrase)]
        return {"password": password, "client_keys": keys, "agent_path": None}

    def _untrusted(self, fingerprint: str | None, error: Exception) -> SourceError:
        if fingerprint is None:
            return errors.permanent(f"its host key was refused ({error})")
        if self._settings.host_key:
            source = "is not the connection's host_key"
        else:
            source = f"is not trusted by {self._settings.known_hosts.path()}"
        return errors.permanent(
            f"its host key, {fingerprint}, {source}. If the server's owner confirms that "
            f'fingerprint, trust it with the setting host_key: "{fingerprint}"'
        )

    def _explain(self, error: Exception) -> SourceError | None:
        if isinstance(error, _MISSING):
            return errors.not_found()
        if isinstance(error, asyncssh.SFTPPermissionDenied | asyncssh.PermissionDenied):
            return errors.refused(error.reason)
        if isinstance(error, asyncssh.KeyImportError | asyncssh.KeyEncryptionError):
            return errors.permanent(
                f"private_key cannot be used ({error}). It takes a key's text, as ${{file:PATH}} "
                "gives it, and a locked key needs its passphrase"
            )
        return None


async def _chunks(file: asyncssh.SFTPClientFile, offset: int, size: int) -> AsyncIterator[bytes]:
    while offset < size and (chunk := await file.read(min(CHUNK_SIZE, size - offset), offset)):
        offset += len(chunk)
        yield cast(bytes, chunk)


def _has_type_and_size(status: asyncssh.SFTPAttrs) -> bool:
    """Returns whether the type and any size are given. An SFTP server may omit any attribute."""
    if status.type == FILEXFER_TYPE_REGULAR:
        return status.size is not None
    return status.type != FILEXFER_TYPE_UNKNOWN


def _version(status: asyncssh.SFTPAttrs) -> str:
    return f"{status.mtime}-{status.size}"
