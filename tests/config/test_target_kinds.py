import inspect
from importlib import import_module
from typing import get_args

import pytest

from watcherd.config.sections.target_kinds import kind_through
from watcherd.config.sections.warehouses import WarehouseConfig
from watcherd.contract.access import TargetAccess
from watcherd.contract.publish import Target


def by_type(union):
    return {get_args(one.model_fields["type"].annotation)[0]: one for one in get_args(union)}


@pytest.mark.parametrize("name", by_type(WarehouseConfig))
def test_every_warehouse_connection_has_its_record_messages_and_publisher(name):
    settings = by_type(WarehouseConfig)[name].model_construct()
    assert kind_through(settings).name == name
    assert not inspect.isabstract(by_type(Target)[name])
    assert not inspect.isabstract(by_type(TargetAccess)[name])
    module = import_module(f"watcherd_jobs.publish.targets.{name}")
    assert name == "adobe_platform" or callable(module.opened)  # Platform only appends
