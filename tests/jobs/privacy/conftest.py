import pytest

from tests.support.privacy import PrivateApp


@pytest.fixture
def app(spark, tmp_path):
    return PrivateApp(spark, tmp_path / "store")
