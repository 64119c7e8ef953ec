"""TLS, tokens and roles. Every server here listens on loopback, or is refused before it listens."""

import json
import os
import stat

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from network_cameras import view
from samples import GREEN, failure, json_lines, plain, run
from swarmlens import Frame, InferenceClient, SearchClient, errors
from swarmlens.launch import ServerProcess
from swarmlens_core.access import Access


@pytest.fixture(scope="module")
def paired(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paired")
    for role in ("camera", "replica", "owner"):
        arguments = ("--role", role, "--address=127.0.0.1:1", "--keys=keys")
        done = run("pair", *arguments, cwd=folder, check=True)
        assert done.stdout.endswith(f" --connection {role}.swarmlens\n")
    return folder


@pytest.fixture(scope="module")
def locked(paired, colour_model):
    # Not at the address of the files: a server may move.
    with ServerProcess(
        "inference", colour_model, "--keys", paired / "keys", listen="127.0.0.2:0"
    ) as server:
        yield server


def test_secrets_are_for_their_owner_and_tokens_are_not_stored(paired):
    for file in ("camera.swarmlens", "keys/server.key", "keys/tokens.json"):
        assert stat.S_IMODE((paired / file).stat().st_mode) == 0o600
    token = json.loads((paired / "camera.swarmlens").read_text())["token"]
    assert token not in (paired / "keys/tokens.json").read_text()
    assert "is paired" in failure("pair", "--address=127.0.0.1", "--keys=keys", cwd=paired)


def test_a_camera_classifies_and_can_do_nothing_else(paired, locked, tmp_path):
    for number in range(4):
        (tmp_path / f"{number}.jpg").write_bytes(view(GREEN))
    reach = ("--connection", paired / "camera.swarmlens", "--server", locked.address)
    assert json_lines("pi", "--terminal", "--source", tmp_path, *reach)[-1]["light"] == "green"
    with InferenceClient(locked.address, connection=paired / "camera.swarmlens") as camera:
        assert camera.classify(plain(GREEN))[0].label == "mask"
        with pytest.raises(errors.ForbiddenError, match="camera's token does not allow"):
            camera.list_models()
    with InferenceClient(locked.address, connection=paired / "owner.swarmlens") as owner:
        assert len(owner.list_models()) == 1


def test_the_search_server_knows_the_roles(paired, tmp_path):
    with ServerProcess("search", "--home", tmp_path, "--keys", paired / "keys") as server:
        camera, replica, owner = (
            SearchClient(server.address, connection=paired / f"{role}.swarmlens")
            for role in ("camera", "replica", "owner")
        )
        with camera, replica, owner:
            assert owner.list_searches() == replica.publishing.all() == []
            for call in (camera.publishing.all, camera.list_datasets, replica.list_searches):
                with pytest.raises(errors.ForbiddenError):
                    call()
        assert "--role owner" in failure("list", "--home", tmp_path)


def test_without_the_certificate_and_a_token_nobody_gets_in(paired, locked, tmp_path):
    own = json.loads((paired / "camera.swarmlens").read_text())
    run("pair", "--address=127.0.0.1", "--keys=keys", cwd=tmp_path, check=True)
    other = json.loads((tmp_path / "camera.swarmlens").read_text())
    command = ("classify", tmp_path / "a.jpg", "--server", locked.address)
    (tmp_path / "a.jpg").write_bytes(plain(GREEN))
    assert "does it need a --connection" in failure(*command)
    for content, message in (
        (json.dumps(own | {"token": other["token"]}), "missing or revoked"),
        (json.dumps(own | {"certificate": other["certificate"]}), "keys of this --connection"),
        (json.dumps(own)[:-2], "not a connection file"),
    ):
        (tmp_path / "mixed").write_text(content)
        said = failure(*command, "--connection", tmp_path / "mixed")
        assert message in said
        assert all(file["token"] not in said + "".join(locked.log) for file in (own, other))

    trust = grpc.ssl_channel_credentials(own["certificate"].encode())
    with grpc.secure_channel(
        locked.address, trust, [("grpc.ssl_target_name_override", "swarmlens")]
    ) as channel:
        assert (
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
        )


def test_pairing_and_revoking_take_effect_at_once_even_on_a_stream(paired, locked):
    run("pair", "--name=porch", "--address", locked.address, "--keys=keys", cwd=paired, check=True)
    with InferenceClient(connection=paired / "porch.swarmlens") as porch:
        verdicts = porch.stream((Frame(n, plain(GREEN)) for n in range(99)), in_flight=1)
        assert next(verdicts).predictions
        run("pair", "--name=porch", "--revoke", "--keys=keys", cwd=paired, check=True)
        with pytest.raises(errors.UnauthenticatedError):
            list(verdicts)


@pytest.mark.parametrize("kind", ["search", "inference"])
def test_listening_beyond_loopback_is_refused_without_keys(kind, tmp_path):
    with pytest.raises(errors.UnavailableError, match=r"run `swarmlens pair` first.*--insecure"):
        ServerProcess(kind, listen="0.0.0.0:0", env=os.environ | {"SWARMLENS_HOME": str(tmp_path)})


def test_beyond_loopback_the_homes_keys_are_used_unless_the_operator_opts_out(paired, monkeypatch):
    monkeypatch.setenv("SWARMLENS_HOME", str(paired))
    for host in ("0.0.0.0", "[::]", "192.168.1.9", "localhost.example"):
        assert not Access.for_host(host, None, insecure=False).is_open
        assert Access.for_host(host, None, insecure=True).is_open
    assert all(Access.for_host(h, None, insecure=False).is_open for h in ("[::1]", "localhost"))
    with pytest.raises(errors.UnavailableError, match="metrics have no TLS"):
        ServerProcess("inference", "--metrics", "0.0.0.0:0")


@pytest.mark.parametrize("words", [("pi",), ("camera", "0"), ("camera",)])
def test_a_misplaced_or_mistyped_url_does_not_show_its_password(words, colour_server):
    slashes = "/" if words == ("camera",) else "//"
    done = run(
        *words,
        f"rtsp:{slashes}127.0.0.1/user=me&password=hunter2",
        "--server",
        colour_server.address,
    )
    assert done.returncode and "error" in done.stderr.lower()
    assert "hunter2" not in done.stderr


def test_open_metrics_take_a_flag_of_their_own(colour_model):
    with pytest.raises(errors.UnavailableError, match="--insecure-metrics"):
        ServerProcess("inference", colour_model, "--metrics=0.0.0.0:0", "--insecure")
