"""The commands, run as a user runs them."""

import json
import re
import shlex
import shutil
import signal
import stat
import subprocess
import sys

import pytest

import samples
from in_process import failure, json_lines, run
from samples import GREEN, GREY, RED, SWARMLENS, TINY, eventually, plain
from swarmlens import SearchClient
from swarmlens.api.home import Home
from swarmlens.cli.results import print_evaluation
from swarmlens.datasets.editing import EditableFolder
from swarmlens.errors import InvalidInputError, NotReadyError, UnauthenticatedError
from swarmlens.launch import ServerProcess
from swarmlens.scoring.evaluation import Evaluation
from swarmlens.scoring.scores import score
from swarmlens.system.extras import require_extra

SET_TINY = ["--space=conv-dense", *(f"--set={key}={value}" for key, value in TINY.items())]


@pytest.fixture(scope="module")
def idle_home(tmp_path_factory):
    """Its server must exit by itself, which it has time for while the other tests run."""
    yield (folder := tmp_path_factory.mktemp("idle") / "home")
    eventually(lambda: not Home(folder).has_server())


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_from_a_folder_to_a_served_model_with_no_server_running(stripes, idle_home, tmp_path):
    home, model = ("--home", idle_home), tmp_path / "m.onnx"
    with SearchClient.at_home(home[1]) as owner:
        options = ("--trials", 3, *SET_TINY, "--out", model, *home)
        (search,) = samples.json_lines("search", stripes, *options)
        assert (search["state"], search["trials"]) == ("SUCCEEDED", 3)
        assert min(search["parameters"], search["seconds"], search["validation_accuracy"]) > 0
        assert search["test_accuracy"] == search["test_balanced_accuracy"] > 0.8
        name = search["name"]
        assert json_lines("watch", name, *home) == json_lines("list", *home)
        assert "95% interval" in run("watch", name, *home).stdout
        assert len(run("trials", name, *home).stdout.splitlines()) == 4
        run("download", name, "--out", tmp_path / "again.onnx", *home, check=True)
        assert (tmp_path / "again.onnx").read_bytes() == model.read_bytes()

        with ServerProcess("inference", model) as server:
            evaluate = ("evaluate", stripes, "--server", server.address)
            (served,) = json_lines(*evaluate, "--test-of", name, *home)
            assert "flatters" in run(*evaluate).stderr
        assert served["same_as_search"] == served["images"] == 16
        assert served["classes"] == search["test"]["classes"]

        run("delete", name, *home, check=True)
        assert owner.list_searches() == owner.list_datasets() == []
        assert stat.S_IMODE((home[1] / "server.json").stat().st_mode) == 0o600
        with SearchClient(owner.address) as stranger, pytest.raises(UnauthenticatedError):
            stranger.list_searches()


def test_a_face_model_is_served_as_it_was_scored(real_data, detector_file, search_server, tmp_path):
    data = tmp_path / "data"
    for label in ("mask", "no_mask"):
        (data / label).mkdir(parents=True)
        for file in sorted((real_data("maskedface") / label).iterdir())[:60]:
            shutil.copy(file, data / label)
    (data / "mask/wall.jpg").write_bytes(plain(GREY))
    done = run(
        *("search", data, "--faces", "--trials", 2, *SET_TINY, "--set", "image_size=32", "--json"),
        *("--out", tmp_path / "m.onnx", "--server", search_server.address),
    )
    assert "mask/wall.jpg: faceless" in done.stderr
    search = json.loads(done.stdout)
    assert search["test_accuracy"] > 0.85
    with ServerProcess("inference", tmp_path / "m.onnx") as server:
        (served,) = json_lines(
            *("evaluate", data, "--server", server.address),
            *("--test-of", search["name"], "--search-server", search_server.address),
        )
    assert served["same_as_search"] == search["test"]["images"]


def test_ctrl_c_stops_the_search_and_says_how_to_resume(stripes, search_server, searches, tmp_path):
    EditableFolder(data := shutil.copytree(stripes, tmp_path / "data")).set_region((0, 0, 1, 0.9))
    arguments = ["search", data, "--trials=9", *SET_TINY, "--name=halted"]
    with subprocess.Popen(
        [*SWARMLENS, *arguments, "--server", search_server.address],
        stderr=subprocess.PIPE,
        text=True,
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # background jobs ignore it
    ) as command:
        assert any(line.startswith("search halted") for line in command.stderr)
        command.send_signal(signal.SIGINT)
        advice = command.stderr.read().partition("to carry on: swarmlens ")[2]
    halted = searches.get_search("halted")
    assert (halted.state, halted.spec.region) == ("CANCELLED", (0, 0, 1, 0.9))  # the studio's
    assert "cancelled after" in run("cancel", "halted", "--server", search_server.address).stderr
    assert json_lines(*shlex.split(advice))[0]["trials"] == 9
    assert (tmp_path / "halted.onnx").exists()


