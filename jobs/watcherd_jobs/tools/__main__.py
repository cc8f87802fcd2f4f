"""Starts a tool: `python -m watcherd_jobs.tools NAME REPLY_FILE`.

Most tools spend longer on imports than on their answer, so this keeps the imports cheap.
"""

import gc
import os
import sys
from importlib import import_module
from typing import get_type_hints


def main() -> None:
    gc.disable()  # imports make many objects, and next to no garbage
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or NumPy starts threads, which spin
    from watcherd_jobs.tools.serving import serve

    _keep_arrow_from_pandas()
    answer = import_module(f"watcherd_jobs.tools.{sys.argv[1]}").answer
    gc.freeze()
    gc.enable()
    request_type, *_ = get_type_hints(answer).values()
    serve(request_type, answer)


def _keep_arrow_from_pandas() -> None:
    """Hides pandas while Arrow makes its first value, which is when it would import pandas."""
    import pyarrow as pa

    from watcherd_jobs.spark.workers import WithoutPandas

    sys.meta_path.insert(0, hiding := WithoutPandas())
    pa.scalar(0)
    sys.meta_path.remove(hiding)


if __name__ == "__main__":
    main()
