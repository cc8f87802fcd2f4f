"""Models the `email` section."""

from email.utils import getaddresses
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from watcherd.config.sections.alerts import EVENTS, Events
from watcherd.config.values import AnyCase, LocalPath, Secret, Section

_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def _one_address(text: str) -> str:
    found = getaddresses([text])
    if len(found) != 1 or "@" not in found[0][1].strip("@") or not text.isprintable():
        raise ValueError(f"{text!r} is not one email address.")
    return text.strip()


def _split_addresses(value: object) -> object:
    if isinstance(value, str):
        return [part for part in value.replace(";", ",").split(",") if part.strip()]
    return value


Address = Annotated[str, AfterValidator(_one_address)]
Addresses = Annotated[tuple[Address, ...], BeforeValidator(_split_addresses)]


class EmailConfig(Section):
    host: str = Field(description="The SMTP server.")
    port: int | None = Field(
        None, ge=1, le=65535, description="By default 587, 465 or 25, to suit `security`."
    )
    security: AnyCase[Literal["starttls", "tls", "none"]] = Field(
        "starttls", description="Mail is never sent in clear text unless this is `none`."
    )
    ca_file: LocalPath | None = Field(None, description="A private authority's certificate.")
    username: Secret | None = Field(None, description="For servers that ask for a login.")
    password: Secret | None = Field(None, description="Write it as `${NAME}` or `${file:PATH}`.")
    sender: Address = Field(alias="from", description="The sender's address.")
    to: Addresses = Field(min_length=1, description="Who is told.")
    events: Events = Field(EVENTS, description="What they are told of. By default, everything.")

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("give both username and password, or neither.")
        return self

    @property
    def server_port(self) -> int:
        return self.port or _PORTS[self.security]
