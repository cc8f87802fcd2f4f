"""`check` against the datasets' schemas, the fields that it fetches, and the target's settings."""

import asyncio
import json
from contextlib import closing

import pytest

from tests.support.platform import STANDARD, schema
from tests.support.servers.adobe_platform import SCHEMA_ID, SECRET, schema_of
from watcherd.clients.platform import Platform
from watcherd.errors import ConfigError
from watcherd.operations.check.parts import run_check
from watcherd.operations.check.platform import check_platform
from watcherd.runs.spark.targets import publish_spec, target_credentials


def check(shop):
    config = shop.workspace.config
    return asyncio.run(run_check(lambda: check_platform(config, "web", "platform")))


def identity(path, namespace, *, primary=False, of=SCHEMA_ID):
    return {
        "@type": "xdm:descriptorIdentity",
        "xdm:sourceSchema": of,
        "xdm:sourceProperty": path,
        "xdm:namespace": namespace,
        "xdm:property": "xdm:code",
        "xdm:isPrimary": primary,
    }


def test_each_conflict_is_reported_before_anything_is_sent(shop, platform):
    shop.send(1)
    assert check(shop).status == "ok"

    names = ("code", "cost", "tags", "absent", "member", "mail", "trip")
    shop.app["connector"] = {
        "mapping": [{"target": f"_acme.{name}", "source": "eVar5"} for name in names],
        "schema": {"fields": {"_acme.cost": "integer"}, "identities": {"_acme.member": "Loyalty"}},
    }
    standard = {leaf: kind for leaf, kind in STANDARD.items() if not leaf.startswith("commerce")}
    custom = {"code": "integer", "cost": "number", "tags[]": "string", "trip.to": "string"}
    custom |= dict.fromkeys(("member", "mail", "Absent", "needed"), "string")
    platform.schema = schema_of(standard | {f"_acme.{k}": kind for k, kind in custom.items()})
    platform.schema["properties"]["_acme"]["required"] = ["needed"]
    platform.descriptors = [
        identity("/_acme/code", "Other", primary=True, of="another schema"),
        {"@type": "xdm:alternateDisplayInfo", "xdm:sourceSchema": SCHEMA_ID},
        identity("/_acme/mail", "Email"),
        identity("/_acme/member", "CRM"),
        identity("/_acme/needed", "Phone", primary=True),
    ]
    platform.datasets["d1"] = True
    verdict = check(shop)
    assert (verdict.status, verdict.message) == ("failed", "8 conflicts with Platform")
    for text in (
        "d1: it is enabled for profile",
        "_acme.code is string here, but _acme.code is integer there",
        "_acme.tags[] is an array of string there",
        "_acme.trip is string here, but an object there",
        "lacks _acme.absent. Did you mean '_acme.Absent'?",
        "requires _acme.needed, which nothing fills",
        "_acme.member is of namespace Loyalty here, but CRM there",
        "_acme.needed is its primary identity",
        "_acme.mail is an identity there, but not under `identities` here",
        "lacks the standard commerce, with",
    ):
        assert sum(text in line for line in verdict.details) == 1, (text, verdict.details)
    assert len(verdict.details) == 10 and not platform.batches

    shop.target["dataset"] = "d9"
    assert "404" in check(shop).message
    shop.settings["connections"]["aep"]["client_secret"] = f"not-{SECRET}"
    message = check(shop).message
    assert "Check client_id" in message and SECRET not in message


def test_a_connector_takes_its_fields_from_the_dataset(shop, platform):
    platform.way = []
    platform.schema = schema(
        _acme__visit={"type": "integer", "minimum": 0}, _acme__page="string", _acme__unused="date"
    )
    platform.descriptors = [identity("/_acme/page", "Page")]
    mapping = {"_acme.visit": "visit_num", "_acme.page": "pagename"}
    shop.app["connector"] = {
        "schema": {"dataset": "d1"},
        "mapping": [{"target": path, "source": source} for path, source in mapping.items()],
    }
    shop.send(1)
    assert not shop.once() and "Run `watcherctl check`" in shop.errors()

    verdict = check(shop)
    assert verdict.status == "ok" and "schemas/d1.json" in verdict.details[0]
    saved = json.loads((shop.folder / "schemas/d1.json").read_text())
    assert saved["fields"]["_acme.visit"] == {"type": "integer", "minimum": 0, "required": False}
    assert not check(shop).details
    shop.do("deploy", "web", "--yes")
    (shop.folder / "schemas/d1.json").unlink()  # the deployed version has its content
    platform.calls.clear()
    shop.do("retry", 1)
    shop.settle()
    event = min(platform.live(), key=lambda event: event["_id"])
    assert event["_acme"] == {"visit": 1, "page": "page0"}
    assert event["identityMap"]["Page"] == [{"id": "page0", "primary": False}]
    assert {"dataset", "schema", "descriptors"}.isdisjoint(platform.calls)

    # A schema that changes must not leave a config that no command can load.
    assert check(shop).status == "ok"
    shop.app["connector"]["schema"]["fields"] = {"_acme.new": "string"}
    platform.schema["properties"]["_acme"]["properties"]["new"] = {"type": "string"}
    verdict = check(shop)
    assert verdict.status == "failed" and "_acme.new" in verdict.details[0]
    assert json.loads((shop.folder / "schemas/d1.json").read_text()) == saved

    (shop.folder / "schemas/d1.new").mkdir()  # stops root too, as a read-only folder would not
    platform.schema["properties"]["_acme"]["properties"]["page"] = {"type": "integer"}
    conflict, warning = check(shop).details
    assert "_acme.page is integer there" in conflict and "may write to" in warning


def test_a_long_list_of_batches_is_read_whole(shop, platform):
    config = shop.workspace.config
    credentials = asyncio.run(target_credentials(config, [publish_spec(config, "web", "platform")]))
    with closing(Platform(credentials.targets["aep"])) as client:
        made = [client.create_batch("d1", {"of": ["us" if n else "them"]}) for n in range(102)]
        assert list(client.batches({"of": "us"}, dataset="d1")) == made[1:]


@pytest.mark.parametrize(
    ("target", "app", "text"),
    [
        ({"dataset": None}, {}, "'dataset' is missing"),
        ({"dataset": "Web events"}, {}, "not its name"),
        ({"profile_dataset": "d1"}, {}, "must be another dataset"),
        ({"profile_dataset": "d2"}, {}, "Give the connector a `profile`"),
        ({"profile_since": "2026-03-01"}, {}, "needs 'profile_dataset' too"),
        ({"tables": "event"}, {}, "an adobe_platform target has no 'tables'"),
        ({"connection": None}, {}, "a files target has no 'dataset'"),
        ({}, {"connector": False}, "Give the app `connector: {}`"),
        ({}, {"connector": {"schema": {"dataset": "d2"}}}, "no target of this app has"),
    ],
)
def test_settings_that_do_not_fit_are_refused(shop, target, app, text):
    shop.target |= target
    shop.app |= app
    with pytest.raises(ConfigError) as refusal:
        _ = shop.workspace
    assert text in " ".join(str(refusal.value).split())


def test_two_suites_may_share_a_dataset_but_one_may_not_send_twice(shop):
    shop.settings["watchers"]["blog"] = shop.watcher | {"report_suite": "blog"}
    shop.settings["apps"]["blog"] = shop.app | {"watcher": "blog", "prefix": "blog"}
    assert shop.workspace
    shop.app["publish"] = {"platform": shop.target, "again": dict(shop.target)}
    with pytest.raises(ConfigError, match="already writes the events of report suite 'shop'"):
        _ = shop.workspace
