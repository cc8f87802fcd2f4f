"""Defines the types of value, and the checks, that connections' settings share."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from watcherd.config.values import Secret, Section, from_home
from watcherd.contract.base import Message
from watcherd.errors import ConfigError


class Text(Secret):
    """A setting that may hold `${NAME}` or `${file:PATH}` as a secret does, but may be shown."""

    def __repr__(self) -> str:
        return self._template

    def path(self) -> Path:
        """Returns the text as a local path. A relative one starts at the config's folder."""
        return Path(os.path.normpath(self._folder.absolute() / from_home(self.reveal())))


class GoogleKey(Secret):
    def reveal(self) -> str:
        """Returns the key, and refuses text that is not a service account's JSON key.

        Given a key that it cannot parse, Google's library would sign in as the machine instead.
        """
        key = super().reveal()
        with suppress(ValueError, KeyError, TypeError):
            if json.loads(key)["type"] == "service_account":
                return key
        raise ConfigError(
            "service_account_key is not a service account's JSON key. Write ${file:key.json}."
        )


def _bare_name(name: Text) -> Text:
    if not str(name) or ("/" in str(name) and "${" not in str(name)):
        raise ValueError("give the bare name, with no scheme and no '/'. A folder goes in 'root'.")
    return name


def _web_address(address: Text) -> Text:
    if not str(address).startswith(("http://", "https://", "${")):
        raise ValueError("the address must start with https:// or http://.")
    if "?" in str(address) or "@" in str(address):
        raise ValueError("an address is shown in messages, so secrets go in their own settings.")
    return address


def dataset_id(text: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", text := text.strip(), re.ASCII):
        raise ValueError("give the dataset's id, as its page in Platform shows it, not its name.")
    return text


DatasetId = Annotated[str, AfterValidator(dataset_id)]
PathText = Annotated[Text, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]
BareName = Annotated[Text, AfterValidator(_bare_name)]
WebAddress = Annotated[Text, AfterValidator(_web_address)]
Port = Annotated[int, Field(ge=1, le=65535)]


def needs(settings: Section, key: str, *others: str) -> None:
    missing = [other for other in others if getattr(settings, other) is None]
    if getattr(settings, key) is not None and missing:
        raise ValueError(f"'{key}' needs '{missing[0]}' too.")


def at_most_one(settings: Section, *keys: str) -> None:
    given = [key for key in keys if getattr(settings, key)]
    if len(given) > 1:
        raise ValueError(f"give either '{given[0]}' or '{given[1]}', not both.")


class AwsSignIn(Section):
    access_key_id: Secret | None = Field(default=None, description="An access key's id.")
    secret_access_key: Secret | None = Field(default=None, description="The access key's secret.")
    session_token: Secret | None = Field(default=None, description="Goes with temporary keys.")
    profile: Text | None = Field(default=None, description="A profile in AWS's config files.")
    role_arn: Text | None = Field(default=None, description="A role to assume after signing in.")
    external_id: Secret | None = Field(default=None, description="The id that the role asks for.")

    @model_validator(mode="after")
    def _signs_in_one_way(self) -> Self:
        needs(self, "access_key_id", "secret_access_key")
        needs(self, "secret_access_key", "access_key_id")
        needs(self, "session_token", "access_key_id")
        needs(self, "external_id", "role_arn")
        at_most_one(self, "access_key_id", "profile")
        return self


Record = TypeVar("Record", bound=Message)


def access_from(settings: Section, kind: type[Record], **others: Any) -> Record:
    """Fills an access record from the settings of the same names, and looks up their secrets."""
    shared = {key: value for key, value in settings if key in kind.model_fields and key != "type"}
    return kind.model_validate({key: _revealed(value) for key, value in shared.items()} | others)


def _revealed(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_revealed(item) for item in value]
    return value.reveal() if isinstance(value, Secret) else value
