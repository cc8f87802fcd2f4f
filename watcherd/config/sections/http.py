"""Models the `http` section."""

import re
from datetime import timedelta

from pydantic import Field, ValidationInfo, field_validator

from watcherd.config.values import Duration, LocalPath, OneOrMore, Section

_ORIGIN = re.compile(r"https?://([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?")
_EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}

# Adobe or watcherd works these out, so no site can put a person's name or id in one.
_IMPERSONAL = (
    *("marketing_channel", "first_touch_channel", "referrer_type"),
    *("visit_number", "hit_depth", "visit_depth", "return_frequency"),
)


class HttpConfig(Section):
    listen: str = Field("127.0.0.1:8480", description="The address and port to serve on.")
    url: str = Field(
        "", description="The console's address in links, if not `listen`: a proxy's, say."
    )
    join_folder: LocalPath | None = Field(
        None, description="The folder of the files that an edit in the console may name."
    )
    preview_timeout: Duration = Field(
        timedelta(minutes=2), description="How long a preview or report in the console may take."
    )
    preview_memory_mb: int = Field(
        2000,
        ge=1,
        description="The memory that such a preview's or report's processes may hold together.",
    )
    read_dimensions: OneOrMore[str] = Field(
        _IMPERSONAL,
        description="What a token with the role `read` may report on, besides dates and times.",
    )

    @field_validator("listen")
    @classmethod
    def _has_host_and_port(cls, listen: str) -> str:
        match = re.fullmatch(r"\S+:(\d{1,5})", listen)
        if not match or int(match[1]) > 65535:
            raise ValueError(f"'{listen}' is not an address and port, such as 127.0.0.1:8480.")
        return listen

    @field_validator("url")
    @classmethod
    def _is_an_origin(cls, url: str, info: ValidationInfo) -> str:
        if not url:
            return _url_of(info.data.get("listen", ""))
        origin = url.strip().rstrip("/").lower()
        if not _ORIGIN.fullmatch(origin):
            raise ValueError("give a scheme and a host with no path: https://feeds.example.com.")
        return origin

    @property
    def local_url(self) -> str:
        """Gives the daemon's address on its own machine."""
        return _url_of(self.listen)

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])


def _url_of(listen: str) -> str:
    host, _, port = listen.rpartition(":")
    return f"http://{_EVERY_INTERFACE.get(host, host)}:{port}"
