"""The real spark-submit against a stand-in for Kubernetes' API. No pod runs in a container."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import date

from tests.support.kubernetes import Api
from tests.support.manual import ROOT
from tests.support.servers.running import serving
from tests.support.site import BIN, eventually
from tests.support.standalone import QUICK_JVM
from watcherd.feeds.period import Period

DRIVER = ROOT / "docker/driver"


def run_driver(pod, properties, uploads, folder):
    """As the pod would, but on a local master, which leaves fetching the files to us."""
    folder.mkdir()
    (folder / "spark.properties").write_text(properties)
    for file in uploads.rglob("watcherd.parcel"):
        shutil.copy(file, folder)
    command, *arguments = pod["spec"]["containers"][0]["args"]
    assert command == DRIVER.name
    arguments[arguments.index("--properties-file") + 1] = "spark.properties"
    environment = {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "JAVA_TOOL_OPTIONS": QUICK_JVM,
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(("SPARK_DRIVER_BIND_ADDRESS", "SPARK_LOCAL_IP"), "127.0.0.1"),
    }
    local = ("--master", "local[1]", "--conf", "spark.driver.host=127.0.0.1")
    ports = ("--conf", "spark.driver.port=0", "--conf", "spark.driver.blockManager.port=0")
    return subprocess.call([DRIVER, *local, *ports, *arguments], cwd=folder, env=environment)


def test_a_driver_in_a_pod_gets_all_that_it_needs_and_no_secret_shows(
    site, servers, remote_path, tmp_path, monkeypatch
):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", QUICK_JVM)
    api, uploads, crm = Api(), tmp_path / "uploads", site.folder / "crm.csv"
    crm.write_text("page,owner\nhome,the-front-desk\n")
    site.settings["connections"]["aws"] = servers("s3").entry
    site.settings["stores"]["lake"] = {"connection": "aws", "location": remote_path}
    site.watcher["frequency"] = "daily"
    site.app |= {name: {"enabled": False} for name in ("product", "session", "visitor")}
    site.app["event"] = {
        "joins": [{"dataset": "crm.csv", "alias": "crm", "left": "page_name", "right": "page"}],
        "mapping": [{"name": "owner", "function": "crm.owner"}],
    }
    site.deliver(Period(date(2026, 3, 2)))
    with serving(api.handle) as port, ThreadPoolExecutor() as pool:
        site.runtime |= {
            "master": f"k8s://http://127.0.0.1:{port}",
            "deploy_mode": "cluster",
            "image": "example/watcherd",
            "time_limit": "2m",
            "conf": {
                "spark.kubernetes.namespace": "data",
                "spark.kubernetes.file.upload.path": uploads.as_uri(),
            },
        }
        once = pool.submit(site.program, "watcherd", "--once")
        eventually(lambda: api.objects["configmaps"] or once.done())
        log = site.folder / "state/runs/1/log.txt"
        assert not once.done(), log.read_text()
        [pod], [settings] = (api.objects[kind].values() for kind in ("pods", "configmaps"))
        crm.unlink()
        shutil.rmtree(site.feed)
        properties = settings["data"]["spark.properties"]
        api.finish(run_driver(pod, properties, uploads, tmp_path / "pod"))
        assert once.result().returncode == 0, log.read_text()

    assert site.value("select count(*) from aa_tb_event where owner = 'the-front-desk'") == 3
    assert api.deleted == [pod["metadata"]["name"]]
    assert pod["spec"]["containers"][0]["image"] == "example/watcherd"
    key = properties.partition("spark.watcherd.secret=")[2].split()[0]
    files = [path for root in (uploads, site.folder / "state") for path in root.rglob("*")]
    shown = [json.dumps(pod).encode(), *(path.read_bytes() for path in files if path.is_file())]
    for secret in (b"dummy-secret", b"the-front-desk", key.encode()):
        assert not any(secret in text for text in shown)
    assert "dummy-secret" not in properties
