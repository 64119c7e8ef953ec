"""Drawn masks, the included model, datasets with boxes, and fine-tuning from a model file."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from samples import failure, json_lines, scene
from swarmlens import InferenceClient
from swarmlens.launch import ServerProcess
from swarmlens.models import MASK_MODEL
from swarmlens_core.faces import Face
from swarmlens_core.model_file import Classifier
from swarmlens_core.visibility import can_be_judged
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families.boundary import Boundary
from swarmlens_search.families.teaching import Lessons
from swarmlens_search.recipes.masks import framing
from swarmlens_search.recipes.masks.canvas import Canvas
from swarmlens_search.recipes.masks.drawing import Dresser
from swarmlens_search.recipes.masks.false_faces import false_faces
from swarmlens_search.recipes.masks.synthesis import LABELS, FaceSynthesiser
from swarmlens_search.recipes.recipe import Photos

SIDE = 64
# Eyes, the tip of the nose and the corners of the mouth, as shares of the crop.
MARKS = np.array([(0.38, 0.42), (0.62, 0.42), (0.5, 0.55), (0.4, 0.67), (0.6, 0.67)], np.float32)
CHIN = (0.5, 0.77)
SKIN = np.full((SIDE, SIDE, 3), (190, 140, 120), np.uint8)
seeds = st.integers(0, 2**32 - 1)


def covered(wear, seed):
    """Whether each of the five marks, and then the chin, lies under the cloth."""
    under = [Canvas(SKIN, MARKS, np.random.default_rng(seed)) for _ in range(2)]
    dressers = list(map(Dresser, under))
    under[0].pixels += 60
    for dresser in dressers:
        wear(dresser)
    xs, ys = (np.vstack([MARKS, CHIN]) * SIDE).astype(int).T
    return list(np.abs(under[0].pixels - under[1].pixels).max(axis=2)[ys, xs] < 12)


@given(seeds)
def test_a_good_mask_covers_nose_and_mouth_and_a_wrong_one_leaves_one_of_them_or_the_chin(seed):
    assert covered(Dresser.well, seed) == [False, False, True, True, True, True]
    for low in (Dresser.under_nose, Dresser.on_chin, Dresser.under_jaw, Dresser.on_forehead):
        assert not covered(low, seed)[2]
    for high in (Dresser.above_chin, Dresser.over_eyes):
        assert not covered(high, seed)[5]


def test_a_tight_portraits_streaks_give_way_to_another_photos_surroundings():
    rng = np.random.default_rng(0)
    whole, inner = (rng.integers(0, 256, (side, side, 3), np.uint8) for side in (SIDE, SIDE - 16))
    tight = np.pad(inner, ((8, 8), (8, 8), (0, 0)), "edge")
    assert (framing.streaks_of(tight), framing.is_whole(whole)) == ((8, 8, 8, 8), True)
    framing.surround(canvas := Canvas(tight, MARKS, rng), Canvas(whole, MARKS, rng))
    assert framing.is_whole(canvas.pixels)
    assert np.array_equal(canvas.pixels[24:44, 24:40], tight[24:44, 24:40])


@settings(max_examples=10)
@given(seeds, st.lists(st.floats(0, 1, width=32), min_size=10, max_size=10))
def test_bare_faces_alone_give_every_class_whatever_their_landmarks(detector_file, seed, marks):
    def taken():
        bare = Examples(np.array([0]), np.array([LABELS.index("no_mask")]))
        points = np.array(marks, np.float32).reshape(1, 5, 2)
        rng = np.random.default_rng(seed)
        photos = Photos(SKIN[None], points, bare, detector_file.read_bytes())
        return Lessons(FaceSynthesiser(photos, rng), (SIDE, SIDE), rng, 1).draw(50)

    with np.errstate(invalid="raise", divide="raise"):
        images, targets = taken()
    assert images.shape == (50, SIDE, SIDE, 3)
    assert set(targets[targets.max(axis=1) == 1].argmax(axis=1)) == {0, 1, 2}
    assert targets.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(images, taken()[0])


def test_the_included_model_is_seldom_sure_of_what_the_detector_finds_in_heaps_of_scraps(
    detector, portraits
):
    rng, model = np.random.default_rng(0), Classifier(MASK_MODEL.read_bytes())
    photos = np.array([Image.open(file).resize((SIDE, SIDE)) for file in portraits])
    rows, scale = np.arange(len(photos)), model.model.crop.face_scale
    heaps = (false_faces(detector, photos, rows, scale, rng) for _ in range(8))
    crops = np.array([crop for heap in heaps for crop in heap])
    assert len(crops) > 40
    assert np.mean(model.probabilities(crops).max(axis=1) >= 0.8) < 0.05


@settings(max_examples=10)
@given(seeds)
def test_the_boundary_keeps_most_new_real_summaries_and_shuts_out_the_false(seed):
    real, new, false = np.random.default_rng(seed).normal(size=(3, 300, 200))
    false[:, :20] += 1.2
    direction, limit = Boundary.fit(real, false)
    assert np.mean(new @ direction <= limit) > 0.85
    assert np.mean(false @ direction > limit) > 0.9


@pytest.fixture(scope="module")
def mask_server(detector_file):
    with ServerProcess("inference") as server:
        yield server


@pytest.fixture(scope="module")
def examples(real_data):
    return {label: sorted((real_data("maskedface") / label).iterdir())[:20] for label in LABELS}


def test_with_no_model_the_server_tells_masks_apart_on_people_it_never_saw(mask_server, real_data):
    assert MASK_MODEL.stat().st_size < 4e6
    (scores,) = json_lines("evaluate", real_data("mask_selfies"), "--server", mask_server.address)
    assert scores["balanced_accuracy"] > 0.8


def test_a_face_too_small_or_too_dark_is_not_sure(mask_server, portraits, tmp_path):
    dark = tmp_path / "dark.png"
    ImageEnhance.Brightness(Image.open(portraits[0])).enhance(0.1).save(dark)
    with InferenceClient(mask_server.address) as client:
        assert client.classify(scene([(portraits[0], 100, 100, 200)]))[0].sure
        assert not client.classify(scene([(portraits[0], 100, 100, 20)]))[0].sure
        assert not client.classify(dark, cropped=True)[0].sure


def test_a_faint_detection_may_be_surely_masked_but_not_surely_bare():
    needs = Classifier(MASK_MODEL.read_bytes()).model.visibility
    faint, clear = (Face(0, 0, 90, 90, score, tuple(MARKS.ravel())) for score in (0.7, 0.9))
    assert [can_be_judged(SKIN, faint, n, needs) for n in range(3)] == [False, True, False]
    assert all(can_be_judged(SKIN, face, n, needs) for n in range(3) for face in (clear, None))


def write_boxes(folder, examples):
    """YOLO photos, each with a face of every class, and a box around nobody."""
    folder.mkdir()
    (folder / "classes.txt").write_text("wrong\nmask\nno_mask\n")
    for number, files in enumerate(zip(*examples.values(), strict=True)):
        photo = scene([(file, 200 * place, 0, 200) for place, file in enumerate(files)], (600, 400))
        (folder / f"{number}.jpg").write_bytes(photo)
        lines = [f"{place} {(place + 0.5) / 3} 0.28 0.22 0.38" for place in range(3)]
        (folder / f"{number}.txt").write_text("\n".join([*lines, "2 0.5 0.8 0.2 0.3"]))
    return folder


def test_the_preset_trains_on_boxes_and_serving_frames_them_alike(
    search_server, examples, tmp_path
):
    boxes, model = write_boxes(tmp_path / "boxes", examples), tmp_path / "model.onnx"
    (tmp_path / "extra/no_mask").mkdir(parents=True)
    for file in examples["no_mask"][:3]:
        shutil.copy(file, tmp_path / "extra/no_mask")
    renamed = "--label=wrong=incorrect_mask"
    search = ("search", boxes, "--preset=masks", "--server", search_server.address, "--out", model)
    assert "--label OLD=NEW" in failure(*search)
    (done,) = json_lines(
        *(*search, "--train", tmp_path / "extra", renamed),
        *("--trials=1", "--set=epochs=20", "--set=image_size=32"),
    )
    assert done["data"]["skipped"] == {"faceless": 20}
    with ServerProcess("inference", model) as server:
        evaluate = ("evaluate", boxes, renamed, "--server", server.address)
        (tested,) = json_lines(
            *evaluate, "--test-of", done["name"], "--search-server", search_server.address
        )
        (whole,) = json_lines(*evaluate)
    assert tested["same_as_search"] == tested["images"] == done["test"]["images"] == 12
    assert whole["missed"] == {"no_mask": 20}
    assert set(whole["surely"]) == set(LABELS)


@pytest.mark.long
def test_fine_tuning_starts_from_the_file_and_keeps_the_better(
    search_server, mask_server, examples, tmp_path
):
    for label, files in examples.items():
        (tmp_path / "own" / label).mkdir(parents=True)
        for file in files:
            shutil.copy(file, tmp_path / "own" / label)
    model, there = tmp_path / "tuned.onnx", ("--server", search_server.address)
    (done,) = json_lines(
        "search", tmp_path / "own", "--from=masks", "--set=images=200", "--out", model, *there
    )
    trials = json_lines("trials", done["name"], *there)
    assert [trial["stage"] for trial in trials] == ["before", "after", "after", "after"]
    assert done["validation_accuracy"] >= trials[0]["validation_accuracy"]

    tested = [i for i in json_lines("images", done["name"], *there) if i["part"] == "test"]
    with InferenceClient(mask_server.address) as client:
        right = [
            client.classify(tmp_path / "own" / i["path"])[0].label == i["label"] for i in tested
        ]
    before = next(one for one in done["references"] if one["role"] == "before")
    assert before["test_accuracy"] == pytest.approx(np.mean(right))
    old, new = (Classifier(file.read_bytes()).model for file in (MASK_MODEL, model))
    assert (new.crop, new.labels, new.visibility) == (old.crop, old.labels, old.visibility)
