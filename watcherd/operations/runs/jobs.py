"""Listing jobs."""

from dataclasses import dataclass

from watcherd.config.model import Config
from watcherd.config.sections.jobs import TriggerConfig
from watcherd.runs.queue.batches import order_for


@dataclass(frozen=True)
class JobInfo:
    name: str
    app: str | None
    description: str
    tags: tuple[str, ...]
    runs: tuple[str, ...]  # its processes, or its script
    runtime: str
    mode: str
    triggers: list[str]


def list_jobs(config: Config) -> list[JobInfo]:
    found = []
    for name, job in config.all_jobs.items():
        order = order_for(config, name, "user")
        runs = (job.script.path.name,) if job.script else order.processes
        triggers = list(map(_in_words, job.triggers))
        found.append(
            JobInfo(
                name, job.app, job.description, job.tags, runs, order.runtime, job.mode, triggers
            )
        )
    return found


def _in_words(trigger: TriggerConfig) -> str:
    if trigger.cron:
        return f"cron {trigger.cron} in {trigger.timezone}"
    return f"watcher {trigger.watcher}" if trigger.watcher else f"after {trigger.success}"
