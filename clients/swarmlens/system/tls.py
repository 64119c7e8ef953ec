"""Checks the certificates of cameras, brokers and webhooks."""

import ssl
from pathlib import Path


def checking_context(ca_file: Path | None = None) -> ssl.SSLContext:
    """Checks the chain and the host's name, against `ca_file` or else the system's authorities."""
    context = ssl.create_default_context(cafile=ca_file)
    # The strict rules refuse an authority made by `openssl req -x509`, for lack of a key usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
