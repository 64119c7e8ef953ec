"""No command and no follower destroys a file that is not its own."""

import subprocess
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

import pytest

from samples import eventually, failure, run, write_colour_model
from searching import start_frozen
from swarmlens import SearchClient
from swarmlens.launch import ServerProcess
from swarmlens_inference.followed_files import FollowedFiles, digest


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Of a server that holds the search `done`."""
    home = tmp_path_factory.mktemp("home")
    with tarfile.open(Path(__file__).parent / "fixtures/home-1.tar.xz") as archive:
        archive.extractall(home, filter="data")
    with ServerProcess("search", "--home", home) as server, SearchClient(server.address) as client:
        client.there = ("--server", server.address)
        yield client


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        ("report", "manifest.csv", "\ufeffpath,label\r\na.jpg,cat\r\n"),
        ("report", "index.html", "<!doctype html><title>Mine</title>"),
        ("report", "instances.json", '{"images": []}'),
        ("download", "other.onnx", "\x08 another program's model"),
        ("pair", "notes.txt", "{}"),
    ],
)
def test_an_output_replaces_only_a_file_of_its_own_kind(command, name, content, client, tmp_path):
    file = tmp_path / name
    pairing = ("--keys", tmp_path / "keys", "--address", "127.0.0.1")
    words = (command, *(pairing if command == "pair" else ("done", *client.there)), "--out", file)
    file.write_bytes(content.encode())
    assert "exists and is not" in failure(*words)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (content.encode(), [file])
    file.unlink()
    for again in ("a", "b"):
        run(*words, *(("--name", again) if command == "pair" else ()), check=True)


def test_only_a_model_that_the_server_holds_is_written_over(client, stripes, tmp_path):
    file = tmp_path / "model.onnx"
    newer = client.wait(start_frozen(client, stripes, trials=1)).name
    run("download", "done", "--out", file, *client.there, check=True)
    run("download", newer, "--out", file, *client.there, check=True)
    assert list(tmp_path.iterdir()) == [file]

    client.publishing.publish(newer, "gate")
    last_copy = file.read_bytes()
    client.delete(newer)
    said = run("download", "done", "--out", file, *client.there, check=True).stderr
    (kept,) = tmp_path.glob("*.kept")
    assert (kept.read_bytes(), kept.name in said) == (last_copy, True)
    assert file.read_bytes() != last_copy
    assert "roll back" not in run("publish", "done", "--as=gate", *client.there, check=True).stderr


def test_an_offered_rollback_outlives_its_search(client, stripes):
    older = client.wait(start_frozen(client, stripes, trials=1)).name
    first = client.publishing.publish(older, "hall")
    assert "roll back" in run("publish", "done", "--as=hall", *client.there, check=True).stderr
    client.delete(older)
    assert client.publishing.publish(older, "hall") == first


@pytest.mark.parametrize("command", [("search",), ("compare", "--method=pso", "--method=bat")])
def test_an_output_is_refused_before_the_work(command, client, tmp_path):
    (file := tmp_path / "mine.csv").write_text("path,label")
    assert "exists and is not" in failure(*command, "no data", "--out", file, *client.there)


def test_a_follower_leaves_the_users_files_alone(client, tmp_path):
    own = {name: write_colour_model(tmp_path / f"{name}.onnx") for name in ("door", "porch")}
    before = own["door"].read_bytes()
    for name in ("door", "porch", "yard"):
        client.publishing.publish("done", name)
    client.publishing.withdraw("porch")
    with ServerProcess("inference", tmp_path, "--follow", client.there[1]) as replica:
        eventually(lambda: any("did not write" in line for line in list(replica.log)))
        assert [file.read_bytes() for file in own.values()] == [before] * 2
        assert (tmp_path / "yard.onnx").read_bytes() == client.publishing.download("yard")

        write_colour_model(tmp_path / "yard.onnx")
        client.publishing.withdraw("yard")
        own["door"].unlink()
        eventually(own["door"].exists)
        client.publishing.withdraw("door")
        eventually(lambda: not own["door"].exists())
        assert (tmp_path / "yard.onnx").read_bytes() == before


def test_after_an_upgrade_only_the_published_file_is_taken_over_and_it_is_kept(tmp_path):
    (tmp_path / "door.onnx").write_bytes(b"published")
    (tmp_path / "porch.onnx").write_bytes(b"own")
    files = FollowedFiles(tmp_path)
    files.inherit(dict.fromkeys(("door.onnx", "porch.onnx"), digest(b"published")))
    files.inherit({"porch.onnx": digest(b"own")})
    assert (files.may_write("door.onnx"), files.may_write("porch.onnx")) == (True, False)
    files.replace("door.onnx", b"second")
    files.replace("door.onnx", None)
    assert [file.read_bytes() for file in tmp_path.glob("door*")] == [b"published"]


@pytest.mark.parametrize("suffix", ["", "-inference-server", "-search-server", "-check-method"])
def test_every_command_tells_its_version(suffix):
    command = [Path(sys.executable).with_name(f"swarmlens{suffix}"), "--version"]
    assert subprocess.check_output(command, text=True) == f"swarmlens {version('swarmlens')}\n"
