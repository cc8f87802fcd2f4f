import csv
import json
from datetime import date
from io import StringIO

import pytest
from typer.testing import CliRunner

from watcherd.cli.commands.mapping import commands
from watcherd.config.file.loading import load_config
from watcherd.demo.shop import Shop
from watcherd.errors import WatcherdError
from watcherd.operations.apps.mapping_files import read_rows, write_csv

CONFIG = """\
# The shop.
connections: {drop: {type: local,   root: feeds}}
stores: {lake: {location: lake}}
watchers:
  shop: {connection: drop, path: ., report_suite: shop, frequency: daily, timezone: UTC}
apps:
  web:
    watcher: shop
    store: lake
    event:
      mapping:
        - {name: cust_field2, label: "=1+1", function: "lower(post_evar2)"}  # tidy
        - {name: Cust_Field3, label: " '@Größe, \\"x\\" "}
        - {name: cust_field4, label: evar4}
        - {name: cust_field5, label: 2024}
        - name: refund
          function: |
            -revenue
              * 2
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "watcherd.yaml").write_text(CONFIG, encoding="utf-8")
    return tmp_path / "watcherd.yaml"


def mapping(config, *arguments):
    arguments = ["mapping", *map(str, arguments)]
    return CliRunner().invoke(commands, arguments, obj=config, catch_exceptions=False).stdout


def imported(config, text, *options):
    (config.parent / "in.csv").write_text(text, encoding="utf-8")
    return mapping(config, "import", "web", config.parent / "in.csv", *options)


def test_a_round_trip_changes_nothing_and_no_cell_is_a_formula(config):
    exported = mapping(config, "export", "web")
    rows = list(csv.reader(StringIO(exported.removeprefix("\ufeff"))))
    assert rows[1][:3] == ["cust_field2", "'=1+1", "lower(post_evar2)"]
    assert ["cust_field251", "prop1", ""] in [row[:3] for row in rows]
    assert not [cell for row in rows for cell in row if cell.strip().startswith(tuple("=+-@"))]
    assert imported(config, exported, "--replace") == "Nothing changes.\n"

    shown = mapping(config, "show", "web", "--json")
    assert json.loads(shown)[0]["label"] == "=1+1"
    assert imported(config, shown) == "Nothing changes.\n"
    assert config.read_text(encoding="utf-8") == CONFIG


def test_an_import_changes_only_what_the_file_says(config):
    text = (
        "Our labels;\r\n\r\nLABEL; Name\r\nCampaign;CUST_FIELD2\r\n;cust_field4\r\n'+1;orders\r\n"
    )
    assert "Campaign" in imported(config, text, "--dry-run")
    assert config.read_text(encoding="utf-8") == CONFIG
    assert "Saved 3 changes" in imported(config, text)
    expected = CONFIG.replace('"=1+1"', "Campaign")
    expected = expected.replace("        - {name: cust_field4, label: evar4}\n", "")
    expected += '        - {name: orders, label: "+1"}\n'
    assert config.read_text(encoding="utf-8") == expected


def test_replace_removes_other_entries_of_its_own_process_only(config):
    config.write_text(CONFIG + "    session: {mapping: [{name: hits, label: Hits}]}\n")
    imported(config, "name,label\norders,Orders\n", "--process", "session", "--replace", "--yes")
    app = load_config(config).apps["web"]
    assert [(entry.name, entry.label) for entry in app.session.mapping] == [("orders", "Orders")]
    assert len(app.event.mapping) == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,label\norders,A\ncust_feld9,B\n", "line 3: .* Did you mean 'cust_field9'"),
        ("name,label\nmy column,B\n", "line 2: 'my column' must be letters"),
    ],
)
def test_a_wrong_entry_writes_nothing(config, text, message):
    with pytest.raises(WatcherdError, match=message):
        imported(config, text)
    assert config.read_text(encoding="utf-8") == CONFIG


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,label,fuction\na,b,c\n", "has 'fuction'. Did you mean 'function'"),
        ("name,note\na,b\n", "neither 'label' nor 'function'"),
        ("name,label\na,b\nA,c\n", "line 2 and line 3 both set A"),
        ("name,label\n,b\n", "line 2 has no name"),
        ("name,function\na,concat(x, y)\n", "line 2 has 3 cells"),
        ('[{"name": "a",\n"label": }]', "line 2 is not valid JSON"),
        ('[{"name": "a", "label": ["b"]}]', "entry 1: label must be text"),
    ],
)
def test_a_wrong_file_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "in").write_text(text)
    with pytest.raises(WatcherdError, match=message):
        read_rows(tmp_path / "in", "utf-8")


@pytest.mark.parametrize("text", ["=a", "+'b'", "-len('a')", "@x", "'-' || x", "'a'", "''", "é"])
def test_text_comes_back_as_it_went_out(tmp_path, text):
    (tmp_path / "in").write_bytes(write_csv(["name", "label", "function"], [["a", text, text]]))
    assert read_rows(tmp_path / "in", "utf-8")[0].cells == {"label": text, "function": text}


def test_a_typed_function_may_open_with_a_quoted_sign(tmp_path):
    (tmp_path / "in").write_text("name,function\na,'-' || x\n")
    assert read_rows(tmp_path / "in", "utf-8")[0].cells == {"function": "'-' || x"}


def test_a_function_is_checked_against_the_feed_before_it_is_written(config):
    (config.parent / "feeds").mkdir()
    Shop(date(2026, 3, 1), frequency="daily", hits_per_day=10).write(config.parent / "feeds")
    with pytest.raises(WatcherdError, match=r"(?s)cust_field9.*pots_evar1.*Nothing was changed"):
        imported(config, "name,function\ncust_field9,lower(pots_evar1)\n")
    assert config.read_text(encoding="utf-8") == CONFIG


def test_a_template_takes_an_import_and_an_app_only_what_differs_from_it(config):
    shared = CONFIG[: CONFIG.index("apps:")] + (
        "templates:\n  retail:\n    store: lake\n    watcher: shop\n    event:\n      mapping:\n"
        "        - {name: cust_field1, label: Campaign, function: upper(post_evar1)}\n"
        "        - {name: cust_field2, label: Coupon}\n"
        "apps:\n  eu: {extends: retail, prefix: eu}\n  web:\n    extends: retail\n"
    )
    config.write_text(shared)
    exported = mapping(config, "export", "web")
    imported(config, exported.replace("Campaign", "Source").replace("Coupon", ""))
    own = (
        "    event:\n      mapping:\n        - {name: cust_field1, label: Source}\n"
        "    without: [event.mapping.cust_field2]\n"
    )
    assert config.read_text() == shared + own

    (file := config.parent / "in.csv").write_text("name,label\ncust_field1,Ad\ncust_field3,Size\n")
    said = mapping(config, "import", "retail", file)
    assert "web keeps its own setting of cust_field1." in said
    assert "deploy eu web" in " ".join(said.split())
    added = shared.replace("apps:", "        - {name: cust_field3, label: Size}\napps:")
    assert config.read_text() == added.replace("Campaign", "Ad") + own

    file.write_text("name,label\ncust_field2,\n")
    with pytest.raises(WatcherdError, match=r"would break the config:\n.*remove it from `without`"):
        mapping(config, "import", "retail", file)

    imported(config, mapping(config, "export", "retail"))
    assert config.read_text().endswith("    extends: retail\n    event:\n      mapping: []\n")
