"""Who may make which calls, and on which addresses a server may listen."""

import hmac
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import grpc

from swarmlens.api.keys import Keys, Role
from swarmlens.errors import ForbiddenError, NotReadyError, UnauthenticatedError
from swarmlens.system.files import exists
from swarmlens.system.loopback import is_loopback

# Whether the server is up is no secret, and load balancers have no token.
_OPEN_CALLS = {"Check"}
_HEALTH = {"Watch", "ServerLive", "ServerReady", "ModelReady"}
_CLASSIFYING = {"Classify", "StreamFrames", "GetModel"}
_OPEN_INFERENCE = {"ModelInfer", "ModelStreamInfer", "ModelMetadata"}
_FOLLOWING = {"ListPublishedModels", "WatchPublishedModels", "DownloadPublishedModel"}
_CALLS = {Role.CAMERA: _HEALTH | _CLASSIFYING | _OPEN_INFERENCE, Role.REPLICA: _HEALTH | _FOLLOWING}


@dataclass(frozen=True)
class Access:
    keys: Keys | None = None
    # A home's own server uses this token. It has no TLS, since it never leaves loopback.
    home_token: str = field(default="", repr=False)

    @classmethod
    def for_host(cls, host: str, keys_folder: Path | None, *, insecure: bool) -> Self:
        """Beyond loopback it takes keys, unless the operator has said otherwise."""
        if keys_folder is None and (insecure or is_loopback(host)):
            return cls()
        keys = Keys(keys_folder)
        if not exists(keys.certificate):
            cure = "" if keys_folder else "; --insecure lets anyone in, unencrypted"
            raise NotReadyError(
                f"listening on {host} takes keys, and {keys.folder} has none: "
                f"run `swarmlens pair` first{cure}"
            )
        return cls(keys)

    @property
    def is_open(self) -> bool:
        return not (self.keys or self.home_token)

    def server_credentials(self) -> grpc.ServerCredentials | None:
        if self.keys is None:
            return None
        pair = (self.keys.private_key.read_bytes(), self.keys.certificate.read_bytes())
        return grpc.ssl_server_credentials([pair])

    def server_context(self) -> ssl.SSLContext | None:
        """The same certificate, for HTTP."""
        if self.keys is None:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.keys.certificate, self.keys.private_key)
        return context

    def require(self, call: str, authorization: str) -> None:
        if call in _OPEN_CALLS:
            return
        # An HTTP header may hold bytes that are not text.
        token = authorization.removeprefix("Bearer ").encode(errors="replace").decode()
        if self.keys is None:
            if not hmac.compare_digest(token.encode(), self.home_token.encode()):
                raise UnauthenticatedError("this server needs its token: connect through its home")
        elif (role := self.keys.role_of(token)) is None:
            raise UnauthenticatedError(
                "the token is missing or revoked: run `swarmlens pair` again"
            )
        elif role is not Role.OWNER and call not in _CALLS[role]:
            raise ForbiddenError(f"a {role}'s token does not allow {call}: pair with --role owner")
