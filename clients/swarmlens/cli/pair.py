"""The command that lets another machine use this one's servers."""

import ipaddress
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from swarmlens.api.limits import INFERENCE_ADDRESS, SEARCH_ADDRESS
from swarmlens.cli import options, outputs
from swarmlens.cli.running import say
from swarmlens.errors import InvalidInputError
from swarmlens.system.extras import require_extra

_FIRST_COMMANDS = {
    "camera": "swarmlens pi",
    "replica": "swarmlens-inference-server --follow {address}",
    "owner": "swarmlens list",
}
_VIRTUAL_ADAPTERS = ("docker", "br-", "virbr", "vboxnet", "vmnet")


def pair(
    name: Annotated[str, typer.Option(help="To revoke it by. Default: its role.")] = "",
    role: Annotated[
        Literal["camera", "replica", "owner"],
        typer.Option(help="A camera may only classify, and a replica only fetch published models."),
    ] = "camera",
    address: Annotated[
        str,
        typer.Option(
            metavar="HOST[:PORT]",
            help="Where clients find the server; replicas with commas. Default: this machine's IP.",
        ),
    ] = "",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: NAME.swarmlens.")
    ] = None,
    keys: options.KeysFolder = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Shut this name out instead.")] = False,
) -> None:
    """Write a connection file, with which another machine can use the servers on this one."""
    from swarmlens.api.credentials import Credentials
    from swarmlens.api.keys import Keys, Role

    own, name = Keys(keys), name or role
    if revoke:
        own.revoke(name)
        say(f"revoked {name}")
        return
    require_extra("serve", "pairing")
    out, address = out or Path(f"{name}.swarmlens"), address or _own_address()
    outputs.require_place_for_connection(out)
    token = own.issue(name, Role(role))
    Credentials(address, own.certificate.read_text(), token).write(out)

    kind, default = (
        ("inference", INFERENCE_ADDRESS) if role == "camera" else ("search", SEARCH_ADDRESS)
    )
    port = address.rpartition(":")[2] if address.count(":") == 1 else default.rpartition(":")[2]
    server = [f"swarmlens-{kind}-server", "--listen", f"0.0.0.0:{port}"]
    if keys:
        server += ["--keys", str(keys)]
    say(f"wrote {out}, for {address}. Keep it as you would a password.")
    say(f"Here, run: {shlex.join(server)}")
    say("Copy the file to the other machine, and there run:")
    command = _FIRST_COMMANDS[role].format(address=shlex.quote(address))
    print(f"{command} --connection {shlex.quote(out.name)}")


def _own_address() -> str:
    import ifaddr

    found = [
        ipaddress.ip_address(ip.ip)
        for adapter in ifaddr.get_adapters()
        for ip in adapter.ips
        if isinstance(ip.ip, str) and not adapter.nice_name.startswith(_VIRTUAL_ADAPTERS)
    ]
    if usable := [ip for ip in found if not (ip.is_loopback or ip.is_link_local)]:
        return str(usable[0])
    raise InvalidInputError("this machine is on no network: give --address")
