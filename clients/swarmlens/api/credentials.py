"""A connection file: all that a client needs to reach a server over a network."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from swarmlens.api.conversion import from_plain
from swarmlens.errors import InvalidInputError
from swarmlens.system.files import write_whole

# Clients trust the one certificate in their file, under this name, at whatever address.
SERVER_NAME = "swarmlens"


@dataclass(frozen=True)
class Credentials:
    address: str
    certificate: str = field(repr=False)
    token: str = field(repr=False)

    @classmethod
    def read(cls, file: str | Path) -> Self:
        # Nothing of the content goes into the message: it may hold a token.
        fault = f"{file} is not a connection file: copy the one that `swarmlens pair` wrote"
        try:
            read = from_plain(cls, json.loads(Path(file).read_bytes()))
        except ValueError:
            raise InvalidInputError(fault) from None
        is_token = read.token.isascii() and read.token.isprintable()
        if not is_token or "BEGIN CERTIFICATE" not in read.certificate:
            raise InvalidInputError(fault)
        return read

    def write(self, file: Path) -> None:
        write_whole(file, json.dumps(asdict(self), indent=2).encode() + b"\n", mode=0o600)
