"""A server's keys: its certificate, and the digests of the tokens that it has given out."""

import hashlib
import json
import re
import secrets
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

import filelock

from swarmlens.api.credentials import SERVER_NAME
from swarmlens.api.home import default_home
from swarmlens.errors import AlreadyExistsError, InvalidInputError, NotFoundError
from swarmlens.system.files import exists, write_whole

# A Pi has no clock of its own, and may start in any year.
_VALID = (datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC))


class Role(StrEnum):
    CAMERA = "camera"
    REPLICA = "replica"
    OWNER = "owner"


class Keys:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or default_home() / "keys"
        self.certificate, self.private_key = self.folder / "server.crt", self.folder / "server.key"
        self._tokens = self.folder / "tokens.json"
        self._roles: dict[str, Role] = {}
        self._version: object = None

    def issue(self, name: str, role: Role) -> str:
        """A new token. The first one also makes the certificate."""
        if not re.fullmatch(r"\w[\w-]{0,62}", name):
            raise InvalidInputError(f"{name!r} cannot be a name: use letters, digits, - and _")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock():
            if name in (entries := self._entries()):
                raise AlreadyExistsError(f"{name} is paired: use another --name, or --revoke it")
            if not exists(self.certificate):
                self._make_certificate()
            token = secrets.token_urlsafe(32)
            self._save(entries | {name: {"role": role, "sha256": _digest(token)}})
        return token

    def revoke(self, name: str) -> None:
        if name not in (entries := self._entries()):
            raise NotFoundError(f"{name} is not paired; these are: {', '.join(entries) or 'none'}")
        with self._lock():
            self._save({other: entry for other, entry in self._entries().items() if other != name})

    def role_of(self, token: str) -> Role | None:
        """Looks in the file as it is now, so that pairing and revoking need no restart."""
        try:
            status = self._tokens.stat()
        except FileNotFoundError:
            return None
        if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._version:
            self._roles = {e["sha256"]: Role(e["role"]) for e in self._entries().values()}
            self._version = version
        return self._roles.get(_digest(token))

    def _lock(self) -> filelock.FileLock:
        return filelock.FileLock(self.folder / "tokens.lock")

    def _entries(self) -> dict[str, dict[str, str]]:
        return json.loads(self._tokens.read_bytes()) if exists(self._tokens) else {}

    def _save(self, entries: dict[str, dict[str, str]]) -> None:
        write_whole(self._tokens, json.dumps(entries, indent=2).encode(), mode=0o600)

    def _make_certificate(self) -> None:
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import ec

        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SERVER_NAME)])
        certificate = (
            x509.CertificateBuilder(
                name, name, key.public_key(), x509.random_serial_number(), *_VALID
            )
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
        write_whole(self.private_key, secret, mode=0o600)
        write_whole(self.certificate, certificate.public_bytes(pem))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
