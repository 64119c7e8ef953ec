"""Publishing, following and failing over."""

import tarfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from samples import GREEN, eventually, failure, plain, run, write_colour_model
from swarmlens import Frame, InferenceClient, SearchClient, errors
from swarmlens.launch import ServerProcess


def served(address):
    with InferenceClient(address) as client, suppress(errors.NotFoundError):
        return client.get_model().search


def test_replicas_follow_what_is_published_and_outlive_the_search_server(tmp_path):
    with tarfile.open(Path(__file__).parent / "fixtures/home-1-all-spaces.tar.xz") as archive:
        archive.extractall(tmp_path / "home", filter="data")
    with ExitStack() as stack:
        source = stack.enter_context(ServerProcess("search", "--home", tmp_path / "home"))
        newer, older = "searches/compared-compact-0", "searches/compared-compact-1"
        follow = ("--follow", source.address)
        replicas = [
            stack.enter_context(ServerProcess("inference", tmp_path / name, *follow))
            for name in "ab"
        ]
        for search in (newer, older):
            done = run("publish", search, "--as", "door", "--server", source.address, check=True)
            eventually(lambda: all(served(r.address) == search for r in replicas))  # noqa: B023
        assert f"to roll back, publish {newer.partition('/')[2]}" in done.stderr
        assert "not a valid id" in failure(
            "publish", newer, "--as=../x", "--server", source.address
        )

        source.process.kill()
        replicas[0].process.kill()
        again = stack.enter_context(ServerProcess("inference", tmp_path / "a", *follow))
        assert served(again.address) == served(replicas[1].address) == older

        source.process.wait()
        back = ServerProcess("search", "--home", tmp_path / "home", listen=source.address)
        with back, SearchClient(back.address) as client:
            client.publishing.publish(newer, "door")
            eventually(lambda: served(again.address) == newer)
            assert "models/door" in run("list", "--stored", "--server", back.address).stdout
            run("delete", "models/door", "--server", back.address, check=True)
            assert client.publishing.all() == []
            eventually(lambda: not (tmp_path / "a/door.onnx").exists())


@pytest.mark.parametrize("first", [0, 1])
def test_a_client_fails_over_and_loses_no_frame(colour_model, first):
    with ExitStack() as stack:
        replicas = [stack.enter_context(ServerProcess("inference", colour_model)) for _ in range(2)]
        both = ",".join(replica.address for replica in replicas)
        clients = [stack.enter_context(InferenceClient(both)) for _ in range(8)]
        streams = [c.stream(Frame(n, plain(GREEN)) for n in range(20)) for c in clients[:6]]
        batches = clients[6].classify_many([plain(GREEN)] * 400)
        assert [next(verdicts).frame for verdicts in (*streams, batches)] == [0] * 7
        replicas[first].process.kill()
        for verdicts, count in (*((stream, 20) for stream in streams), (batches, 400)):
            assert [(v.frame, v.error) for v in verdicts] == [(n, None) for n in range(1, count)]
        assert clients[7].classify(plain(GREEN))[0].label == "mask"
        replicas[1 - first].process.kill()
        replicas[1 - first].process.wait()
        with pytest.raises(errors.UnavailableError, match=both):
            list(clients[0].stream([Frame(0, plain(GREEN))]))


def test_a_replica_without_the_model_is_passed_over(colour_server, tmp_path):
    with ServerProcess("inference", tmp_path) as empty:
        for both in ((empty, colour_server), (colour_server, empty)):
            addresses = ",".join(replica.address for replica in both)
            for _ in range(3):  # a client starts with either
                with InferenceClient(addresses) as client:
                    assert client.classify(plain(GREEN))[0].label == "mask"
                with InferenceClient(addresses) as client:
                    verdicts = client.stream(Frame(n, plain(GREEN)) for n in range(6))
                    assert [(v.frame, v.error) for v in verdicts] == [(n, None) for n in range(6)]


def test_a_replica_without_the_detector_is_passed_over(face_server, tmp_path):
    model = write_colour_model(tmp_path / "faces.onnx", faces=True)
    with ServerProcess("inference", model, "--face-detector", tmp_path / "none") as blind:
        for _ in range(8):  # a client starts with either
            with InferenceClient(f"{blind.address},{face_server.address}") as client:
                assert client.classify(plain(GREEN)) == ()
            with InferenceClient(f"{blind.address},{face_server.address}") as client:
                assert [v.error for v in client.stream([Frame(0, plain(GREEN))])] == [None]


def test_a_provider_that_is_missing_is_named(colour_model):
    with pytest.raises(errors.UnavailableError, match=r"no Abacus.*CPUExecutionProvider"):
        ServerProcess("inference", colour_model, "--provider", "Abacus")
