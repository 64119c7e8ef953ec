"""A short record of which files a model has seen, so that a later search tests on none of them."""

import base64
from collections.abc import Iterable

# Too short to say anything of a picture. A chance match only keeps one new image out of a test.
_HEX_DIGITS = 6
CHARACTERS = 4  # of each fingerprint, in Base64


def fingerprint(sha256: str) -> str:
    return base64.b64encode(bytes.fromhex(sha256[:_HEX_DIGITS])).decode()


def joined(fingerprints: Iterable[str]) -> str:
    return "".join(sorted(set(fingerprints)))


def parted(text: str) -> set[str]:
    return {text[start : start + CHARACTERS] for start in range(0, len(text), CHARACTERS)}
