"""A home that the release dbcc54e made, beside what that release said of it.

It has a finished search, an interrupted one and a comparison on each of the three spaces, and a
published model. `expected.json` also has the candidates that the release went on to propose.
"""

import hashlib
import json
import tarfile
from pathlib import Path

import pytest

from samples import json_lines, write_stripes
from swarmlens import SearchClient, SearchSpec
from swarmlens.api.conversion import to_plain
from swarmlens.launch import ServerProcess

SPACES = ("compact", "conv-dense", "sections")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).parent / "fixtures/home-1-all-spaces.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    with (
        ServerProcess("search", "--home", folder) as server,
        SearchClient(server.address) as client,
    ):
        yield client, json.loads((folder / "expected.json").read_text())


def within(new, old):
    """The new value without the fields that the old one lacks."""
    if isinstance(old, dict):
        return {key: within(new[key], value) for key, value in old.items()}
    if isinstance(old, list) and len(new) == len(old):
        return list(map(within, new, old))
    return new


def test_it_lists_the_same(home):
    client, expected = home
    for name, old in expected["jobs"].items():
        assert within(to_plain(client.find(name)), old) == old
    assert list(map(to_plain, client.publishing.all())) == expected["published"]


@pytest.mark.parametrize("name", [f"{kind}-{s}" for kind in ("done", "compared") for s in SPACES])
def test_it_reports_the_same(home, name):
    client, expected = home
    old = expected["tables"][name]
    assert within(json.loads(client.report(name, "json"))["tables"], old) == old


@pytest.mark.parametrize("space", SPACES)
def test_its_models_download_the_same_and_are_served(home, space, stripes, tmp_path):
    client, expected = home
    client.download_model(f"done-{space}", file := tmp_path / "m.onnx")
    assert hashlib.sha256(file.read_bytes()).hexdigest() == expected["models"][space]
    with ServerProcess("inference", file) as server:
        (served,) = json_lines("evaluate", stripes, "--server", server.address)
    assert served["accuracy"] > 0.8


def test_its_model_is_fine_tuned_from_its_own_weights(home, tmp_path):
    client, _ = home
    start = client.publishing.download("door")
    spec, data = SearchSpec(settings={"images": "64"}), write_stripes(tmp_path, each=20, seed=7)
    search = client.wait(client.start_search(data, spec, start_model=start).name)
    assert search.references[0].test_accuracy > 0.8


@pytest.mark.parametrize("space", SPACES)
def test_it_resumes_the_same(home, space):
    client, expected = home
    name = f"halted-{space}"
    kept = [trial for trial in client.list_trials(name) if trial.end_time]
    assert client.wait(client.resume(name).name).test.images > 0 < len(kept)
    trials, old = client.list_trials(name), expected["resumed"][space]
    assert all(trial in trials for trial in kept)
    assert [trial.stage for trial in trials] == [stage for stage, _ in old]
    if space != "compact":  # the ladder's later candidates depend on scores, and so on the CPU
        assert [trial.description for trial in trials] == [text for _, text in old]
