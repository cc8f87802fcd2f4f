"""Starts a tool: `python -m watcherd_jobs.tools NAME REPLY_FILE`.

Most tools spend longer on imports than on their answer, so this keeps the imports cheap.
"""

import os
import sys
from importlib import import_module
from typing import get_type_hints

from watcherd.contract.imports import quick_imports


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or NumPy starts threads, which spin
    with quick_imports():
        from watcherd_jobs.spark.without_pandas import keep_arrow_from_pandas
        from watcherd_jobs.tools.serving import serve

        keep_arrow_from_pandas()
        answer = import_module(f"watcherd_jobs.tools.{sys.argv[1]}").answer
    request_type, *_ = get_type_hints(answer).values()
    serve(request_type, answer)


if __name__ == "__main__":
    main()
