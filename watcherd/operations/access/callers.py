"""Says who is asking: the holder of a token, or the system's user who runs watcherctl."""

import os
import pwd
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

Role = Literal["read", "full"]
Via = Literal["console", "api", "watcherctl"]


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    via: Via

    @property
    def is_full(self) -> bool:
        return self.role == "full"


# The HTTP server sets this for every request.
CALLER = ContextVar[Caller | None]("caller", default=None)


def caller() -> Caller:
    """Returns who made the request or, outside the HTTP server, the system's user."""
    return CALLER.get() or Caller(_system_user(), "full", "watcherctl")


def _system_user() -> str:
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container may run under any id
        name = f"uid {os.getuid()}"
    person = os.environ.get("SUDO_USER", name)
    return name if person == name or not person.isprintable() else f"{person} as {name}"
