import sys

import pytest

from watcherd_jobs.spark.search_path import prefer_installed_pyspark


@pytest.mark.parametrize(("spark_home", "zip_stays"), [("site/pyspark", False), ("spark", True)])
def test_only_the_installed_packages_own_zip_is_passed_over(
    tmp_path, monkeypatch, spark_home, zip_stays
):
    (tmp_path / "site/pyspark").mkdir(parents=True)
    (tmp_path / "site/pyspark/__init__.py").touch()
    zipped, site = str(tmp_path / spark_home / "python/lib/pyspark.zip"), str(tmp_path / "site")
    monkeypatch.setattr(sys, "path", [zipped, site])
    prefer_installed_pyspark()
    assert sys.path == [zipped] * zip_stays + [site]
