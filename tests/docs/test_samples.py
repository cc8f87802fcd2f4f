"""Every YAML sample in the manual is a valid config, once it is laid over a base."""

import io

import pytest
from ruamel.yaml import YAML

from tests.support.manual import pieces
from watcherd.config.file.loading import parse_config
from watcherd.config.model import Config
from watcherd.config.sections.apps import AppConfig
from watcherd.config.sections.connector import ConnectorConfig, ProfileConfig
from watcherd.config.sections.enrich import EnrichConfig
from watcherd.config.sections.runtimes import RuntimeConfig
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.config.sections.xdm_schema import SchemaConfig
from watcherd.errors import ConfigError

# What samples name without showing it.
BASE = """
connections:
  drop: {type: local, root: feeds}
  aws: {type: s3, bucket: feeds}
  cluster: {type: hdfs, name_nodes: ["https://nn1:9871"]}
stores:
  lake: {location: "s3://lake/adobe"}
  exchange: {location: exchange}
  on_s3: {location: "s3://exchange/adobe"}
runtimes:
  big: {master: "spark://spark.example.com:7077"}
  pods: {master: "k8s://https://cluster.example.com:443", image: watcherd}
watchers:
  shop: {connection: drop, report_suite: shop, frequency: hourly, timezone: America/New_York}
apps:
  web: {watcher: shop, store: lake}
"""
FILES = {"export.py": "", "travel.yaml": "profile: true\nfields: {_acme.loyaltyId: string}\n"}

# A fragment belongs to the first of these that has all its keys.
PLACES = {
    Config: (),
    AppConfig: ("apps", "web"),
    WatcherConfig: ("watchers", "shop"),
    RuntimeConfig: ("runtimes", "pods"),
    EnrichConfig: ("apps", "web", "event"),
    ConnectorConfig: ("apps", "web", "connector"),
    ProfileConfig: ("apps", "web", "connector", "profile"),
}


def fits(sample, model):
    return sample.keys() <= {field.alias or name for name, field in model.model_fields.items()}


def laid_over(base, sample):
    if not (isinstance(base, dict) and isinstance(sample, dict)) or "type" in sample:
        return sample
    return base | {key: laid_over(base.get(key), value) for key, value in sample.items()}


def validate(text, folder):
    yaml = YAML(typ="safe")
    sample = yaml.load(text)
    for name, content in FILES.items():
        (folder / name).write_text(content)
    if fits(sample, SchemaConfig):
        (folder / "schema.yaml").write_text(text)
        sample = {"connector": {"schema": "schema.yaml"}}
    for key in reversed(next((at for model, at in PLACES.items() if fits(sample, model)), ())):
        sample = {key: sample}
    yaml.dump(laid_over(yaml.load(BASE), sample), whole := io.StringIO())
    parse_config(whole.getvalue(), folder / "watcherd.yaml")


@pytest.mark.parametrize("sample", pieces("yaml"), ids=str)
def test_a_sample_is_valid(sample, tmp_path):
    validate(sample.text, tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("watchres: {}", "watchres"),
        ("naming: {source_patern: '*.csv'}", "source_patern"),
        ("filters: [{left: a, operator: resembles, right: b}]", "resembles"),
        ("apps: {web: {store: pond}}", "pond"),
        ("fields: {_acme.size: huge}", "huge"),
    ],
)
def test_a_wrong_sample_is_found(text, cause, tmp_path):
    with pytest.raises(ConfigError, match=cause):
        validate(text, tmp_path)
