"""Whole searches on data that used to be misread, or to get a score that it had not earned."""

import shutil

import numpy as np
import onnx
import pytest

from samples import RED, TINY, encoded, json_lines, plain, run, write_colour_model, write_stripes
from searching import start
from swarmlens import ComparisonSpec, InferenceClient, SearchClient, SearchSpec, SwarmlensError
from swarmlens.api.records import Image
from swarmlens.launch import ServerProcess
from swarmlens_core.model_file import Classifier, with_metadata
from swarmlens_search.jobs.searches.warnings import warning_on_gain

BRIEF = {"epochs": "12", "image_size": "16"}


def write_clips(folder, clips, frames):
    """Still scenes whose labels mean nothing."""
    rng = np.random.default_rng(0)
    for clip in range(clips):
        scene = np.kron(rng.integers(30, 220, (6, 6, 3)), np.ones((4, 4, 1)))
        (own := folder / "ab"[clip % 2]).mkdir(parents=True, exist_ok=True)
        for frame in range(frames):
            pixels = (scene + rng.normal(0, 2, scene.shape)).astype(np.uint8)
            (own / f"{clip}-{frame}.png").write_bytes(encoded(pixels, "PNG"))
    return folder


def test_still_clips_with_meaningless_labels_score_as_guessing(searches, tmp_path):
    search = searches.wait(start(searches, write_clips(tmp_path, 40, 9), trials=2))
    parts = {(i.path.partition("-")[0], i.part) for i in searches.list_images(search.name)}
    assert len(parts) == 40
    assert search.test.accuracy_low < 0.5 < search.test.accuracy_high
    assert "no better than guessing" in search.warnings[0]


def test_one_burst_a_class_gives_a_model_without_a_score(searches, search_server, tmp_path):
    data, there = write_clips(tmp_path / "data", 2, 30), ("--server", search_server.address)
    options = ("--trials=1", "--set=epochs=5", "--name=burst", *there)
    (search,) = json_lines("search", data, *options, cwd=tmp_path)
    assert search["test_accuracy"] is None
    assert Classifier((tmp_path / "burst.onnx").read_bytes()).model.test is None
    assert "record every class on three occasions" in run("watch", "burst", *there).stdout
    assert b"no test score" in searches.report("burst")
    shared = SearchSpec(search["spec"]["dataset"], space="conv-dense", trials=1)
    comparison = searches.comparisons.create(ComparisonSpec(shared, ("pso",), runs=1))
    with pytest.raises(SwarmlensError, match="cannot be compared"):
        searches.comparisons.wait(comparison.name)


@pytest.mark.parametrize(
    ("kind", "dtype", "low", "span"), [("PNG", np.uint16, 29_700, 200), ("TIFF", np.float32, 0, 1)]
)
def test_deep_images_are_learned_and_served_in_their_own_range(
    searches, tmp_path, kind, dtype, low, span
):
    rng = np.random.default_rng(0)
    for number in range(80):
        wave = 0.5 + 0.3 * np.sin(np.arange(24) * 0.8 + rng.uniform(0, 6))
        values = low + span * (wave + rng.uniform(-0.2, 0.2, (24, 24)))
        (own := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        values = (values.T if number % 2 else values).astype(dtype)
        (own / f"{number}.{kind}").write_bytes(encoded(values, kind))
    search = searches.wait(start(searches, tmp_path / "data", TINY | {"epochs": "20"}, trials=2))
    assert search.data.levels == pytest.approx((low, low + span), abs=0.15 * span)
    searches.download_model(search.name, tmp_path / "m.onnx")
    with ServerProcess("inference", tmp_path / "m.onnx") as server:
        (served,) = json_lines("evaluate", tmp_path / "data", "--server", server.address)
    assert min(search.test.accuracy, served["accuracy"]) > 0.9


def write_noise(folder, seed):
    folder.mkdir()
    for number, noise in enumerate(np.random.default_rng(seed).integers(0, 256, (20, 24, 24, 3))):
        (folder / f"{number}.png").write_bytes(encoded(noise.astype(np.uint8), "PNG"))


@pytest.fixture(scope="module")
def first_search(search_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    data, out = write_stripes(folder / "data", each=20, seed=3), folder / "m.onnx"
    write_noise(data / "noise", seed=0)
    with SearchClient(search_server.address) as client:
        name = client.search(data, SearchSpec(trials=1, settings=BRIEF), out=out).name
        seen = {image.path for image in client.list_images(name) if image.part != "test"}
    return data, out.read_bytes(), seen


@pytest.fixture
def old(first_search, tmp_path):
    """A copy of three classes, their model, and the paths of the images that it has seen."""
    data, file, seen = first_search
    return shutil.copytree(data, tmp_path / "data"), file, seen


def tuned(searches, data, file):
    spec = SearchSpec(seed=9, settings={"images": "64"})
    return searches.wait(searches.start_search(data, spec, start_model=file).name)


@pytest.mark.parametrize("file_says", [True, False])
def test_fine_tuning_tests_on_nothing_that_the_old_model_saw(searches, search_home, old, file_says):
    data, file, seen = old
    if not file_says:  # as in format 1, where only the home knows
        model = Classifier(file).model
        file = with_metadata(file, model)
        (search_home / model.search / "model.onnx").write_bytes(file)
    search = tuned(searches, data, file)
    tested = {image.path for image in searches.list_images(search.name) if image.part == "test"}
    assert len(tested) == search.test.images > 0
    assert not tested & seen


def test_fine_tuning_on_some_classes_claims_no_score(searches, old):
    data, file, _ = old
    shutil.rmtree(data / "noise")
    search = tuned(searches, write_stripes(data, each=20, seed=4), file)
    assert (search.test, search.references) == (None, ())
    assert "forgotten of noise" in search.warnings[0]


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("b" * 20 + "a" * 20, "its mistakes"),
        ("a" * 22 + "b" * 18, "luck"),
        ("a" * 30 + "b" * 10, ""),
    ],
)
def test_a_gain_is_doubted_unless_the_data_shows_it(before, expected):
    truth = "a" * 20 + "b" * 20
    warning = warning_on_gain([Image("", label, "test") for label in truth], before, truth, "ab")
    assert expected in warning if expected else not warning


def test_a_saturated_softmax_does_not_reach_a_threshold_of_one(tmp_path):
    proto = onnx.load_from_string(write_colour_model(tmp_path / "m.onnx", threshold=1).read_bytes())
    proto.graph.node[2].attribute[0].f = 10  # the factor on its logits
    onnx.save(proto, tmp_path / "m.onnx")
    with (
        ServerProcess("inference", tmp_path / "m.onnx") as server,
        InferenceClient(server.address) as client,
    ):
        (prediction,) = client.classify(plain(RED))
    assert (prediction.confidence, prediction.sure) == (1, False)


@pytest.mark.long
def test_fine_tuning_learns_what_the_old_model_gets_wrong(searches, old, tmp_path):
    _, file, _ = old
    swapped = write_stripes(tmp_path / "swapped", each=30, seed=5)
    for source, target in (("across", "noise"), ("down", "across"), ("noise", "down")):
        (swapped / source).rename(swapped / target)
    write_noise(swapped / "noise", seed=1)
    spec = SearchSpec(settings={"images": "6000"})
    search = searches.wait(searches.start_search(swapped, spec, start_model=file).name)
    scores = {reference.role: reference.test_accuracy for reference in search.references}
    assert scores["before"] < 0.5 < 0.9 < scores["after"] == search.test.accuracy
