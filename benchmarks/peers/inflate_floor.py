"""The least that any loader must do: take each file's MD5, and inflate it. Arguments: feed, output.

It parses nothing, and writes only the digests. The inflater checks each file's CRC and length.
"""

import hashlib
import sys
from pathlib import Path

from isal import isal_zlib

CHUNK_BYTES = 32 << 10  # what this inflates to stays in the processor's cache
GZIP = 31


def inflated_digest(path: Path) -> str:
    digest, inflater = hashlib.md5(usedforsecurity=False), isal_zlib.decompressobj(GZIP)
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            digest.update(chunk)
            inflater.decompress(chunk)
    if not inflater.eof or inflater.unused_data:
        sys.exit(f"{path} is not one whole gzip stream.")
    return digest.hexdigest()


if __name__ == "__main__":
    digests = map(inflated_digest, Path(sys.argv[1]).glob("*.gz"))
    Path(sys.argv[2], "digests").write_text("\n".join(digests))
