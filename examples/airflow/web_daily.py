"""Runs dbt each day, once watcherd has the day before whole and built. For Airflow 3."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from airflow.providers.http.sensors.http import HttpSensor
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

SUITE_ZONE = ZoneInfo("America/New_York")
# Airflow's own `ds` is the date in UTC, which need not be the report suite's.
DAY_BEFORE = "{{ (logical_date.astimezone(dag.timezone) - macros.timedelta(days=1)) | ds }}"

with DAG(
    "web_daily",
    schedule="0 6 * * *",
    start_date=datetime(2026, 3, 1, tzinfo=SUITE_ZONE),
    catchup=False,
):
    day_is_built = HttpSensor(
        task_id="day_is_built",
        http_conn_id="watcherd",  # such as http://127.0.0.1:8480
        endpoint=f"ready/web/{DAY_BEFORE}",
        response_error_codes_allowlist=["503"],  # not yet
        mode="reschedule",
        poke_interval=timedelta(minutes=5),
        timeout=timedelta(hours=18),
        retries=3,  # a daemon that is restarting refuses the connection
    )
    day_is_built >> BashOperator(task_id="dbt", bash_command="dbt run --project-dir /srv/dbt")
