"""Asks a camera over HTTP, with the password that its URL holds."""

import urllib.request
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from swarmlens.system.tls import checking_context


class Fetcher:
    """The texts of its errors may quote a password."""

    def __init__(self, url: str) -> None:
        self.url, login = split_login(url)
        passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        if login:
            scheme, host, *_ = urlsplit(self.url)
            # The login may follow a redirect to HTTPS, but never one away from it.
            passwords.add_password(None, [f"{scheme}://{host}/", f"https://{host}/"], *login)
        self._opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=checking_context()),
            urllib.request.HTTPBasicAuthHandler(passwords),
            urllib.request.HTTPDigestAuthHandler(passwords),
        )

    def get(self, seconds: float) -> Any:
        return self._opener.open(self.url, timeout=seconds)


def split_login(url: str) -> tuple[str, tuple[str, str] | None]:
    """Gives the URL without its user and password, ready to be sent, and then those two."""
    parts = urlsplit(url)
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    login = unquote(parts.username or ""), unquote(parts.password or "")
    return quote(bare, safe="%/:=&?~#+!$,;'@()*[]"), None if parts.username is None else login
