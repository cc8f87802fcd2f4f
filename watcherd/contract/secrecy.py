"""Blanks secrets in a server's refusal, which may quote the request."""

import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus, unquote

_SHORTEST_SECRET = 4  # blanking anything shorter would only garble the words around it
# These are known by their shape, since a client derives them from a secret or respells one.
_TOKENS = re.compile(
    r"\beyJ[\w-]{8,}\.[\w.-]*"  # a JWT, as good as its signing key until it expires
    r"|(?<=[?&;]sig=)[\w%+/=]+"  # Azure's signature, in a query that was put in another order
    r"|(?:(?<=<Token-0>)|(?<=x-amz-security-token:))[\w+/=]+"  # an AWS role's, as S3 quotes it
)


def blanked(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            for spelling in (secret, quote(secret, safe=""), quote_plus(secret), unquote(secret)):
                text = text.replace(spelling, "<secret>")
    return _TOKENS.sub("<secret>", text)
