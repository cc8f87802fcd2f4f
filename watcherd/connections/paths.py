"""Paths inside a connection."""

from watcherd.connections.base import SourceError


def inside(path: str) -> str:
    """The path as it reads from the root, which it cannot leave. The root itself is ''."""
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names or "\0" in path:
        raise SourceError(f"The path {path!r} leaves the connection's root.", retryable=False)
    return "/".join(names)


def join(folder: str, path: str) -> str:
    return f"{folder.rstrip('/')}/{path}" if folder and path else folder or path
