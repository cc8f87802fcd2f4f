from watcherd_jobs.expressions.jvm.warming import start_workers, warm_up


def test_the_warm_up_fits_this_spark_and_takes_no_slot(spark):
    """In a run its errors are passed over, and would cost only time."""
    context = spark.sparkContext
    context.setJobGroup("warm-up", "")
    try:
        warm_up(lambda: spark)
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    assert context.statusTracker().getJobIdsForGroup("warm-up") == []


def test_the_workers_start_with_a_task_in_each_slot(spark):
    context, tracker = spark.sparkContext, spark.sparkContext.statusTracker()
    context.setJobGroup("workers", "")
    try:
        start_workers(context)
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()  # the tracker hears of a job later
    (job,) = tracker.getJobIdsForGroup("workers")
    (stage,) = tracker.getJobInfo(job).stageIds
    assert tracker.getStageInfo(stage).numTasks == context.defaultParallelism
