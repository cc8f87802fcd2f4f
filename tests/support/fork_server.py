"""Runs the data plane's tools in forks of one Python that has already imported them.

A tool spends about a second on imports, and the tests call hundreds. Each still gets a process of
its own, with its caller's arguments, environment, folder and streams.
"""

import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
import threading
import traceback
from importlib import import_module

# Takes Python's place. It ends as its tool does, and its tool ends if it is killed.
RELAY = """#!{python} -SE
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect({address!r})
    socket.send_fds(server, [b"."], [0, 1, 2])
    request = [sys.argv[sys.argv.index("-m") + 1 :], dict(os.environ), os.getcwd()]
    server.sendall(json.dumps(request).encode() + b"\\n")
    sys.exit(int(server.recv(8)))
"""


def serve(listener):
    import deltalake  # noqa: F401
    import pyarrow.dataset  # noqa: F401

    from watcherd_jobs import tools

    for module in pkgutil.iter_modules(tools.__path__, f"{tools.__name__}."):
        import_module(module.name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        relay, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            _supervise(relay)
        relay.close()


def _supervise(relay):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)
    _, streams, *_ = socket.recv_fds(relay, 1, 3)
    arguments, environment, folder = json.loads(relay.makefile().readline())
    if (tool := os.fork()) == 0:
        relay.close()
        _become(arguments, environment, folder, streams)
    threading.Thread(target=_end_with, args=(relay,), daemon=True).start()
    relay.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(tool, 0)[1]))
    os._exit(0)


def _end_with(relay):
    relay.recv(1)
    os.killpg(0, signal.SIGKILL)


def _become(arguments, environment, folder, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv, code = arguments, 0
    sys.modules["tempfile"].tempdir = None
    del sys.modules[f"{arguments[0]}.__main__"]
    try:
        runpy.run_module(arguments[0], run_name="__main__")
    except SystemExit as ended:
        code = ended.code
    except BaseException:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
