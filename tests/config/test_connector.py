"""What is refused or warned of before any data is read."""

import json

import pytest

from watcherd.config.rules.connector import connector_warnings
from watcherd.config.sections.field_groups import fields_in
from watcherd.errors import ConfigError
from watcherd.runs.deployments import with_definition

CODE = {"target": "_acme.code", "source": "eVar5"}
GROUP = {
    "$id": "https://ns.adobe.com/acme/mixins/1",
    "meta:resourceType": "mixins",
    "type": "object",
    "definitions": {
        "customFields": {
            "properties": {
                "_acme": {
                    "type": "object",
                    "properties": {
                        "trip": {
                            "type": "object",
                            "required": ["xdm:code"],
                            "properties": {
                                "xdm:code": {"type": "string", "maxLength": 8},
                                "start": {"type": "string", "format": "date-time"},
                            },
                        },
                        "legs": {"type": "array", "items": {"$ref": "#/definitions/leg"}},
                        "extras": {"type": "object", "meta:xdmType": "map"},
                    },
                }
            }
        },
        "leg": {
            "type": "object",
            "required": ["seats"],
            "properties": {"seats": {"type": "integer"}},
        },
    },
    "allOf": [{"$ref": "#/definitions/customFields"}],
}


def connector_of(site, settings):
    site.app["connector"] = settings
    return site.workspace.config.apps["web"].connector


def excluding(path, **more):
    return {"profile": {"exclude_columns": [path]}, **more}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mapping": [CODE | {"target": "acme.code"}]}, "unknown target acme.code"),
        ({"mapping": [CODE | {"target": "_experience.x"}]}, "unknown target"),
        ({"mapping": [CODE | {"target": "web.webPageDetails.name"}]}, "clashes with the standard"),
        ({"mapping": [CODE, CODE]}, "filled twice"),
        ({"mapping": [CODE, CODE | {"target": "_acme.code.x"}]}, "custom field _acme.code"),
        ({"mapping": [CODE, CODE | {"target": "_ACME.other"}]}, "custom branch _acme"),
        ({"mapping": [CODE | {"function": "1"}]}, "either a `source` or a `function`"),
        ({"schema": {"fields": {"Timestamp": "string"}}}, "standard field timestamp"),
        ({"schema": {"fields": {"productListItems[].x": "string"}}}, "clashes with the standard"),
        ({"schema": {"fields": {"_acme.a": "strng"}}}, "Did you mean 'string'?"),
        ({"schema": {"fields": {"_acme.a": {"required": True}}}}, "every event would be rejected"),
        ({"schema": {"fields": {"_acme.a": {"minimum": 1}}}}, "does not apply to the type string"),
        ({"schema": {"identities": {"_acme.cod": "Crm"}}, "mapping": [CODE]}, "'_acme.code'?"),
        ({"schema": {"identities": {"_acme.code": "ecid"}}}, "filled from the feed"),
        ({"schema": "absent.yaml"}, "absent.yaml: No such file"),
        (excluding("aplication"), "Did you mean 'application'?"),
        (excluding("identityMap.ECID"), "an identity"),
        (excluding("timestamp"), "a required field"),
        (excluding("productListItems[].SKU"), "a required field"),
        (
            excluding("_acme", mapping=[CODE], schema={"identities": {"_acme.code": "Crm"}}),
            "an identity",
        ),
    ],
)
def test_refusals(site, settings, message):
    with pytest.raises(ConfigError) as refused:
        connector_of(site, settings)
    assert message in str(refused.value)


def test_a_suite_has_one_connector_in_a_store(site):
    site.settings["apps"]["twin"] = site.app | {"prefix": "bb", "connector": None}
    with pytest.raises(ConfigError, match="already has a connector for report suite 'shop'"):
        connector_of(site, {})
    site.settings["stores"]["other"] = {"location": "other"}
    site.settings["apps"]["twin"]["store"] = "other"
    assert site.workspace.config.apps["twin"].processes[-1] == "connector"


@pytest.mark.parametrize(
    ("schema", "dataset", "warning", "is_built"),
    [
        (None, {}, None, True),
        (True, {}, None, True),
        (None, False, None, False),
        (True, {"enabled": False}, "schema is enabled for profile and the dataset is not", False),
        (False, {}, "dataset is enabled for profile and the schema is not", False),
    ],
)
def test_profile_switches(site, schema, dataset, warning, is_built):
    connector = connector_of(site, {"schema": {"profile": schema}, "profile": dataset})
    assert connector.has_profile == is_built
    out = site.do("check", "--offline")
    assert warning in out if warning else "enabled for profile" not in out


def test_a_target_that_the_schema_lacks_is_warned_of(site):
    connector = connector_of(
        site, {"schema": {"fields": {"_acme.codes": "string"}}, "mapping": [CODE]}
    )
    (warning,) = connector_warnings(connector)
    assert "Did you mean '_acme.codes'?" in warning


def test_a_field_group_as_platform_exports_it():
    assert fields_in(GROUP) == {
        "_acme.trip.code": {"type": "string", "required": "_acme.trip", "max_length": 8},
        "_acme.trip.start": {"type": "date-time", "required": False},
        "_acme.legs[].seats": {"type": "integer", "required": "_acme.legs[]"},
        "_acme.extras": {"type": "map", "required": False},
    }


@pytest.mark.parametrize(
    ("export", "message"),
    [
        ({"properties": {"a": {"$ref": "#"}}}, "refer to itself"),
        ({"properties": {"a": {"$ref": "https://example.com/type"}}}, "does not hold"),
        ({"properties": ["a"]}, "not a JSON Schema"),
        ({"title": "Empty"}, "declares no field"),
    ],
)
def test_a_bad_field_group(export, message):
    with pytest.raises(ValueError, match=message):
        fields_in(export)


def test_a_deployed_version_keeps_its_schema_when_the_file_changes(site):
    file = site.folder / "trips.json"
    file.write_text(json.dumps(GROUP), encoding="utf-8-sig")
    deployed = connector_of(site, {"schema": "trips.json"})
    definition = site.workspace.config.apps["web"].definition
    file.write_text(json.dumps(GROUP).replace("integer", "number"))
    config = site.workspace.config
    version = with_definition(config, "web", definition).apps["web"]
    assert version.connector == deployed
    assert not version.is_same_as(config.apps["web"])
