"""Checks jobs against other sections: names must exist, and triggers must not form a cycle."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from watcherd.config.model import Config
from watcherd.config.problems import Fault, missing_name
from watcherd.config.sections.jobs import JobConfig, TriggerConfig
from watcherd.contract.processes import process_of


def job_faults(config: Config) -> list[Fault]:
    return list(_missing_names(config)) or [*_conflicts(config), *_cycles(config)]


def _missing_names(config: Config) -> Iterator[Fault]:
    for name, job in config.jobs.items():
        yield from missing_name(("jobs", name, "app"), job.app, config.apps)
        yield from missing_name(("jobs", name, "runtime"), job.runtime, config.runtimes)
        for index, trigger in enumerate(job.triggers):
            where = ("jobs", name, "triggers", index)
            yield from missing_name((*where, "watcher"), trigger.watcher, config.watchers)
            yield from missing_name((*where, "app"), trigger.app, config.apps)
            yield from missing_name((*where, "job"), trigger.job, config.all_jobs)


def _conflicts(config: Config) -> Iterator[Fault]:
    loaders: dict[str, str] = {}
    for name, job in config.jobs.items():
        if name in config.apps and job.app != name:
            yield ("jobs", name), f"an app is called '{name}' too. Choose another name."
        for index, trigger in enumerate(job.triggers):
            if trigger.process and not _triggering_jobs(config, trigger):
                where = ("jobs", name, "triggers", index, "process")
                yield where, f"no job there runs a process '{trigger.process}'."
        if job.app is None:
            continue
        app = config.apps[job.app]
        known = dict.fromkeys([*app.processes, *map(process_of, app.processes)])
        for process in job.processes:
            key = ("jobs", name, "processes")
            yield from missing_name(key, process, known, kind="process")
        is_loader = job.runs("loader") and job.is_fired_by(app.watcher)
        if is_loader and loaders.setdefault(job.app, name) != name:
            other = loaders[job.app]
            yield ("jobs", name), f"job '{other}' already loads '{job.app}' when its watcher fires."


def _cycles(config: Config) -> Iterator[Fault]:
    after = {
        name: [source for trigger in job.triggers for source in _triggering_jobs(config, trigger)]
        for name, job in config.all_jobs.items()
    }
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        cycle = error.args[1]
        yield ("jobs", cycle[0], "triggers"), f"these trigger each other: {' -> '.join(cycle)}."


def _triggering_jobs(config: Config, trigger: TriggerConfig) -> list[str]:
    """Lists the jobs whose success can fire the trigger."""

    def can_fire(name: str, job: JobConfig) -> bool:
        if not (name == trigger.job or (trigger.app and job.app == trigger.app)):
            return False
        if trigger.process is None:
            return True
        return job.runs(trigger.process) and trigger.process in config.app(job.app or "").processes

    return [name for name, job in config.all_jobs.items() if can_fire(name, job)]
