"""Holds a check for each part of an installation, named for the part that it tries."""

import asyncio
import platform
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import timedelta
from importlib import metadata
from pathlib import Path
from typing import Literal
from uuid import uuid4

from watcherd.config.model import Config, EditedConfig
from watcherd.config.rules.connector import connector_warnings
from watcherd.config.sections.connector import ConnectorConfig
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.opening import open_connection
from watcherd.connections.stores import open_store, store_place
from watcherd.contract.publish import TargetReply, TargetRequest
from watcherd.contract.versions import version_fault
from watcherd.errors import WatcherdError
from watcherd.feeds.delivery import ListedFile
from watcherd.feeds.needs import advice, described
from watcherd.notify.channels.email import connected
from watcherd.operations.apps.deploying import undeployed_difference
from watcherd.operations.apps.expressions import check_expressions
from watcherd.operations.apps.syntax import syntax_problems
from watcherd.operations.check.channels import check_channel
from watcherd.operations.check.feed_columns import newest_gaps
from watcherd.operations.watchers.name_preview import Siblings, read_names
from watcherd.operations.workspace import Workspace
from watcherd.runs.deployments import refuse_broken_versions
from watcherd.runs.spark.command import find_java, require_pyspark
from watcherd.runs.spark.targets import publish_spec, target_credentials
from watcherd.runs.spark.tools import call_tool
from watcherd.state.database import State
from watcherd.state.sightings import former_files
from watcherd.text.wording import counted
from watcherd.watching.ledger import refuse_changed_identities

OLDEST_JAVA = 17


@dataclass(frozen=True)
class Verdict:
    status: Literal["ok", "warning", "failed"]
    message: str
    details: Sequence[str] = ()


Check = Callable[[], Awaitable[Verdict | str]]  # text alone says that all is well


async def run_check(check: Check) -> Verdict:
    try:
        found = await check()
    except (WatcherdError, OSError) as error:
        return Verdict("failed", str(error))
    return Verdict("ok", found) if isinstance(found, str) else found


async def state(config: EditedConfig) -> Verdict:
    if not config.state_dir.exists():
        return Verdict("ok", f"{config.state_dir} will be created")
    await State(config.state_dir).write(refuse_changed_identities, config)
    await State(config.state_dir).read(refuse_broken_versions, config)
    return Verdict("ok", f"{config.state_dir} takes writes")


async def watcher(config: EditedConfig, name: str) -> Verdict:
    settings, former = config.watchers[name], set[ListedFile]()
    if Workspace.has_state(config):
        former = await State(config.state_dir).read(former_files, name, settings.frequency)
    return await _folder(config, settings, "feed", former)


async def history(config: Config, name: str) -> Verdict:
    settings = config.watchers[name].history_watcher
    assert settings
    return await _folder(config, settings, "history", set())


async def _folder(
    config: Config, settings: WatcherConfig, what: str, former: set[ListedFile]
) -> Verdict:
    async with open_connection(config.source(settings.connection)) as connection:
        names = await read_names(
            connection, settings, siblings=Siblings(config, settings), former=former
        )
        if names.parsed:
            # Some servers allow a listing and refuse, or cannot serve, the files.
            async with aclosing(connection.read(names.parsed[0].path)) as chunks:
                await anext(chunks, None)
    details = [f"{one.path}: {one.meaning}" for one in names.parsed]
    details += [f"{one.path}: refused. {one.meaning}" for one in names.refused]
    details += [f"{one.path}: ignored. {one.meaning}" for one in names.ignored]
    message = (
        f"{counted(names.parsed_count, 'file')} of its {what},"
        f" {names.refused_count:,} refused, {names.ignored_count:,} ignored"
    )
    if names.others_count:
        message += f", {names.others_count:,} of other watchers"
    is_sound = names.parsed_count and not names.refused_count
    return Verdict("ok" if is_sound else "warning", message, details)


async def store(config: Config, name: str) -> Verdict:
    async def probe() -> AsyncIterator[bytes]:
        yield b"watcherctl check"

    path = f"_check-{uuid4().hex}"
    async with open_store(config, name) as storage:
        await storage.write(path, probe())
        await storage.remove(path)
    return Verdict("ok", f"{store_place(config, name).uri} takes writes")


