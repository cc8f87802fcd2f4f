"""The system's PostgreSQL, with a password, on a folder that goes when it stops."""

import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.servers import WRONG_SECRET, Server
from tests.support.servers.running import (
    FETCHED,
    UNPRIVILEGED,
    free_port,
    hand_over,
    listening,
    open_folder,
    program,
)

PASSWORD = "dummy 'pass\\word"


def connect(entry):
    return psycopg.connect(
        host=entry["host"],
        port=entry["port"],
        dbname=entry["database"],
        user=entry["username"],
        password=entry["password"],
        autocommit=True,
    )


def _programs(folder):
    """An unpacked package is copied to where an unprivileged account can reach it."""
    if installed := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return installed[-1].parent
    if not (FETCHED / "debs/usr/lib/postgresql").is_dir():
        return Path(program("initdb")).parent
    for part in ("lib", "share"):
        shutil.copytree(FETCHED / f"debs/usr/{part}/postgresql", folder / f"{part}/postgresql")
    return max(folder.glob("lib/postgresql/*/bin"))


@contextmanager
def start():
    port = free_port()
    entry = {
        "type": "postgres",
        "host": "127.0.0.1",
        "port": port,
        "database": "postgres",
        "username": "watcherd",
        "password": PASSWORD,
        "tls": False,
    }
    with open_folder() as folder:
        programs, data = _programs(folder), folder / "data"
        data.mkdir()
        (folder / "password").write_text(PASSWORD)
        hand_over(data, folder / "password")
        create = [programs / "initdb", "-D", data, "-U", "watcherd", "-E", "UTF8", "--no-locale"]
        create += ["-N", "-A", "scram-sha-256", "--pwfile", folder / "password"]
        subprocess.run(create, check=True, capture_output=True, cwd=folder, **UNPRIVILEGED)
        serve = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", data, "-F"]
        serve += _tls(data)
        with listening(serve, port, **UNPRIVILEGED):
            try:
                _await_start(entry)
                yield Server(entry, None, [port], {"password": WRONG_SECRET}, folder=data)
            finally:  # a kill would leave its shared memory behind
                stop = [programs / "pg_ctl", "stop", "-D", data, "-m", "immediate"]
                subprocess.run(stop, check=False, capture_output=True, cwd=folder, **UNPRIVILEGED)


def _tls(data):
    """A certificate of its own making, in `server.crt`."""
    command = [program("openssl"), "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-days", "2"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-keyout", "server.key", "-out", "server.crt"]
    subprocess.run(command, check=True, capture_output=True, cwd=data, **UNPRIVILEGED)
    return ["-c", "ssl=on"]


def _await_start(entry):
    give_up_at = time.monotonic() + 30
    while True:
        try:
            return connect(entry).close()
        except psycopg.OperationalError:
            if time.monotonic() > give_up_at:
                raise
            time.sleep(0.05)
