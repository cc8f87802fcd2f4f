import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from scripts.reference import ROOT, generated_files
from watcherd.config.file.loading import load_config

EXAMPLE = ROOT / "etc" / "watcherd.yaml"


def test_the_schema_and_the_reference_are_current():
    stale = [path.name for path, text in generated_files().items() if path.read_text() != text]
    assert not stale, "run scripts/reference.py"


def test_the_example_loads_and_the_schema_tells_it_from_a_misspelt_one():
    assert list(load_config(EXAMPLE).apps) == ["web"]
    schema = json.loads((ROOT / "etc" / "watcherd.schema.json").read_text())
    jsonschema.validate(YAML().load(EXAMPLE), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(YAML().load(EXAMPLE.read_text().replace("timeout", "timout")), schema)
