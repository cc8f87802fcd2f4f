import re
from functools import partial

import asyncssh
import pytest

from tests.support.connections import connect, content, paths
from watcherd.connections.base import SourceError

HOST_KEY = asyncssh.generate_private_key("ssh-ed25519")


class PasswordOnly(asyncssh.SSHServer):
    def __init__(self, tried):
        self.tried = tried

    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        self.tried.append(password)
        return password == "right"


@pytest.fixture
def tried():
    return []


@pytest.fixture
def files():
    return asyncssh.SFTPServer


@pytest.fixture
async def entry(tmp_path, tried, files):
    """OpenSSH takes passwords only from the system's accounts, so this server is asyncssh's."""
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "a").write_text("a")
    async with asyncssh.listen(
        "127.0.0.1",
        0,
        server_factory=partial(PasswordOnly, tried),
        server_host_keys=[HOST_KEY],
        sftp_factory=partial(files, chroot=bytes(tmp_path / "home")),
    ) as server:
        address = {"type": "sftp", "host": "127.0.0.1", "port": server.get_port()}
        yield address | {"username": "u", "password": "right", "known_hosts": tmp_path / "known"}


def trust(entry, key):
    line = f"[127.0.0.1]:{entry['port']} {key.export_public_key().decode()}"
    entry["known_hosts"].write_text(line)


@pytest.mark.parametrize("known", ["nothing", "another key", "another fingerprint"])
async def test_an_untrusted_host_gets_no_password_and_the_advice_works(entry, tried, known):
    other = asyncssh.generate_private_key("ssh-ed25519")
    if known == "another key":
        trust(entry, other)
    if known == "another fingerprint":
        trust(entry, HOST_KEY)
        entry["host_key"] = other.get_fingerprint()
    async with connect(entry) as connection:
        with pytest.raises(SourceError, match=re.escape(HOST_KEY.get_fingerprint())) as failure:
            await paths(connection, "")
    assert not tried
    advice = re.search(r'host_key: "(.+)"', str(failure.value))[1]
    async with connect(entry, host_key=advice) as connection:
        assert await paths(connection, "") == ["a"]


async def test_known_hosts_and_a_password(entry, tried):
    trust(entry, HOST_KEY)
    async with connect(entry) as connection:
        assert await content(connection, "a") == b"a"
    async with connect(entry, password="wrong") as connection:
        with pytest.raises(SourceError, match="access was refused"):
            await paths(connection, "")
    assert tried == ["right", "wrong"]  # no retry, which could lock the account


async def test_the_check_can_be_turned_off(entry):
    async with connect(entry, verify=False) as connection:
        assert await paths(connection, "") == ["a"]


async def test_a_locked_key_from_a_file(servers, remote_path, tmp_path):
    server = servers("sftp")
    server.put(f"{remote_path}/a", b"a")
    key = asyncssh.import_private_key(server.entry["private_key"])
    key.write_private_key(tmp_path / "key", passphrase="open", rounds=1, ignore_few_rounds=True)
    entry = server.entry | {"private_key": f"${{file:{tmp_path}/key}}"}
    async with connect(entry, passphrase="open") as connection:
        assert await content(connection, f"{remote_path}/a") == b"a"
    async with connect(entry) as connection:
        with pytest.raises(SourceError, match="needs its passphrase"):
            await paths(connection, remote_path)


class Terse(asyncssh.SFTPServer):
    """Lists bare names, and describes no open file."""

    async def scandir(self, path):
        async for name in super().scandir(path):
            yield asyncssh.SFTPName(name.filename, b"-", asyncssh.SFTPAttrs())

    def fstat(self, file):
        raise asyncssh.SFTPOpUnsupported("No fstat")


class Mute(Terse):
    def stat(self, path):
        return asyncssh.SFTPAttrs()


@pytest.mark.parametrize("files", [Terse])
async def test_what_a_listing_leaves_out_is_asked_for(entry):
    async with connect(entry, verify=False) as connection:
        assert [(file.path, file.size) async for file in connection.list("")] == [("a", 1)]
        assert await content(connection, "a") == b"a"


@pytest.mark.parametrize("files", [Mute])
async def test_a_file_of_unknown_type_or_size_is_not_passed_over(entry):
    async with connect(entry, verify=False) as connection:
        with pytest.raises(SourceError, match="no type or size for a"):
            await paths(connection, "")
        with pytest.raises(SourceError, match="no size"):
            await content(connection, "a")