async def java() -> Verdict:
    path = find_java()
    process = await asyncio.create_subprocess_exec(path, "-version", stderr=asyncio.subprocess.PIPE)
    _, output = await process.communicate()
    version = re.search(rb'version "(?:1\.)?(\d+)', output)
    if not version or int(version[1]) < OLDEST_JAVA:
        return Verdict(
            "failed", f"{path} is not Java {OLDEST_JAVA} or later. Set JAVA_HOME to one."
        )
    return Verdict("ok", f"{path} is Java {int(version[1])}")


async def spark() -> Verdict:
    """Checks the daemon's own pyspark, which compiles expressions and serves local runtimes."""
    require_pyspark()
    found, python = metadata.version("pyspark"), platform.python_version()
    if fault := version_fault(found, python):
        return Verdict("failed", fault)
    return Verdict("ok", f"pyspark {found} on Python {python}")


async def app(config: EditedConfig, name: str) -> Verdict:
    found = await check_expressions(config, name)
    if found.problems:
        return Verdict(
            "failed", counted(len(found.problems), "wrong entry", "wrong entries"), found.problems
        )
    if config.state_dir.exists() and undeployed_difference(Workspace.open(config), name):
        return Verdict("warning", f"It has undeployed edits. See: watcherctl deploy {name}")
    is_loaded = any(job.runs("loader") and job.triggers for job in config.jobs_of(name).values())
    if config.apps[name].watcher and not is_loaded:
        return Verdict("warning", "None of its jobs with a trigger runs the loader.")
    if found.unchecked:
        return Verdict("warning", " ".join(found.unchecked))
    return Verdict("ok", ", ".join(config.apps[name].processes))


async def columns(config: Config, name: str) -> Verdict:
    found = await newest_gaps(config, name)
    if found is None:
        return Verdict("ok", "They are not checked, as no delivery's header can be read yet.")
    delivery, gaps = found
    details = list(filter(None, [*map(described, gaps), advice(gaps)]))
    if any(gap.changes_figures and gap.cause != "emptied" for gap in gaps):
        return Verdict("warning", f"{delivery} lacks columns that the figures need.", details)
    return Verdict("ok", f"{delivery} has the columns that the figures need.", details)


async def connector(settings: ConnectorConfig, prefix: str) -> Verdict:
    if warnings := list(connector_warnings(settings)):
        return Verdict("warning", " ".join(warnings))
    return Verdict("ok", ", ".join(settings.table_names(prefix)))


async def syntax(config: Config) -> Verdict:
    if (found := await run_check(java)).status != "ok":
        return Verdict("warning", f"They are not checked. {found.message}")
    if problems := await syntax_problems(config.apps):
        return Verdict("failed", counted(len(problems), "wrong entry", "wrong entries"), problems)
    return Verdict("ok", "their syntax is right; names and types need a check that is not offline")


async def script(path: Path) -> Verdict:
    return Verdict("ok", str(path)) if path.is_file() else Verdict("failed", f"There is no {path}.")


async def channel(config: Config, name: str) -> Verdict:
    return Verdict("ok", check_channel(config, name))


async def email(config: Config) -> Verdict:
    if config.email is None and config.alerts:
        return Verdict("ok", "There is no email section, so none is sent.")
    if config.email is None:
        return Verdict("warning", "There is no email section, so no one is told of failures.")
    async with connected(config.email) as client:
        await client.noop()
    return Verdict("ok", f"{config.email.host}:{config.email.server_port} answers")


_TIME_LIMIT = timedelta(minutes=2)


async def check_target(config: Config, app: str, name: str) -> str:
    publish = publish_spec(config, app, name)
    request = TargetRequest(store=store_place(config, config.apps[app].store), publish=publish)
    credentials = await target_credentials(config, [publish])
    reply = await call_tool("target", request, TargetReply, credentials, time_limit=_TIME_LIMIT)
    return f"it answers, and has {len(reply.held)} of its {counted(len(publish.tables), 'table')}"
