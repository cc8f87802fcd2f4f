"""vsftpd."""

import random
import shutil
from contextlib import contextmanager
from functools import partial

from tests.support.servers import WRONG_SECRET, Server, put_on_disk
from tests.support.servers.running import (
    UNPRIVILEGED,
    free_port,
    hand_over,
    listening,
    open_folder,
    program,
    self_signed,
)


@contextmanager
def start(tls=True, **settings):
    port, first_data_port = free_port(), random.SystemRandom().randrange(20000, 30000)
    data_ports = range(first_data_port, first_data_port + 50)
    with open_folder() as home, open_folder() as folder:
        vsftpd = shutil.copy(program("vsftpd"), home)  # within reach of the account that runs it
        (home / "passwords").write_text("dummy-password\n")
        options = {
            "listen": "YES",
            "listen_address": "127.0.0.1",
            "listen_port": port,
            "pasv_min_port": data_ports[0],
            "pasv_max_port": data_ports[-1],
            "run_as_launching_user": "YES",
            "seccomp_sandbox": "NO",
            "anonymous_enable": "YES",
            "ftp_username": "nobody",
            "anon_root": folder,
            "secure_email_list_enable": "YES",
            "email_password_file": home / "passwords",
            "max_per_ip": 50,
            "delay_failed_login": 0,
        } | settings
        entry = {"type": "ftp", "host": "127.0.0.1", "port": port, "password": "dummy-password"}
        if tls:
            options |= _tls_options(home)
        entry |= {"ca_file": str(home / "cert.pem")} if tls else {"tls": False}
        (home / "config").write_text("".join(f"{key}={value}\n" for key, value in options.items()))
        hand_over(*home.iterdir())
        with listening([vsftpd, home / "config"], port, **UNPRIVILEGED):
            put = partial(put_on_disk, folder)
            yield Server(entry, put, [port, *data_ports], {"password": WRONG_SECRET}, folder=folder)


def _tls_options(home):
    certificate, key = self_signed(home)
    required = ("ssl_enable", "allow_anon_ssl", "require_ssl_reuse")
    return dict.fromkeys((*required, "force_anon_logins_ssl", "force_anon_data_ssl"), "YES") | {
        "rsa_cert_file": certificate,
        "rsa_private_key_file": key,
    }
