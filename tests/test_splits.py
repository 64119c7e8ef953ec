from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from samples import encoded
from swarmlens.datasets import Record
from swarmlens.errors import InvalidInputError
from swarmlens_core.pictures import Picture
from swarmlens_search.datasets.copies import find_lookalikes, thumbnail
from swarmlens_search.datasets.decoded import Findings
from swarmlens_search.datasets.fingerprints import fingerprints_of, joined, like_any
from swarmlens_search.datasets.splits import split, summarise


def divide(rows, seed=0, shares=(0.2, 0.25), twins=None, lookalikes=None, seen=()):
    records = [Record(f"{number}.jpg", *row) for number, row in enumerate(rows)]
    alone = list(range(len(rows)))
    findings = Findings([""] * len(rows), twins or alone, lookalikes or alone)
    return split(records, findings, *shares, seed, seen)


@given(
    sizes=st.lists(st.integers(3, 200), min_size=2, max_size=4),
    test_share=st.sampled_from([0.1, 0.2, 0.5, 0.9]),
    seed=st.integers(0, 99),
)
def test_every_class_is_split_by_the_shares(sizes, test_share, seed):
    rows = [(str(label), "", "") for label, size in enumerate(sizes) for _ in range(size)]
    counts = Counter((i.label, i.part) for i in divide(rows, seed, (test_share, 0.25)))
    rest = 1 - test_share
    for label, size in enumerate(sizes):
        for part, share in (("test", test_share), ("validation", rest / 4), ("train", rest * 0.75)):
            assert counts[str(label), part] >= 1
            assert abs(counts[str(label), part] - size * share) < 2


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 15)), max_size=80), st.integers(0, 99)
)
def test_a_group_stays_in_one_part_across_classes(grouped, seed):
    rows = [(label, f"g{group}", "") for label, group in grouped] + [
        ("a", "", ""),
        ("b", "", ""),
    ] * 5
    parts = defaultdict(set)
    for (_, group, _), image in zip(rows, divide(rows, seed), strict=True):
        parts[group].add(image.part)
    assert all(len(found) == 1 for group, found in parts.items() if group)


def test_the_seed_decides_the_split():
    rows = [("a", "", ""), ("b", "", "")] * 30
    assert divide(rows, 1) == divide(rows, 1) != divide(rows, 2)


@pytest.mark.parametrize("seed", range(5))
def test_copies_and_groups_chain_together(seed):
    rows = [("a", "g", ""), ("a", "g", ""), *[("a", "", "")] * 18, *[("b", "", "")] * 5]
    twins, lookalikes = list(range(25)), list(range(25))
    twins[2], lookalikes[3] = 1, 2
    assert len({i.part for i in divide(rows, seed, twins=twins, lookalikes=lookalikes)[:4]}) == 1


def test_own_test_images_are_kept_and_their_copies_do_not_train():
    rows = [("a", "", "test"), *[("a", "", "train"), ("b", "", "train")] * 5]
    images = divide(rows, shares=(0, 0.25), twins=[0, 0, *range(2, 11)])
    assert [image.path for image in images if image.part == "test"] == ["0.jpg"]
    assert not images[1].part
    assert "of 0.jpg" in images[1].problem


def test_one_image_under_two_labels_is_left_out_and_named():
    images = divide([("a", "", ""), ("b", "", "")] * 5, twins=[0, 0, *range(2, 10)])
    assert [image.part for image in images[:2]] == ["", ""]
    assert images[0].problem == "conflicting: the same image is 'b' as 1.jpg"


def test_a_class_that_cannot_fill_the_parts_is_named():
    with pytest.raises(InvalidInputError, match=r"'b'.*1 usable.*at least 2"):
        divide([("a", "", "")] * 9 + [("b", "", "")])


def test_one_recording_of_a_class_leaves_nothing_to_test_on():
    summary = summarise(divide([("a", "", "")] * 8 + [("b", "one", "")] * 8), (8, 8), ())
    assert (summary.train, summary.validation, summary.test) == (12, 4, 0)
    assert "no test score, because the class 'b' has only 1 " in summary.shortfall


def test_of_two_recordings_one_is_for_testing_alone():
    images = divide([(label, f"{label}{n}", "") for label in "ab" for n in range(2)] * 8)
    tested, others = ({i.group for i in images if (i.part == "test") == side} for side in (1, 0))
    assert len(tested) == len(others) == 2
    assert not tested & others
    assert "validation score is too high" in summarise(images, (8, 8), ()).shortfall


