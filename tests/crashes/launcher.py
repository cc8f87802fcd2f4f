"""Starts each stand-in job as a fork of a process that has done its imports.

The daemon spawns this file in place of spark-submit. It hands its arguments, environment and log
to the server, and then stands for the fork: whichever of the two is killed, the other dies too.
"""

import fcntl
import json
import os
import signal
import socket
import sys
from contextlib import suppress

_MOST_BYTES = 1 << 20


def launch(address, spec_file):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.connect(address)
        socket.send_fds(server, [json.dumps([spec_file, dict(os.environ)]).encode()], [2])
        if not (code := server.recv(1)):
            os.kill(os.getpid(), signal.SIGKILL)
        return code[0]


def serve(listener):
    from pkgutil import resolve_name

    from tests.crashes import rigged_job
    from watcherd.contract.processes import PROCESSES

    for name in (*(one.entry for one in PROCESSES.values() if one.entry), "pandas"):
        resolve_name(name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombie
    while True:
        with listener.accept()[0] as client:
            if os.fork() == 0:
                code = rigged_job.main(_take_the_place_of(client))
                client.send(bytes([code]))
                os._exit(code)


def _take_the_place_of(client):
    request, [log], *_ = socket.recv_fds(client, _MOST_BYTES, 1)
    # The client sends nothing more, so the only event left on its socket is its death.
    fcntl.fcntl(client, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(client, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(client, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        client.recv(1)
        os._exit(1)  # it died before that
    os.dup2(log, 2)
    spec_file, environment = json.loads(request)
    os.environ.update(environment)
    return spec_file


if __name__ == "__main__":
    sys.exit(launch(sys.argv[1], sys.argv[-1]))
