"""Spark logs a task's error just as the worker hands it over."""

from datetime import date

import pytest

from tests.crashes.figures import only_in_full
from tests.jobs.publish.test_bigquery import Service
from tests.support.servers.running import serving
from watcherd.contract.access import Credentials, S3Access
from watcherd.contract.places import Place
from watcherd.contract.secrecy import blanked
from watcherd.feeds.period import Period
from watcherd_jobs.errors import RetryableError, describe
from watcherd_jobs.lake import Lake


@pytest.mark.parametrize("through", ["an RDD", "Spark SQL"])
def test_the_jvm_never_gets_a_secret_from_a_task(spark, through):
    access = S3Access(access_key_id="id", secret_access_key="marker+7/Zq=")
    lake = Lake(Place(uri="file:///unused"), Credentials(connections={"c": access}))

    def fail(_):
        key = lake.credentials.connections["c"].secret_access_key
        raise RetryableError(f"The server refused {key}.") from OSError(f"The cause has {key}")

    with pytest.raises(Exception, match="The cause has <secret>") as failure:
        if through == "an RDD":
            spark.sparkContext.parallelize([1], 1).map(fail).collect()
        else:
            spark.range(1, numPartitions=1).mapInArrow(fail, "id long").collect()
    assert "marker" not in str(failure.value)
    assert describe(failure.value)[:2] == ("The server refused <secret>.", True)


@only_in_full
@pytest.mark.xdist_group("spark")
def test_the_log_of_a_real_submit_has_no_secret(site, servers, remote_path):
    bucket, service = servers("s3").entry, Service()
    service.error = {"reason": "invalid", "message": f"Quoted {bucket['secret_access_key']}"}
    with serving(service.answer) as port:
        bigquery = {"type": "bigquery", "project": "p", "endpoint": f"http://127.0.0.1:{port}"}
        site.settings["connections"] |= {"bucket": bucket, "bq": bigquery | {"anonymous": True}}
        site.settings["stores"]["lake"] = {"connection": "bucket", "location": remote_path}
        site.watcher["frequency"] = "daily"
        site.app["publish"] = {"bq": {"connection": "bq", "schema": "s", "tables": "visitor"}}
        site.deliver(Period(date(2026, 3, 1)))
        assert not site.once()
    log = (site.folder / "state/runs/1/log.txt").read_text()
    assert "Lost task" in log and "Quoted <secret>" in log
    assert bucket["secret_access_key"] not in log


@pytest.mark.parametrize(
    "reply",
    [
        "<Code>ExpiredToken</Code><Token-0>IQoJ/marker+marker==</Token-0>",
        "<CanonicalRequest>GET\nx-amz-security-token:IQoJ/marker+marker==\n",
    ],
)
def test_the_token_of_an_assumed_role_is_known_by_its_place(reply):
    assert blanked(reply, []) == reply.replace("IQoJ/marker+marker==", "<secret>")
