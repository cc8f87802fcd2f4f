import pytest

from tests.support.steps import App


@pytest.fixture
def app(spark, tmp_path):
    return App(spark, tmp_path / "a lake é")


@pytest.fixture
def feed(tmp_path):
    folder = tmp_path / "feed"
    folder.mkdir()
    return folder
