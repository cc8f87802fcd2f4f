"""Holds the base class of every message that crosses between the planes."""

from pydantic import BaseModel, ConfigDict


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
