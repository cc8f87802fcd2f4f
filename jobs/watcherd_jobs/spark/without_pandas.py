"""Keeps pyarrow from importing pandas, which it does if it can, at a cost in time and memory."""

import sys
from importlib.abc import MetaPathFinder


class WithoutPandas(MetaPathFinder):
    """Hides pandas from every import."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("watcherd's tasks do without pandas.", name=name)


def keep_arrow_from_pandas() -> None:
    """Hides pandas while Arrow makes its first value, which is when it would import pandas."""
    import pyarrow as pa

    sys.meta_path.insert(0, hiding := WithoutPandas())
    pa.scalar(0)
    sys.meta_path.remove(hiding)
