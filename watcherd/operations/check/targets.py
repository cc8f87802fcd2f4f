"""Checks that a target answers from this machine, and counts the tables that it has."""

from datetime import timedelta

from watcherd.config.model import Config
from watcherd.connections.stores import store_place
from watcherd.contract.publish import TargetReply, TargetRequest
from watcherd.runs.spark.targets import publish_spec, target_credentials
from watcherd.runs.spark.tools import call_tool
from watcherd.text.wording import counted

_TIME_LIMIT = timedelta(minutes=2)


async def check_target(config: Config, app: str, name: str) -> str:
    publish = publish_spec(config, app, name)
    request = TargetRequest(store=store_place(config, config.apps[app].store), publish=publish)
    credentials = await target_credentials(config, [publish])
    reply = await call_tool("target", request, TargetReply, credentials, time_limit=_TIME_LIMIT)
    return f"it answers, and has {len(reply.held)} of its {counted(len(publish.tables), 'table')}"
