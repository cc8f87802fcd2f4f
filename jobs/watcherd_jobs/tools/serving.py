"""Serves a tool call in the data plane: it reads the request and writes the reply."""

import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from watcherd.contract.access import Credentials
from watcherd.contract.base import Message
from watcherd.contract.tools import FORBIDDEN, REFUSED
from watcherd_jobs.errors import JobError, NotAllowedError

Request = TypeVar("Request", bound=Message)


def serve(request_type: type[Request], answer: Callable[[Request, Credentials], Message]) -> None:
    """Reads a request from stdin, and writes `answer`'s reply to the file `argv[-1]`.

    If `answer` raises JobError, its text is written there for the user, and the process exits with
    REFUSED or FORBIDDEN.
    """
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    reply = Path(sys.argv[-1])
    credentials = Credentials.model_validate_json(sys.stdin.buffer.readline())
    request = request_type.model_validate_json(sys.stdin.buffer.read())
    try:
        reply.write_bytes(answer(request, credentials).model_dump_json().encode())
    except JobError as error:
        reply.write_text(credentials.blanked_in(str(error)), encoding="utf-8")
        sys.exit(FORBIDDEN if isinstance(error, NotAllowedError) else REFUSED)


def _end_with(caller: int) -> None:
    """Exits once the caller has gone, since nothing then enforces a limit. A JVM ends with it."""
    while os.getppid() == caller:
        time.sleep(1)
    os._exit(1)
