"""The queue of runs, and spark-submit. The modules, in the order that a run meets them:

It is queued
    queueing     when a watcher fires, and for daily upkeep
    triggers     when another job succeeds, or a watcher fires for a job that loads nothing
    cron         when its time comes
    batches      for all of those: an order, cut into runs
    deployments  with the version of its app that production has

It runs
    runner       the loop of whoever holds the queue's lock
    claiming     picks the next run, and marks it as running
    execution    takes it through one submit, once `leftovers` has ended earlier writers
    reconciling  compares the store with the state, here and at each poll: by `ownership` (may the
                 app write?) and `inventories` (what does it hold?), which asks `data_plane`
    preparation  writes its spec, from `specs`, `sources` (with `landing` and `reach`),
                 `publishing`, `erasures` and `audit/`
    submit       starts and follows spark-submit, with `spark` (the command), `class_archive`,
                 `processes` (on this machine), `applications` (on a cluster) and `log_file`

It is settled
    settling     records the result and all that follows, in one transaction
    lifecycle    the states of runs and steps
    loads        what each app has made of each delivery
    catching_up  queues again what a fault left undone; `publish_retries` does so for targets
    repairs      queues what the store lacks, and tells of days that are left unbuilt
    readiness    says whether a day is ready, for everything that asks
    built_days   reports the days that are finished
"""