def test_classify_gives_a_line_for_each_file(colour_server, tmp_path):
    for name, data in {
        "a.jpg": plain(RED),
        "b.jpg": b"broken",
        "c\x1b.png": plain(GREEN, "PNG"),
    }.items():
        (tmp_path / name).write_bytes(data)
    arguments = ("classify", tmp_path, tmp_path / "missing.jpg", "--server", colour_server.address)
    done = samples.run(*arguments, "--json")
    first, broken, third, missing = map(json.loads, done.stdout.splitlines())
    (prediction,) = first["predictions"]
    confidence = prediction.pop("probabilities")["no_mask"]
    assert confidence == pytest.approx(1, abs=0.01)
    assert prediction == {
        "label": "no_mask",
        "confidence": confidence,
        "sure": True,
        "unknown": False,
    }
    assert third["predictions"][0]["label"] == "mask"
    assert set(broken) == set(missing) == {"file", "error"}
    assert (done.returncode, done.stderr) == (1, "error: 2 of 4 files could not be classified\n")
    assert "\x1b" not in run(*arguments).stdout


def test_mistakes_get_one_line_with_the_cure(stripes, search_server, colour_server, tmp_path):
    server = ("--server", search_server.address)
    assert "not a folder" in failure("search", tmp_path / "nothing", *server)
    assert "choose from" in failure("search", stripes, "--method", "ants", *server)
    assert "no writable folder" in failure(
        "search", stripes, "--out", tmp_path / "no/m.onnx", *server
    )
    assert "no search" in failure("watch", "unknown", *server)
    assert "no class 'across'" in failure("evaluate", stripes, "--server", colour_server.address)
    assert "another kind of server" in failure("list", "--server", colour_server.address)


def test_the_sdk_refuses_a_file_that_it_cannot_write_before_it_searches(searches):
    with pytest.raises(InvalidInputError, match="no writable folder"):
        searches.search([], out="no/m.onnx")


def test_of_many_classes_the_weakest_are_shown_with_what_they_are_taken_for(capsys):
    labels = [f"c{number}" for number in range(100)]
    scores = score(labels, [*zip(labels, labels, strict=True), ("c90", "c7")])
    print_evaluation(Evaluation(scores, (), 0, 0, {}, {}), None, of_faces=False)
    title, _, *rows = capsys.readouterr().out.splitlines()[3:]
    assert (title.startswith("the 20 weakest of 100 classes"), len(rows)) == (True, 20)
    assert re.fullmatch(r"c90 +100.00% +50.00% +66.67% +c7 \(1 of 2\)", rows[0])


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        (
            {"url": "file:///clone", "dir_info": {}},
            "in a clone of swarmlens, run pip install '.[pi]'",
        ),
        (
            {"url": "file:///a.whl", "archive_info": {}},
            "pip install 'swarmlens[pi] @ file:///a.whl'",
        ),
        (
            {"url": "file:///clone", "vcs_info": {"vcs": "git", "commit_id": "ab"}},
            "run pip install 'swarmlens[pi] @ git+file:///clone@ab'",
        ),
    ],
)
def test_a_missing_extra_is_installed_from_where_swarmlens_came(
    tmp_path, monkeypatch, origin, command
):
    (notes := tmp_path / "swarmlens-1.dist-info").mkdir()
    (notes / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.setitem(sys.modules, "gpiozero", None)
    with pytest.raises(NotReadyError, match=f"LEDs needs the .pi. extra: .*{re.escape(command)}$"):
        require_extra("pi", "LEDs")


@pytest.mark.parametrize(
    ("extra", "minor", "names_python"),
    [("serve", 15, True), ("search", 15, True), ("camera", 15, False), ("serve", 14, False)],
)
def test_a_missing_extra_names_the_python_that_it_can_be_installed_in(
    monkeypatch, extra, minor, names_python
):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with monkeypatch.context() as patch, pytest.raises(NotReadyError) as refusal:
        patch.setattr(sys, "version_info", (3, minor, 0))
        require_extra(extra, "this")
    assert ("under Python 3.14" in str(refusal.value)) == names_python


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "swarmlens", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"grpc", "numpy", "cv2", "rich", "google.protobuf"}
