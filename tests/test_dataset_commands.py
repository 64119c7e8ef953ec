"""What the commands and the server say of a dataset."""

import json
import os
import socket
import time

import pytest

import samples
from in_process import failure, run
from samples import RED, plain
from swarmlens import SearchClient
from swarmlens.datasets import Record
from swarmlens.errors import InvalidInputError, NotReadyError
from swarmlens_search.datasets.library import Library
from test_inputs import folder_of
from test_listing import tree


@pytest.mark.parametrize("command", [["search"], ["compare", "--method=pso", "--method=gwo"]])
def test_classes_parts_and_unused_files_are_told_first(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    labelled = ("training_set/a/1.jpg", "training_set/b/2.jpg", "val/a/3.jpg")
    tree(tmp_path / "data", *labelled, "test/4.jpg", "test/5.jpg")
    # These options are refused once the data is listed, so no server is needed.
    done = run(*command, "data", "--server=x", "--home=y")
    assert done.stderr.splitlines()[:3] == [
        "passed over 2 (in no class's folder): data/test/4.jpg, ...",
        "classes found: a (2), b (1)",
        "parts found: train (2), validation (1)",
    ]


def test_a_search_lists_within_its_time_limit(tmp_path):
    data = tree(tmp_path, "a/1.jpg", "b/2.jpg")
    assert "while listing" in failure("search", data, "--time=0.0001s", "--out", tmp_path / "m")


def test_an_upload_that_stalls_ends_at_its_deadline(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        SearchClient(f"127.0.0.1:{silent.getsockname()[1]}") as client,
        pytest.raises(NotReadyError, match="the time ran out"),
    ):
        client.upload_dataset(tree(tmp_path, "a/1.jpg"), deadline=time.monotonic() + 0.2)


def test_a_pipe_holds_up_neither_classify_nor_camera(colour_server, tmp_path):
    os.mkfifo(pipe := folder_of(tmp_path, {"1.jpg": plain(RED)}) / "pipe.jpg")
    server = ("--server", colour_server.address)
    assert "passed over 1 (a pipe" in run("classify", tmp_path, *server, check=True).stderr
    assert "is a pipe" in run("classify", pipe, *server).stdout
    assert "is a pipe" in samples.run("camera", pipe, *server).stdout


def test_a_model_of_whole_images_is_scored_on_each_box(colour_server, tmp_path):
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5]}
    coco = {
        "images": [{"id": 1, "file_name": "1.jpg"}],
        "annotations": [box, box | {"bbox": [5, 5, 5, 5]}],
        "categories": [{"id": 1, "name": "no_mask"}],
    }
    folder_of(tmp_path, {"1.jpg": plain(RED), "labels.json": json.dumps(coco)})
    done = run("evaluate", tmp_path, "--json", "--server", colour_server.address)
    assert json.loads(done.stdout)["images"] == 2


def upload(folder, labels):
    with Library(folder).upload() as draft:
        draft.add((Record(label, label, "", ""), b"x") for label in labels)
        return draft.finish()


@pytest.mark.parametrize(
    "other", ["No Mask", "no  mask", "no mask ", "no_mask", "no-mask", "nomask"]
)
def test_labels_that_differ_only_in_spacing_are_refused(tmp_path, other):
    with pytest.raises(InvalidInputError, match="differ only in case or spacing"):
        upload(tmp_path, ["no mask", other])


def test_signs_and_single_letters_tell_labels_apart(tmp_path):
    labels = ["a", "A", "A-", "1", "-1", "1_10", "11_0", "turn-90", "turn90"]
    assert len(upload(tmp_path, labels).labels) == len(labels)
