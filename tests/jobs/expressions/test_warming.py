from watcherd_jobs.expressions.jvm.warming import warm_up


def test_the_warm_up_fits_this_spark_and_takes_no_slot(spark):
    """In a run its errors are passed over, and would cost only time."""
    context = spark.sparkContext
    context.setJobGroup("warm-up", "")
    try:
        warm_up(lambda: spark)
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    assert context.statusTracker().getJobIdsForGroup("warm-up") == []
