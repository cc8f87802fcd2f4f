"""Loads botocore's descriptions of AWS services once, without their documentation.

They stay in memory for as long as the daemon runs, and are most of what an S3 connection uses.
"""

import json
import sys
from collections.abc import Callable
from typing import IO, Any

from botocore.loaders import JSONFileLoader, Loader

_SERVICES = ("s3", "sts", "portal.sso", "oidc")  # the last three sign in


class _LeanFiles(JSONFileLoader):  # type: ignore[misc]
    def _load_file(self, full_path: str, open_method: Callable[..., IO[bytes]]) -> Any:
        try:
            with open_method(full_path, "rb") as file:
                return json.load(file, object_hook=_lean)
        except FileNotFoundError:
            return None


def _lean(node: dict[str, Any]) -> dict[str, Any]:
    if "partition" in node and "services" in node:
        node["services"] = {k: v for k, v in node["services"].items() if k in _SERVICES}
    for key, value in node.items():
        if isinstance(value, str):
            node[key] = "" if key == "documentation" else sys.intern(value)
    return node


LOADER = Loader(file_loader=_LeanFiles())