def test_a_test_folder_that_is_like_all_training_images_gives_no_score():
    rows = [(label, label, part) for label in "ab" for part in ["train"] * 8 + ["test"]]
    summary = summarise(divide(rows, shares=(0, 0.25)), (8, 8), ())
    assert (summary.train + summary.validation, summary.skipped) == (16, {"related": 2})


@given(st.sets(st.integers(0, 59), max_size=55), st.booleans(), st.integers(0, 99))
def test_nothing_that_an_old_model_saw_is_tested_on_nor_its_relatives(seen, has_own_test, seed):
    parts = ["train"] * 40 + ["test"] * 20 if has_own_test else [""] * 60
    rows = [("ab"[n % 2], f"g{n // 3}", part) for n, part in enumerate(parts)]
    images = divide(rows, seed, (0 if has_own_test else 0.2, 0.25), seen=seen)
    tested = {n // 3 for n, image in enumerate(images) if image.part == "test"}
    assert not tested & {n // 3 for n in seen}


def test_resized_and_recompressed_copies_are_found():
    rng = np.random.default_rng(0)
    photos = [Image.fromarray(rng.integers(0, 256, (6, 8, 3), np.uint8)) for _ in range(20)]
    photos = [photo.resize((400, 300)) for photo in photos]
    files = [encoded(photo, "PNG") for photo in photos]
    files += [encoded(photos[0], quality=60), encoded(photos[1].resize((200, 150)))]
    found = find_lookalikes([thumbnail(Picture(file)) for file in files])
    assert found[20:] == found[:2]
    assert len(set(found)) == 20


@pytest.mark.parametrize(("clips", "frames", "noise"), [(40, 9, 3), (3, 400, 3), (3, 50, 0)])
def test_the_frames_of_a_still_clip_stay_together_however_many(clips, frames, noise):
    rng = np.random.default_rng(0)
    scenes = np.repeat(rng.integers(40, 200, (clips, 16, 16)), frames, axis=0)
    found = find_lookalikes(list((scenes + rng.normal(0, noise, scenes.shape)).astype(np.uint8)))
    assert [len(set(clip)) for clip in np.reshape(found, (clips, frames))] == [1] * clips
    assert len(set(found)) == clips


def test_runs_of_equal_frames_join_the_runs_beside_them():
    scene = np.random.default_rng(0).integers(40, 200, (16, 16), np.uint8)
    assert len(set(find_lookalikes([scene + np.uint8(n // 30) for n in range(150)]))) == 1


def test_plain_surfaces_with_a_texture_of_their_own_are_not_lookalikes():
    patches = np.random.default_rng(0).normal(120, 2, (200, 16, 16)).astype(np.uint8)
    assert len(set(find_lookalikes(list(patches)))) == 200


def test_a_class_that_is_only_for_training_is_named():
    rows = [(label, "", "") for label in "ab" * 9] + [("c", "", "train")] * 9
    with pytest.raises(InvalidInputError, match="class 'c' is for training alone"):
        divide(rows)


def textured_scene(seed):
    coarse = np.random.default_rng(seed).integers(30, 180, (9, 12, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((200, 150), Image.BICUBIC))


def small(pixels):
    return thumbnail(Picture(encoded(pixels.clip(0, 255).astype(np.uint8))))


def test_a_hand_held_burst_and_a_drifting_exposure_hold_together():
    corners = np.random.default_rng(0).integers(10, 20, (30, 2))
    shaken = [small(textured_scene(1)[y : y + 120, x : x + 160]) for x, y in corners]
    drifting = [small(textured_scene(2) * 0.8 * 1.04**step) for step in range(12)]
    found = find_lookalikes(shaken + drifting)
    assert (len(set(found[:30])), len(set(found[30:])), len(set(found))) == (1, 1, 2)


def test_a_fingerprint_knows_a_changed_copy_and_no_other_picture():
    scenes, rng = [textured_scene(seed) for seed in range(40)], np.random.default_rng(0)
    record = joined(fingerprints_of([small(scene) for scene in scenes[:20]]))
    copies = [small(scene[::2, ::2] + rng.normal(0, 4, (75, 100, 3))) for scene in scenes]
    assert like_any(fingerprints_of([None, *copies]), record) == set(range(1, 21))
