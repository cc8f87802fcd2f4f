"""OpenSSH."""

import shutil
from contextlib import contextmanager
from functools import partial

import asyncssh

from tests.support.servers import Server, put_on_disk
from tests.support.servers.running import (
    ACCOUNT,
    FETCHED,
    UNPRIVILEGED,
    free_port,
    hand_over,
    listening,
    open_folder,
    program,
)


@contextmanager
def start():
    """Runs sshd without privileges. As root it would need an account and a folder of its own."""
    port = free_port()
    host, user, stranger = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(3))
    with open_folder() as keys, open_folder() as folder:
        sshd = shutil.copy(program("sshd"), keys)  # within reach of the account that runs it
        (keys / "host").touch(0o600)
        host.write_private_key(keys / "host")
        user.write_public_key(keys / "user.pub")
        options = {
            "ListenAddress": f"127.0.0.1:{port}",
            "AuthorizedKeysFile": keys / "user.pub",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "StrictModes": "no",
            "PidFile": "none",
            "Subsystem": "sftp internal-sftp",
            "ForceCommand": "internal-sftp",
        } | _helpers(keys)
        (keys / "config").write_text("".join(f"{key} {value}\n" for key, value in options.items()))
        entry = {
            "type": "sftp",
            "host": "127.0.0.1",
            "port": port,
            "root": str(folder),
            "username": ACCOUNT,
            "private_key": user.export_private_key().decode(),
            "host_key": host.get_fingerprint(),
        }
        wrong = {"private_key": stranger.export_private_key().decode()}
        hand_over(*keys.iterdir())
        command = [sshd, "-D", "-e", "-f", keys / "config", "-h", keys / "host"]
        with listening(command, port, **UNPRIVILEGED):
            yield Server(entry, partial(put_on_disk, folder), [port], wrong, folder=folder)


def _helpers(folder):
    """Copies the programs that an unpacked OpenSSH 9.8 or later calls, and says where they are."""
    names = {"SshdSessionPath": "sshd-session", "SshdAuthPath": "sshd-auth"}
    paths = {option: FETCHED / "debs/usr/lib/openssh" / name for option, name in names.items()}
    return {option: shutil.copy(path, folder) for option, path in paths.items() if path.exists()}
